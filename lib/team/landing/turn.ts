/** One turn at the trunk: commit if asked, rebase, test, and move the trunk to what was tested. */

import { spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Place } from "../../agents/place.ts";
import { type Agent, findAgent } from "../../agents/record.ts";
import { findCheckout } from "../../base/checkout.ts";
import { endGroup, problemOf } from "../../base/children.ts";
import { few } from "../../base/display.ts";
import { Failure } from "../../base/errors.ts";
import { linkStatAt, makeDirectory, readEnd, readText } from "../../base/files.ts";
import { hashOf } from "../../base/hash.ts";
import { shellWord } from "../../base/launch.ts";
import { formatAge, SECOND, timerDelay } from "../../base/time.ts";
import type { Hold } from "../../locks/taking.ts";
import {
  askBranch,
  branchAt,
  changedPaths,
  git,
  gitEnvironment,
  mergeMarkOf,
  readStatus,
  worktreeRoots,
} from "../../work/git.ts";
import { workFolder } from "../../work/versions/log.ts";
import { readPresent } from "../../work/versions/present.ts";
import { filesInTheWay, makeMove, noteMove, tidyUp } from "./moves.ts";
import { rebase } from "./rebase.ts";

/** How often the tests are run before a trunk that someone keeps moving by hand is given up on. */
const MOST_ROUNDS = 3;
const TAIL_BYTES = 2048;
/** Standard input is a pipe from us. It closes however we end, SIGKILL included, and the whole group then ends too. */
const GUARDED = `exec 3<&0 </dev/null; (trap '' TERM; read _ <&3; kill -s KILL 0) & exec "$@" 3<&-`;

type Worktree = Record<keyof Place, string>;

export interface Landing {
  place: Worktree;
  /** Whose work it is, unless a person lands the checkout that they are in. */
  agent: Agent | undefined;
  trunk: string;
  /** A shell command, unless the tests are waived. */
  test: string | undefined;
  limitMs: number;
  /** The message with which uncommitted work is committed first. */
  message: string | undefined;
}

interface RunFailure {
  /** Such as `exit 1`. */
  problem: string;
  /** The end of what it printed, and the file that has it all. */
  output: string;
  log: string;
}

/** The trunk has not moved. */
export class NotLanded extends Failure {
  constructor(
    readonly result: "conflict" | "tests-failed" | "refused",
    reason: string,
    /** The files in the way, the checkout that has them if that is known, and the program that failed. */
    readonly details: { files?: string[]; root?: string; run?: RunFailure } = {},
  ) {
    super(reason);
  }
}

/** Runs the repository's own code, its tests or commit hooks, so that none of it outlives the turn. Gives nothing on success. */
async function runWithin(
  place: Place,
  words: string[],
  limitMs: number,
  env: NodeJS.ProcessEnv,
): Promise<RunFailure | undefined> {
  const log = `${workFolder(place)}/landings/${hashOf(place.root)}.log`;
  makeDirectory(dirname(log));
  const fd = openSync(log, "w", 0o600);
  const options = { cwd: place.root, env, detached: true };
  const child = spawn("/bin/sh", ["-c", GUARDED, "sh", ...words], { ...options, stdio: ["pipe", fd, fd] });
  closeSync(fd);
  let ending: Promise<void> | undefined;
  const timer = setTimeout(() => {
    if (child.pid) ending = endGroup(child.pid, "SIGTERM", SECOND);
  }, timerDelay(limitMs));
  const exit = await problemOf(child);
  clearTimeout(timer);
  child.stdin?.destroy();
  await ending;
  // A watch mode may well exit 0 when it is told to stop.
  const problem = ending ? `no end after ${formatAge(limitMs)}` : exit;
  return problem ? { problem, output: readEnd(log, TAIL_BYTES)?.trimEnd() ?? "", log } : undefined;
}

function authorsAt(place: Place): (path: string) => { agent: string; name: string }[] {
  const authors = new Map(readPresent(place).files.map((file) => [file.path, file.authors]));
  return (path) => authors.get(path)?.filter(({ agent }) => agent) ?? [];
}

/** Refuses if there are any `files`, naming each with its owner. */
function refuseFor(files: string[], place: Place, reason: string, remedy: string): void {
  if (files.length === 0) return;
  const authorsOf = authorsAt(place);
  const ownerOf = (path: string) => authorsOf(path).map(({ agent, name }) => findAgent(agent)?.name ?? name);
  const named = files.map((path) => `${path} (${[...new Set(ownerOf(path))].join(", ") || "no agent's"})`);
  throw new NotLanded("refused", `${place.root} ${reason}: ${few(named, 20)}. ${remedy}`, { files, root: place.root });
}

function uncommittedAt({ root }: Place) {
  const { head, states } = readStatus(root, undefined, true);
  const pathsOf = (kind: string) => [...states].flatMap(([path, state]) => (state.kind === kind ? path : []));
  return { head, tracked: pathsOf("tracked"), files: [...pathsOf("tracked"), ...pathsOf("untracked")] };
}

function requireSettled(place: Place): void {
  const reason = `a merge, rebase or the like is under way in ${place.root}; finish or abort it`;
  if (mergeMarkOf(place)) throw new NotLanded("refused", reason, place);
}

/** The checkout that is on the trunk, or is rebasing it. */
function checkoutOfTrunk({ place: { repository }, trunk }: Landing): Worktree | undefined {
  // A submodule's git folder is not in its checkout.
  const main =
    basename(repository) === ".git" ? "" : git(repository, ["rev-parse", "--show-toplevel"], { okCode: 128 });
  for (const root of [main.trim() || [], worktreeRoots(repository)].flat()) {
    const checkout = findCheckout(root);
    if (checkout?.root !== root || checkout.commonDir !== repository) continue;
    const place = { root, git_dir: checkout.gitDir, repository };
    const read = (name: string) => readText(join(place.git_dir, name))?.trim() ?? "";
    const rebased = ["rebase-merge", "rebase-apply"].map((folder) => read(`${folder}/head-name`));
    if (branchAt(place) === trunk || rebased.includes(`refs/heads/${trunk}`)) return place;
  }
  return undefined;
}

