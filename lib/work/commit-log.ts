/** `commits.json`: the commits and stash entries that agents' git commands made, from what those added to git's logs of its refs. */

import { join } from "node:path";
import { notify } from "../agents/notices.ts";
import type { Visit } from "../agents/part.ts";
import { type Place, whereIs } from "../agents/place.ts";
import { type Agent, withNotes } from "../agents/record.ts";
import { ourCommandsIn } from "../agents/tool-calls.ts";
import { fenced } from "../base/display.ts";
import { readDisposableJson, readEnd } from "../base/files.ts";
import { hashOf } from "../base/hash.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { askBranch, askCommit, describeHead, git, readHead, readReftableMark } from "./git.ts";
import { gitCallsOf, makesCommits } from "./git-calls.ts";
import { guardMode, type KnownHead, keepNotes, remember, WORK_PART, workNotesOf } from "./notes.ts";
import { soleCallerOf } from "./versions/calls.ts";
import { statOf } from "./versions/copies.ts";
import { updateWorkFile, workFolder } from "./versions/log.ts";
import { callsOpenAt } from "./versions/look.ts";
import { readPresent } from "./versions/present.ts";

const TAIL_BYTES = 16 * 1024;
const MAKING =
  /^\w+ (commit|cherry-pick(?!: fast)|revert|am|.*\((pick|reword|squash|fixup|edit|continue)\)|.*Merge made)/;

const MAX_ENTRIES = 2000;

const commitLogSchema = schema((z) => z.array(z.object({ id: z.string(), agent: z.string() })));

export function readCommitLog(place: Place): Parsed<typeof commitLogSchema> {
  return readDisposableJson(`${workFolder(place)}/commits.json`, commitLogSchema) ?? [];
}

function tailOf(path: string): string[] {
  const lines = readEnd(path, TAIL_BYTES)?.matchAll(/^[\da-f]{40,} ([\da-f]+) .*?\t(.{0,80})/gm) ?? [];
  return [...lines].map(([, id, action]) => `${id} ${action}`).reverse();
}

/** The latest moves of HEAD and entries of the stash, newest first, each as its commit and then what made it. */
function logsAt({ root, git_dir, repository }: Place) {
  const [gitDir, commonDir] = [git_dir ?? "", repository ?? ""];
  if (!readReftableMark(gitDir, commonDir))
    return { head: tailOf(join(gitDir, "logs/HEAD")), stash: tailOf(join(commonDir, "logs/refs/stash")) };
  const ask = (ref: string) =>
    git(root, ["log", "--walk-reflogs", "--max-count=100", "--no-show-signature", "--format=%H %gs", ref, "--"], {
      okCode: 128,
    })
      .split("\n")
      .flatMap((line) => line.slice(0, 160) || []);
  return { head: ask("HEAD"), stash: ask("refs/stash") };
}

/** Git's line holds the commit's message, which is not ours to store. */
function markOfMove(line: string | undefined): string | undefined {
  return line && hashOf(line);
}

/** Before the call `key`, remembers where the logs end in each checkout in which it may commit. */
export function noteTips(visit: Visit, key: string): void {
  const folders = gitCallsOf(visit.event.tool).flatMap((call) =>
    makesCommits(call) && !call.isUnknown ? call.cwd : [],
  );
  keepNotes(visit, "tips", (tip) => tip.key !== key);
  for (const place of new Map(
    [...new Set(folders)]
      .slice(0, 10)
      .map((root) => whereIs(root))
      .map((place) => [place.root, place]),
  ).values()) {
    const logs = place.repository && logsAt(place);
    if (logs)
      remember(visit, "tips", {
        key,
        root: place.root,
        head: markOfMove(logs.head[0]),
        stash: markOfMove(logs.stash[0]),
      });
  }
}

/** After the call `key`, records what it added to them. */
export function noteCommits(visit: Visit, key: string): void {
  const agent = visit.agent.id;
  for (const tip of workNotesOf(visit.agent).tips.filter((other) => other.key === key)) {
    const place = whereIs(tip.root);
    const { head = [], stash = [] } = (place.repository && logsAt(place)) || {};
    const since = (log: string[], last: string | undefined) =>
      log.slice(
        0,
        last
          ? Math.max(
              0,
              log.findIndex((line) => markOfMove(line) === last),
            )
          : undefined,
      );
    const lines = [...since(head, tip.head).filter((line) => MAKING.test(line)), ...since(stash, tip.stash)];
    const ids = lines.map((line) => line.replace(/ .*/, ""));
    if (ids.length === 0) continue;
    updateWorkFile(place, "commits.json", () => {
      const known = readCommitLog(place);
      // What two agents' overlapping calls both saw appear is in doubt, and so nobody's.
      const disputed = known.flatMap((entry) => (ids.includes(entry.id) && entry.agent !== agent ? entry.id : []));
      return [...known, ...ids.map((id) => ({ id, agent }))]
        .filter(({ id }) => !disputed.includes(id))
        .slice(-MAX_ENTRIES);
    });
  }
  keepNotes(visit, "tips", (tip) => tip.key !== key);
}

/** Who moved the HEAD of the checkout of `agent`, and by what, as far as the open calls and git's log of it tell. */
function describeMove(agent: Agent, from: string, to: string): string {
  const { calls, skew = 0 } = readPresent(agent);
  const movedAt = (statOf(`${agent.git_dir}/logs/HEAD`)?.ctimeMs ?? 0) - skew;
  const mover = soleCallerOf(callsOpenAt(calls, movedAt).filter(({ kind }) => kind !== "edit"));
  const who = !mover ? "Someone outside your calls" : mover.agent === agent.id ? "A command of yours" : mover.name;
  const cause = logsAt(agent).head[0]?.replace(/^\w+ /, ", by ") ?? "";
  return `${who} moved HEAD in your checkout, so files may have changed:\n${fenced("HEAD", `from ${from} to ${to}${cause}`)}`;
}

/** Tells the agent if HEAD has moved, unless a git command of its own was under way. `isMoving`: one is from now on. */
export function trackHead(visit: Visit, isMoving?: boolean): void {
  const { id, git_dir, repository, root } = visit.agent;
  if (!git_dir || !repository) return;
  const known = [workNotesOf(visit.agent).head].find((head) => head?.git_dir === git_dir);
  const plain = readHead(git_dir, repository);
  const mark = plain ? undefined : readReftableMark(git_dir, repository);
  const text = plain ?? (mark === known?.mark ? known?.text : describeHead(askBranch(root), askCommit(root, "HEAD")));
  const isOwnMove = () => known?.is_moving || ourCommandsIn(visit.event.tool).some(([name]) => name === "land");
  const { moment } = visit.event;
  const mayBeMisled = moment !== "start" && known?.has_acted && guardMode(visit.env) !== "off";
  if (mayBeMisled && known.text && text && text !== known.text && !isOwnMove()) {
    const key = `head ${git_dir} ${statOf(`${git_dir}/HEAD`)?.ctimeMs} ${known.text} ${text}`;
    notify(id, { key, text: describeMove(visit.agent, known.text, text) });
  }
  const has_acted = (moment !== "start" && (known?.has_acted || moment === "afterTool")) || undefined;
  const head: KnownHead = { git_dir, text, mark, has_acted, is_moving: (isMoving ?? known?.is_moving) || undefined };
  if (JSON.stringify(head) !== JSON.stringify(known)) visit.change((agent) => withNotes(agent, WORK_PART, { head }));
}
