/** Follows an agent's calls, in the checkouts in which someone else's work is at stake. */
import { join } from "node:path";
import type { Visit } from "../../agents/part.ts";
import { MINUTE } from "../../base/time.ts";
import { GUARD, post } from "../../watch-hooks/mailbox.ts";
import { notesFor, remember } from "../../watch-hooks/notes.ts";
import { agentOf, type Entry } from "../../watch-hooks/registry.ts";
import { findAgent, type Place } from "../../watch-hooks/roster.ts";
import { attempt, type Settings } from "../../watch-hooks/settings.ts";
import { few } from "../../watch-hooks/wording.ts";
import { isSmallCheckout } from "../git.ts";
import { gitCallsOf } from "../git-calls.ts";
import { readHead } from "../git-files.ts";
import { changesCheckout } from "../guards/git-kinds.ts";
import {
  type Call,
  hasCall,
  type Inventory,
  isBehind,
  NOBODY,
  readInventory,
  updateInventory,
  withEditors,
} from "../guards/inventory.ts";
import { type Targets, targetsOf } from "../guards/targets.ts";
import { callOf, keyOf, placesOf } from "./calls.ts";
import { isNewerThanLook, type Question } from "./changes.ts";
import { isOutOfDate, look } from "./look.ts";
import type { Loss } from "./losses.ts";
import { mayWrite } from "./reading.ts";
import { versionOf } from "./versions.ts";

/** A call that was refused or cancelled has no closing event, and must not put all later changes in doubt. */
const LONGEST_CALL_MS = 30 * MINUTE;
const MAX_CALLS = 100;

export interface Observer {
  settings: Settings;
  visit: Visit;
  self: Entry;
  /** Who is there. Only their ids and places can be relied on. */
  present: Entry[];
  /** Gathers what is found to be lost during this event. */
  losses: Loss[];
}

/** Whether `place` is to be watched. One that no longer is says so, lest unseen changes pass for losses. */
function isToWatch(observer: Observer, place: Place): boolean {
  const { settings, self, present } = observer;
  const isBeside = (entry: Entry) => entry.repo_key === place.repo_key && entry.session_id !== self.session_id;
  if (settings.keep === "always" || present.some(isBeside)) return true;
  const { is_watched, files, calls } = readInventory(settings, place);
  const isOther = ({ agent }: { agent: string }) => agent !== NOBODY && agent !== agentOf(self);
  if (calls.some(isOther) || files.some(({ editors }) => editors.some(isOther))) return true;
  if (is_watched) {
    updateInventory(settings, place, (latest) => {
      look(settings, place, latest, { asksGit: isBehind(latest) });
      const files = withEditors(latest.files, ({ agent }) => agent !== NOBODY);
      Object.assign(latest, { is_watched: undefined, files, calls: [] });
    });
  }
  return false;
}

/** Looks at `place` with the question that `prepare` gives, and opens a call. Gives what the agent has changed there. */
function watch(observer: Observer, place: Place, prepare: (inventory: Inventory) => Question, opened?: Call): Targets {
  const { settings, self, present } = observer;
  const found = updateInventory(settings, place, (inventory) => {
    const isLive = (call: Call) => call.ended_at || Math.abs(Date.now() - call.started_at) < LONGEST_CALL_MS;
    inventory.keeps = settings.keep !== "off";
    inventory.calls = inventory.calls.filter(isLive);
    const question = prepare(inventory);
    const found = look(
      settings,
      place,
      inventory,
      inventory.is_watched ? question : { ...question, paths: undefined, asksGit: true },
    );
    const stays = (call: Call) =>
      call.ended_at || (findAgent(present, call.agent) && (call.agent !== opened?.agent || call.key !== opened.key));
    const calls = [...inventory.calls.filter(stays), ...(opened ? [{ ...opened, started_at: Date.now() }] : [])];
    Object.assign(inventory, { is_watched: true, calls: calls.slice(-MAX_CALLS) });
    return found;
  });
  observer.losses.push(...found.losses);
  if (found.unkept.length > 0) {
    const text = `No copy is kept of ${few(found.unkept)}: too large (the limits are 5 MiB a file, 500 MiB and 20,000 files in all). A loss there cannot be undone.`;
    post(settings, self.session_id, GUARD, text);
  }
  return { place, paths: found.made.flatMap(({ path, agent }) => (agent === agentOf(self) ? path : [])) };
}