async function commitWork(landing: Landing, files: string[], head: string, env: NodeJS.ProcessEnv): Promise<void> {
  const { place, agent, trunk, message = "", limitMs } = landing;
  const branch = askBranch(place.root);
  if (branch === trunk) throw new NotLanded("refused", `--commit on ${trunk} itself would move it untested`, { files });
  const authorsOf = authorsAt(place);
  // In the main checkout, what no agent wrote is the person's.
  const isOthers = (path: string) =>
    authorsOf(path).some((author) => author.agent !== agent?.id) ||
    (authorsOf(path).length === 0 && place.git_dir === place.repository);
  refuseFor(agent ? files.filter(isOthers) : [], place, "holds the work of others", "They must commit it first");

  // A commit belongs to the task during which it was written, so it is dated as its newest file is.
  const times = files.flatMap((path) => linkStatAt(join(place.root, path)) ?? []);
  const writtenAt = times.reduce((latest, { mtimeMs }) => Math.max(latest, mtimeMs), 0) || Date.now();
  const date = new Date(Math.min(writtenAt, Date.now())).toISOString();
  const ref = branch ? `refs/heads/${branch}` : "HEAD";
  const done = noteMove({ repository: place.repository, checkout: place, ref, from: head, to: head });
  const script = 'git add --all && exec git commit --quiet --date="$1" --message="$2"';
  const failed = await runWithin(place, ["sh", "-c", script, "sh", date, message], limitMs, env);
  done();
  if (failed) throw new NotLanded("refused", `"git commit" failed (${failed.problem})`, { files, run: failed });
}

/** The commit at HEAD, once that is all there is in the worktree. */
async function committedHead(landing: Landing, env: NodeJS.ProcessEnv): Promise<string> {
  const { place, message } = landing;
  requireSettled(place);
  const { head, files } = uncommittedAt(place);
  if (!head) throw new NotLanded("refused", `${place.root} has no commit yet`);
  if (files.length > 0 && message) {
    await commitWork(landing, files, head, env);
    return committedHead({ ...landing, message: undefined }, env);
  }
  refuseFor(files, place, "has uncommitted files", "Commit, ignore or delete them, or add --commit MESSAGE");
  return head;
}

function requireNothingInTheWay(checkout: Worktree | undefined, paths: string[]): void {
  if (!checkout) return;
  requireSettled(checkout);
  const reason = "has uncommitted files that would be overwritten";
  refuseFor(filesInTheWay(checkout, paths), checkout, reason, "Their owner must commit or move them");
}

async function test({ place, test: line, limitMs }: Landing, commit: string, env: NodeJS.ProcessEnv): Promise<void> {
  if (!line) return;
  const failed = await runWithin(place, ["sh", "-c", line], limitMs, env);
  if (failed) throw new NotLanded("tests-failed", `the tests failed (${failed.problem})`, { run: failed });
  const { head, tracked } = uncommittedAt(place);
  if (head !== commit) throw new NotLanded("refused", "the branch moved while it was being tested; land it again");
  refuseFor(tracked, place, "was not as committed when the tests ended", "Commit or revert that, and land again");
}

/**
 * Gives where the trunk now is, and the paths that changed on it.
 *
 * @throws {NotLanded}
 */
export async function takeTurn(landing: Landing, hold: Hold) {
  const { place, trunk } = landing;
  const [{ root, repository }, ref] = [place, `refs/heads/${trunk}`];
  const env = { ...gitEnvironment(), CROSSTALK_HELD: hold.env.CROSSTALK_HELD };
  tidyUp(repository);
  let head = await committedHead(landing, env);
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const base = git(root, ["show-ref", "--verify", "--hash", ref], { okCode: 128 }).trim();
    if (!base) throw new NotLanded("refused", `the trunk, ${trunk}, is no local branch`);
    const { commit, conflicted } = rebase(root, head, base);
    if (conflicted) {
      const remedy = `Nothing was changed. Run "git rebase ${shellWord(trunk)}", resolve that, and land again`;
      throw new NotLanded("conflict", `it conflicts with ${trunk} in ${few(conflicted, 20)}. ${remedy}`, {
        files: conflicted,
      });
    }
    const paths = changedPaths(root, base, commit);
    // So that no tests are run in vain.
    if (landing.test && commit !== base) requireNothingInTheWay(checkoutOfTrunk(landing), paths);
    if (commit !== head) {
      requireNothingInTheWay(place, changedPaths(root, head, commit));
      const own = askBranch(root);
      const move = { repository, checkout: place, ref: own ? `refs/heads/${own}` : "HEAD", from: head, to: commit };
      if (!makeMove(move, hold.inherited)) throw new NotLanded("refused", "the branch has just moved; land it again");
      head = commit;
    }
    if (commit === base) return { result: "nothing" as const, commit, paths };

    await test(landing, commit, env);
    const checkout = checkoutOfTrunk(landing);
    requireNothingInTheWay(checkout, paths);
    if (makeMove({ repository, checkout, ref, from: base, to: commit }, hold.inherited, landing.agent?.name)) {
      return { result: "landed" as const, commit, paths, trunkRoot: checkout?.root };
    }
  }
  throw new NotLanded("refused", `${trunk} was moved during each of ${MOST_ROUNDS} runs of the tests`);
}
