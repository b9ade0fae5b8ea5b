/** What the edit guard and the shell guard share: whose work is at stake, and how that is put to those concerned. */

import { notify } from "../../agents/notices.ts";
import type { Visit } from "../../agents/part.ts";
import type { Place } from "../../agents/place.ts";
import { type Agent, liveAgent } from "../../agents/record.ts";
import { branchOf } from "../../base/checkout.ts";
import { fenced, fencedList, oneLine } from "../../base/display.ts";
import { attempt } from "../../base/errors.ts";
import { groupBy } from "../../base/group.ts";
import { invocation } from "../../base/launch.ts";
import { memoized } from "../../base/memo.ts";
import { hostNamed } from "../../clients/all.ts";
import { guardMode, workNotesOf } from "../notes.ts";
import { peek } from "../versions/observe.ts";
import { type Author, isBehind, type Present, readPresent } from "../versions/present.ts";

/** Someone whose work or claim stands in the way: a live agent, a person, or another subagent of the caller's. */
export interface Holder {
  id: string;
  name: string;
  agent?: Agent;
}

/** A thing at risk, in words. One with no holder is no session's own. */
export interface Stake {
  holder?: Holder;
  what: string;
}

/** For each harm of a shell command: what it would do, with `%` for whose it is, and what to do instead. */
export const HARMS = {
  discard: ["discard % uncommitted work", "restore only your own files, by name: git restore -- FILE..."],
  stash: ["stash away % uncommitted work", "stash only your own files, by name: git stash push -- FILE..."],
  autostash: ["stash away % uncommitted work", "pass --no-autostash, and git will refuse to touch that work"],
  delete: ["delete % uncommitted work", "remove only your own files, by name"],
  stage: ["stage % uncommitted work", "stage only your own files, by name: git add -- FILE..."],
  commit: ["commit % uncommitted work", "commit only your own files, by name: git commit -m MESSAGE -- FILE..."],
  commitMerge: ["commit % uncommitted work", "unstage those files, then try again: git restore --staged -- FILE..."],
  switch: [
    "switch the branch under % uncommitted work",
    "take a checkout of your own: git worktree add ../NAME -b BRANCH",
  ],
  move: ["move % uncommitted work", "move those files once they are committed"],
  merge: ["change % unfinished merge", "go on editing, and stage and commit once that merge is committed"],
  evict: ["take away % working folder", "wait until that session has ended or moved on"],
  mail: ["delete agents' unread mail", "name the folders to clean, or spare the pool's top folder with -e FOLDER"],
  rewrite: ["rewrite or drop % commit", "add a new commit on top, or undo one with git revert"],
  unstash: ["take % stash entry", "find your own entry in git stash list, and name it: all worktrees share one stash"],
} as const;

/** With no stakes it is none. */
export type Threat = { harm: keyof typeof HARMS; stakes: Stake[] };

export type Guard = ReturnType<typeof openGuard>;

/** `looked` are the checkouts that have just been looked at, and `mailer` is the program whose `send` reaches an agent. */
export function openGuard({ agent, event, env, log }: Visit, looked: Present[], mailer: string) {
  const mode = guardMode(env);
  const fresh = new Map(looked.map((present) => [present.place.root, present]));
  /** The agent `id`, if that is live and is not the one that acts. */
  const sibling = memoized((id: string): Holder | undefined => {
    const other = id === agent.id ? undefined : liveAgent(id);
    return other && { id, name: other.name, agent: other };
  });
  /** As `sibling`, and to a subagent also another of its session that is still running. */
  function holderOf({ agent: id, subagent = "" }: Author): Holder | undefined {
    if (id !== agent.id) return sibling(id);
    const isPeer = event.subagent && subagent !== event.subagent && workNotesOf(agent).subagents.includes(subagent);
    return isPeer ? { id: `subagent ${subagent}`, name: `subagent ${subagent}` } : undefined;
  }
  /** The checkout as it is now. Where git fails or time is up, the last look must do. */
  function presentAt(place: Place): Present {
    const present = fresh.get(place.root) ?? attempt(log, () => peek(place).present) ?? readPresent(place);
    fresh.set(place.root, present);
    return present;
  }
  /** The holders' uncommitted files whose paths `isNamed` picks. Git is asked only if there may be any. */
  function heldAt(place: Place, isNamed: (path: string) => boolean) {
    const pick = ({ files }: Present) =>
      files
        .filter(({ path }) => isNamed(path))
        .flatMap((work) =>
          work.authors.map((author) => ({ work, at: author.at, what: work.path, holder: holderOf(author) })),
        )
        .filter(({ holder }) => holder);
    const known = fresh.has(place.root) ? undefined : readPresent(place);
    return known && !isBehind(known) && pick(known).length === 0 ? [] : pick(presentAt(place));
  }
  // `isStrict`: what only running the call would tell counts against it.
  return { event, agent, mode, isStrict: mode === "block", mailer, sibling, presentAt, heldAt };
}

function describeHolder({ id, name, agent }: Holder): string {
  if (!agent)
    return `${oneLine(name)}: ${id.startsWith("subagent ") ? "of your own session, and still running" : "a person"}`;
  const branch = agent.git_dir && branchOf(agent.git_dir);
  const facts = `${hostNamed(agent.host).title}, in ${oneLine(agent.cwd)}${branch ? `, branch ${oneLine(branch)}` : ""}`;
  return `${name} (${agent.session_id.slice(0, 8)}): ${facts}${agent.doing ? `\n  doing: ${oneLine(agent.doing, 280)}` : ""}`;
}

export function byHolder<Item extends Stake>(stakes: Item[]): [Item, ...Item[]][] {
  return [...groupBy(stakes, ({ holder }) => holder?.id).values()];
}

/** Each holder, with the lines that `describe` gives for its things. */
export function listStakes(stakes: Stake[], describe: (things: string[]) => string[]): string {
  const entries = byHolder(stakes).map((own) => {
    const { holder } = own[0];
    const things = [...new Set(own.map(({ what }) => what))];
    return [...(holder ? [describeHolder(holder)] : []), ...describe(things)].join("\n  ");
  });
  return fencedList("sibling sessions", entries);
}

export function wayToReach({ mailer }: Guard, { id, name, agent }: Holder): string {
  if (agent) return `${invocation(process.env, mailer)} send ${name} 'TEXT'`;
  return id.startsWith("subagent ") ? "tell the agent that started you both" : "ask your user";
}

/** Tells `holder` that the call goes ahead, and under `notify`, where it has read no denial, the caller too. */
export function tellOfPassing(
  { agent, mode }: Guard,
  holder: Holder | undefined,
  toHolder: string,
  toCaller: string,
): void {
  const noticeOf = (text: string) => ({ text: `A notice about a sibling:\n${fenced("the guard", text)}` });
  if (holder?.agent) notify(holder.id, noticeOf(toHolder));
  if (mode === "notify") notify(agent.id, noticeOf(`${toCaller}${holder?.agent ? " It has been told." : ""}`));
}
