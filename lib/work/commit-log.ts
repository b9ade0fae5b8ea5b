/**
 * Who moved HEAD. `commits.json` has the commits and stash entries that agents' git commands made, from what those added to
 * git's logs of its refs. An agent is told of a move that was not its own.
 */

import { notify } from "../agents/notices.ts";
import type { Visit } from "../agents/part.ts";
import { type Place, whereIs } from "../agents/place.ts";
import type { Agent } from "../agents/record.ts";
import { ourCommandsIn } from "../agents/tool-calls.ts";
import { afterChange } from "../agents/wake-limit.ts";
import { fenced } from "../base/display.ts";
import { readEnd } from "../base/files.ts";
import { hashOf } from "../base/hash.ts";
import type { ToolCall } from "../clients/host.ts";
import { branchAt, commitAt, git, hasReftable, markOfRef } from "./git.ts";
import { type GitCall, gitCallsOf, makesCommits } from "./git-calls.ts";
import { editNote, guardMode, workNotesOf } from "./notes.ts";
import { type Call, soleCallerOf } from "./versions/calls.ts";
import { statOf } from "./versions/copies.ts";
import { readList, updateWorkFile, workFolder } from "./versions/log.ts";
import { callsOpenWhen, readPresent } from "./versions/present.ts";

const TAIL_BYTES = 16 * 1024;
const MAX_ENTRIES = 2000;
const MAKING =
  /^\w+ (commit|cherry-pick(?!: fast)|revert|am|.*\((pick|reword|squash|fixup|edit|continue)\)|.*Merge made)/;

type Entry = { id: string; agent: string };

export function readCommitLog(place: Place): Entry[] {
  return readList(`${workFolder(place)}/commits.json`);
}

/** The latest moves of HEAD or entries of the stash, newest first, each as its commit and then what made it. */
function reflogOf(place: Place, ref: "HEAD" | "refs/stash"): string[] {
  if (hasReftable(place)) {
    const listing = ["log", "--walk-reflogs", "--max-count=100", "--no-show-signature", "--format=%H %gs", ref, "--"];
    return git(place.root, listing, { okCode: 128 }).match(/^.{1,160}/gm) ?? [];
  }
  const tail = readEnd(`${ref === "HEAD" ? place.git_dir : place.repository}/logs/${ref}`, TAIL_BYTES) ?? "";
  return [...tail.matchAll(/^[\da-f]{40,} ([\da-f]+) .*?\t(.{0,80})/gm)]
    .map(([, id, action]) => `${id} ${action}`)
    .reverse();
}

/** Where those logs end, if `tool` may commit or stash at `place`. A line holds a commit's message, so only its hash is kept. */
export function tipsBefore(tool: ToolCall | undefined, place: Place): Call["tips"] {
  const isHere = (call: GitCall) => makesCommits(call) && !call.isUnknown && whereIs(call.cwd).root === place.root;
  if (!place.repository || !gitCallsOf(tool).some(isHere)) return undefined;
  return {
    HEAD: hashOf(reflogOf(place, "HEAD")[0] ?? ""),
    "refs/stash": hashOf(reflogOf(place, "refs/stash")[0] ?? ""),
  };
}

/** Records what `call` has added to them. */
export function noteCommits(place: Place, { agent, tips }: Call): void {
  function addedTo(ref: "HEAD" | "refs/stash"): string[] {
    const lines = tips ? [...reflogOf(place, ref), ""] : [];
    const tip = lines.findIndex((line) => hashOf(line) === tips?.[ref]);
    return lines.slice(0, Math.max(0, tip));
  }
  const lines = [...addedTo("HEAD").filter((line) => MAKING.test(line)), ...addedTo("refs/stash")];
  const ids = lines.map((line) => line.replace(/ .*/, ""));
  if (ids.length === 0) return;
  updateWorkFile<Entry>(place, "commits.json", (known) => {
    // What two agents' overlapping calls both saw appear is in doubt, and so nobody's.
    const disputed = known.flatMap((entry) => (ids.includes(entry.id) && entry.agent !== agent ? entry.id : []));
    const all = [...known, ...ids.map((id) => ({ id, agent }))];
    return all.filter(({ id }) => !disputed.includes(id)).slice(-MAX_ENTRIES);
  });
}

/** Who moved the HEAD of the checkout of `agent`, and by what, as far as the open calls and git's log of it tell. */
function describeMove(agent: Agent, from: string, to: string): string {
  const [latest = ""] = reflogOf(agent, "HEAD");
  const [, commit, author] = /^(\w{10})\w+ crosstalk land: ([a-z0-9-]+)$/.exec(latest) ?? [];
  if (author) return `The work of ${author} has landed in your checkout, which is now at ${commit}.`;
  const calls = callsOpenWhen(readPresent(agent), statOf(`${agent.git_dir}/logs/HEAD`));
  const mover = soleCallerOf(calls.filter(({ kind }) => kind !== "edit"));
  const who = !mover ? "Someone outside your calls" : mover.agent === agent.id ? "A command of yours" : mover.name;
  const cause = latest.replace(/^\w+ /, ", by ");
  return `${who} moved HEAD in your checkout, so files may have changed:\n${fenced("HEAD", `from ${from} to ${to}${cause}`)}`;
}

/** Tells the agent if HEAD has moved, unless a git command of its own was under way. `isMoving`: one is from now on. */
export function trackHead(visit: Visit, isMoving?: boolean): void {
  const { agent, event, env } = visit;
  const { git_dir } = agent;
  if (!git_dir) return;
  const known = [workNotesOf(agent).head].find((head) => head?.git_dir === git_dir);
  const mark = markOfRef(agent, "HEAD");
  const describe = () =>
    `${branchAt(agent) ?? "a detached HEAD"} at ${commitAt(agent, "HEAD")?.slice(0, 10) ?? "no commit"}`;
  const text = (mark === known?.mark && known.text) || describe();
  const has_acted = (event.moment !== "start" && (known?.has_acted || event.moment === "afterTool")) || undefined;
  if (known?.text && text !== known.text) {
    const isLanding = ourCommandsIn(event.tool).some(([name]) => name === "land");
    const key = `head ${git_dir} ${statOf(`${git_dir}/HEAD`)?.ctimeMs} ${known.text} ${text}`;
    if (known.is_moving) visit.change(afterChange);
    else if (known.has_acted && has_acted && !isLanding && guardMode(env) !== "off")
      notify(agent.id, { key, text: describeMove(agent, known.text, text) });
  }
  editNote(visit, "head", () => ({
    git_dir,
    text,
    mark,
    has_acted,
    is_moving: (isMoving ?? known?.is_moving) || undefined,
  }));
}