/** Keeps the work that the call in `event` could destroy, and opens the call. Gives the checkouts that git has just listed. */
export function beforeCall(observer: Observer): string[] {
  const { settings, visit, self, present } = observer;
  const { event } = visit;
  const reached: { place: Place; paths?: string[]; isAfar?: boolean }[] =
    event.tool?.kind === "edit" ? targetsOf(event) : mayWrite(event.tool) ? placesOf(event, self, present) : [];
  return reached.flatMap(({ place, paths, isAfar }) => {
    const isListed = attempt(settings, () => {
      if (!isToWatch(observer, place)) return false;
      const call = callOf(event, self, place, paths);
      // A file that git listed as committed, and that nothing has touched since, holds nobody's work.
      const mayHoldWork = (inventory: Inventory, known: Set<string>) => (path: string) =>
        !known.has(path) && isNewerThanLook(inventory, path);
      const prepare = (inventory: Inventory) => {
        const known = new Set(inventory.files.map(({ path }) => path));
        const wanted = new Set(paths);
        const isShared = inventory.files.some(
          ({ path, editors }) => wanted.has(path) && editors.some(({ agent }) => agent !== call.agent),
        );
        return { paths, asksGit: !paths || isShared || paths.some(mayHoldWork(inventory, known)) };
      };
      watch(observer, place, prepare, isAfar ? { ...call, pace: "idle" } : call);
      remember(visit, "places", { repo_key: place.repo_key, git_dir: place.git_dir, repository: place.repository });
      return !paths;
    });
    return isListed ? place.repo_key : [];
  });
}

/** Runs `close` on each inventory in which the agent has open calls that `isOver` picks. */
function withOpenCalls<T>(
  observer: Observer,
  isOver: (call: Call) => boolean,
  close: (place: Place, isIt: (call: Call) => boolean) => T,
): T[] {
  const { settings, visit, self } = observer;
  const isIt = (call: Call) => call.agent === agentOf(self) && !call.ended_at && isOver(call);
  return notesFor(visit).places.flatMap(
    (place) => attempt(settings, () => (hasCall(settings, place, isIt) ? [close(place, isIt)] : [])) ?? [],
  );
}

/** Takes back the call in `event`, which changed nothing. */
export function cancelCall(observer: Observer): void {
  withOpenCalls(
    observer,
    ({ key }) => key === keyOf(observer.visit.event),
    (place, isIt) =>
      updateInventory(observer.settings, place, (inventory) =>
        Object.assign(inventory, { calls: inventory.calls.filter((call) => !isIt(call)) }),
      ),
  );
}

function endCalls(observer: Observer, isOver: (call: Call) => boolean, asksGit: (place: Place) => boolean): Targets[] {
  return withOpenCalls(observer, isOver, (place, isIt) =>
    watch(observer, place, (inventory) => {
      const ending = inventory.calls.filter(isIt);
      // The call had ended when this hook was started.
      for (const call of ending) call.ended_at = Math.max(performance.timeOrigin, call.started_at);
      return { ending, asksGit: asksGit(place) };
    }),
  );
}

/** Records an edit where nothing is watched, with no process and no copy. */
function noteEdit({ settings }: Observer, place: Place, { agent, name, subagent, paths = [] }: Call): void {
  const editor = {
    agent,
    name,
    subagent,
    at: Date.now(),
    head: (place.git_dir && readHead(place.git_dir, place.repository ?? "")) || undefined,
  };
  updateInventory(settings, place, (inventory) => {
    const files = new Map(inventory.files.map((work) => [work.path, work]));
    for (const path of paths) {
      const others =
        files.get(path)?.editors.filter((other) => other.agent !== agent || other.subagent !== subagent) ?? [];
      files.set(path, {
        path,
        editors: [...others, editor],
        seen: versionOf(join(inventory.root, path)),
        by_tool: true,
      });
    }
    inventory.files = [...files.values()];
  });
}

/** Closes the call in `event`, and gives the files that it changed. */
export function afterCall(observer: Observer): Targets[] {
  const { event } = observer.visit;
  if (event.tool?.kind !== "edit") {
    if (!mayWrite(event.tool)) return [];
    // In a large checkout, the files that the call has newly changed are left to the next look.
    const isWorthAsking = ({ git_dir }: Place) =>
      !git_dir || isSmallCheckout(git_dir) || gitCallsOf(event.tool).some(changesCheckout);
    return endCalls(observer, ({ key }) => key === keyOf(event), isWorthAsking);
  }
  if (event.tool.hasFailed) cancelCall(observer);
  return (event.tool.hasFailed ? [] : targetsOf(event)).map(({ place, paths }) => {
    const call = callOf(event, observer.self, place, paths);
    const isIt = ({ agent, key }: Call) => agent === call.agent && key === call.key;
    if (!isToWatch(observer, place)) noteEdit(observer, place, call);
    else {
      watch(observer, place, (inventory) => {
        const writer = inventory.calls.find(isIt) ?? call;
        inventory.calls = inventory.calls.filter((other) => !isIt(other));
        return { paths, writer };
      });
    }
    return { place, paths };
  });
}

/** At the edges of a turn: no call outlasts it, and a person may have been at work. */
export function betweenCalls(observer: Observer): void {
  const { settings, visit, self } = observer;
  const { moment, subagent } = visit.event;
  endCalls(
    observer,
    (call) => moment === "end" || (call.subagent ?? "") === subagent,
    () => true,
  );
  if (moment === "subagentEnd" || !isToWatch(observer, self)) return;
  if (moment === "start" || isOutOfDate(readInventory(settings, self)))
    watch(observer, self, () => ({ asksGit: true }));
}
