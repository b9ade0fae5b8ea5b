/** What the net knows of a tool call: the checkouts that it reaches, the files that it aims at, and the changes that it may have made. */

import { dirname, relative, resolve } from "node:path";
import { type Place, submoduleFolders, whereIs } from "../../agents/place.ts";
import type { Agent } from "../../agents/record.ts";
import { onlyReads } from "../../agents/tool-calls.ts";
import { foldersUpFrom, realPath } from "../../base/checkout.ts";
import { oneLine } from "../../base/display.ts";
import { groupBy } from "../../base/group.ts";
import { quickHashOf } from "../../base/hash.ts";
import { memoized } from "../../base/memo.ts";
import { describeRuns } from "../../base/secrets.ts";
import { type Run, runsOf } from "../../base/shell-runs.ts";
import { MAX_PATH_LENGTH, textsOf, UNKNOWN, type Word } from "../../base/shell-syntax.ts";
import { SECOND } from "../../base/time.ts";
import type { HookEvent, ToolCall } from "../../clients/host.ts";
import { worktreeRoots } from "../git.ts";
import { gitCallOf, isAtOrBelow, runsGit } from "../git-calls.ts";
import type { Witness } from "./log.ts";
import type { Stat } from "./present.ts";

const MAX_PLACES = 60;
const MAX_WORDS = 200;
/** During a longer call, a person may well have saved a file. */
const SHORT_CALL_MS = 5 * SECOND;
/** A call that has been open for longer may be waiting at a dialog. */
const FIRST_MOMENTS_MS = 2 * SECOND;
const TEST_WORD =
  /^(tests?|test[:_-].*|check|e2e|pytest|unittest|jest|vitest|mocha|rspec|phpunit|tox|ctest|(.*\/)?(run[_-])?tests?\.sh)$/;
/** The word after one of these is a script to run or a message, and names nothing that is written. */
const BEFORE_NO_TARGET = /^(node|bun|deno|tsx|ts-node|python[\d.]*|ruby|perl|php|sh|bash|zsh|source|run|-[a-z]*m)$/;

export interface Call extends Witness {
  key: string;
  subagent?: string;
  /** `edit`: an edit tool, which changes only what it aims at. `idle`: a test run, or a call in another checkout. */
  kind?: "edit" | "idle";
  /** Hashes of the files and folders that it names, since any argument may be a secret. */
  aims: number[];
  /** It runs git's hooks, which may set work aside and bring it back. */
  commits?: boolean;
  /** Where git's logs of these refs ended before it, if it may add to them. */
  tips?: Record<"HEAD" | "refs/stash", string>;
  /** The small ignored files that it may destroy, as they were before it. */
  held?: (Stat & { path: string; hash: string; at: number; is_missed: boolean })[];
  started_at: number;
  ended_at?: number;
}

/** Files by their checkout, and their paths from the top of that. */
export interface Targets {
  place: Place;
  paths: string[];
}

/** Tells a call from the agent's others. Where the client gives it no id, its input has to. */
export function keyOfCall({ tool, subagent }: HookEvent): string {
  return `${subagent} ${tool?.id || quickHashOf(`${tool?.name} ${tool?.line ?? tool?.paths.join()}`.slice(0, 500))}`;
}

function isPathLike(text: string): boolean {
  return text !== "" && text.length <= MAX_PATH_LENGTH && !text.includes(UNKNOWN);
}

/** The files that an edit tool's call changes. One that is in no repository counts only under the session's folder. */
export const targetsOf = memoized(({ tool, cwd }: HookEvent): Targets[] => {
  const placeAround = memoized(
    (folder: string) => [whereIs(folder)].find(({ repository }) => repository) ?? { root: realPath(cwd) },
  );
  const files = (tool?.paths ?? []).filter(isPathLike).flatMap((name) => {
    const file = realPath(resolve(cwd, name));
    const place = placeAround(dirname(file));
    const path = relative(place.root, file);
    return /^(\.\.|\.git)?(\/|$)/.test(path) ? [] : { place, path };
  });
  const groups = [...groupBy(files, ({ place }) => place.root).values()];
  return groups.map((group) => ({ place: group[0].place, paths: group.map(({ path }) => path) }));
});

function writingRuns(tool: ToolCall | undefined): Run[] {
  const { runs } = runsOf(tool);
  return runs.filter((run) => !onlyReads(run)).slice(0, MAX_WORDS);
}

function runsTests({ program, args }: Run): boolean {
  const words = [program, ...textsOf(args.slice(0, 2))];
  return !/^(git|rm|mv|cp|sed|echo|mkdir|touch)$/.test(program) && words.some((word) => TEST_WORD.test(word));
}

function folderOf(run: Run): string {
  return gitCallOf(run)?.cwd ?? run.cwd;
}

/** The absolute paths and globs among the arguments of `run`, its outputs and its variables' values. */
function pathsIn(run: Run): string[] {
  const { program, args, outputs, assignments } = run;
  const namesNone = program !== "for" && (onlyReads({ ...run, outputs: [] }) || runsTests(run));
  const operands = args.filter((_, at) => !namesNone && !BEFORE_NO_TARGET.test(args[at - 1]?.text ?? program));
  const folder = realPath(folderOf(run));
  const texts = [...textsOf([...outputs, ...operands.slice(0, MAX_WORDS)]), ...assignments];
  return texts
    .filter((text) => isPathLike(text) && !text.includes("\n"))
    .map((text) => resolve(folder, text.replace(/^[\w-]+=/, "")));
}

/** What the shell line of `tool` may write or delete by name. */
export const namedBy = memoized((tool: ToolCall | undefined) => writingRuns(tool).flatMap(pathsIn));

/** The call in `event`, as the checkout at `place` is to know it. `paths` are an edit tool's. */
export function callOf(
  event: HookEvent,
  { id: agent, name, root: home }: Agent,
  { root }: Place,
  paths?: string[],
): Call {
  const { tool, subagent } = event;
  const call = { agent, name, subagent: subagent || undefined, key: keyOfCall(event), started_at: Date.now() };
  if (paths) return { ...call, how: oneLine(tool?.name ?? ""), kind: "edit", aims: paths.map(quickHashOf) };
  const runs = writingRuns(tool);
  // A glob aims at its folder, and so do the commands that clear a whole checkout.
  const named = namedBy(tool).map((path) => relative(root, path.replace(/\/[^/]*[*?{].*/, "")));
  const clearsAll = runsGit(tool, /^(reset .*--hard|clean( -\S+)*$|stash( push| save| -\S+)*$)/);
  const folders = [tool?.cwd ?? event.cwd, ...runs.map(({ cwd }) => cwd)];
  const isHere = root === home || folders.some((folder) => whereIs(folder).root === root);
  return {
    ...call,
    how: tool?.kind === "shell" ? describeRuns(runs) : oneLine(tool?.name ?? ""),
    kind: runs.some(runsTests) || !isHere ? "idle" : undefined,
    aims: [...new Set([...named, ...(clearsAll && isHere ? [""] : [])])].slice(0, MAX_WORDS).map(quickHashOf),
    commits: runsGit(tool, /^(commit|push|merge|pull|rebase)\b/) || undefined,
  };
}

/** The checkouts that a shell call runs in, those that its words lead to, and the submodules of all these. */
export function placesOf({ tool, cwd }: HookEvent, agent: Agent): Place[] {
  const { runs } = runsOf(tool);
  // A loop or a variable may lead elsewhere too.
  const loose = runs.filter(({ program }) => program === "" || program === "for").slice(0, MAX_WORDS);
  const paths = [...namedBy(tool), ...loose.flatMap(pathsIn)];
  // Which worktree such a command removes is often known only by running it.
  const isOpenEnded = ({ text, isGlob }: Word) => text.includes(UNKNOWN) || (isGlob && text.includes(".."));
  const mayRemoveAny =
    runsGit(tool, /^(worktree (remove|move).*\0|clean .*f.*f)/) ||
    runs.some(({ program, args }) => program === "rm" && args.some(isOpenEnded));
  const mayRemove = runs.some(({ program }) => /^(rm|mv|git)$/.test(program));
  const isReached = (root: string) =>
    mayRemoveAny || paths.some((path) => (path !== agent.root && isAtOrBelow(root, path)) || isAtOrBelow(path, root));
  const worktrees = agent.repository && mayRemove ? worktreeRoots(agent.repository).filter(isReached) : [];
  const outside = paths.filter((path) => !isAtOrBelow(path, agent.root));
  const folders = [tool?.cwd ?? cwd, agent.root, ...writingRuns(tool).map(folderOf), ...worktrees, ...outside];
  const places = new Map<string, Place>();
  const pending = [...new Set(folders)].slice(0, MAX_PLACES);
  for (const folder of pending) {
    const place = whereIs(folder);
    if (places.has(place.root) || !(place.repository || place.root === agent.root) || places.size >= MAX_PLACES)
      continue;
    places.set(place.root, place);
    pending.push(...submoduleFolders(place.root));
  }
  return [...places.values()];
}

export function aimsAt({ aims, kind }: Call, path: string): boolean {
  if (aims.length === 0) return false;
  const names = kind === "edit" ? [path] : foldersUpFrom(`/${path}`).map((folder) => folder.slice(1));
  return names.some((name) => aims.includes(quickHashOf(name)));
}

/** The last of `calls`, if they are all one agent's. */
export function soleCallerOf(calls: Call[]): Call | undefined {
  return calls.every(({ agent }) => agent === calls[0]?.agent) ? calls.at(-1) : undefined;
}

const hasRun = (call: Call) => call.ended_at || Date.now() - call.started_at < FIRST_MOMENTS_MS;

/** Those of the `open` calls that most likely changed `path`. With none, a person did. */
export function suspectsAmong(open: Call[], path: string): Call[] {
  const shells = open.filter(({ kind }) => kind !== "edit");
  const tiers = [
    open.filter((call) => call.kind === "edit" && hasRun(call)),
    shells.filter((call) => hasRun(call) && aimsAt(call, path)),
    shells.filter((call) => call.kind !== "idle" || aimsAt(call, path)),
    shells,
  ];
  return tiers.find((calls) => calls.length > 0) ?? open;
}

/** The call whose work a change of `path` is. Where that is in doubt, it is nobody's. */
export function makerAmong(calls: Call[], path: string): Call | undefined {
  // An edit tool that has not ended may be waiting at a dialog. One that has just begun yields only to git, or to a call that names the file.
  const outranks = (other: Call, edit: Call) =>
    other.ended_at && (!hasRun(edit) || /\bgit /.test(other.how) || aimsAt(other, path));
  const open = calls.filter((call) => call.kind !== "edit" || call.ended_at || !calls.some((at) => outranks(at, call)));
  const [first] = suspectsAmong(open, path);
  if (first?.kind === "edit") return first;
  const isShort = ({ kind, started_at, ended_at = Date.now() }: Call) => !kind && ended_at - started_at < SHORT_CALL_MS;
  const maker = soleCallerOf(open) && (open.findLast((call) => aimsAt(call, path)) ?? open.findLast(isShort));
  return maker && open.some(({ subagent }) => subagent !== maker.subagent) ? { ...maker, subagent: undefined } : maker;
}
