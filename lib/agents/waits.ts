/** `waits/`: whom each blocking command waits for, so that a ring of them ends at once and not at a timeout. */

import { dirname } from "node:path";
import { oneLine } from "../base/display.ts";
import { quietly, Unanswered } from "../base/errors.ts";
import { ageOfFile, listJson, readDisposableJson, removeFile, removeOld, replaceFile } from "../base/files.ts";
import { livenessOf, processTag } from "../base/processes.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { HOUR, SECOND } from "../base/time.ts";
import { homePath } from "./home.ts";

/** A wait whose process cannot be seen, as from a sandbox, counts for this long after it last looked. */
const UNSEEN_PATIENCE_MS = 15 * SECOND;
const RENEW_MS = 3 * SECOND;

const waitSchema = schema((z) =>
  z.object({
    /** The `id` of an agent or, for anyone else, any word by which the others know it. */
    who: z.string(),
    name: z.string(),
    /** For whom it waits, in the terms of `who`. With `needs_one`, any of them will do. */
    on: z.array(z.string()),
    needs_one: z.optional(z.boolean()),
    /** What it waits for, such as `the lock db`, and the command by which the one that it waits for can provide that. */
    what: z.string(),
    remedy: z.string(),
    /** What the commands that it runs under hold. A wait for one of those is a wait for this one. */
    under: z._default(z.array(z.string()), []),
    /** While it is stuck: the other stuck waits, by id, with whether it has looked again since it first saw each. */
    has_seen: z._default(z.record(z.string(), z.boolean()), {}),
    id: z.string(),
    process: z.string(),
    since: z.number(),
  }),
);
type StoredWait = Parsed<typeof waitSchema>;
export type Wait = Omit<StoredWait, "under" | "has_seen" | "id" | "process" | "since">;

/** The ids of what the commands around this process hold. */
export function heldAround(env: NodeJS.ProcessEnv): string[] {
  return env.CROSSTALK_HELD?.match(/\w+/g) ?? [];
}

/** The environment for a command that holds `id`. */
export function holding(id: string, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return { ...env, CROSSTALK_HELD: [...heldAround(env), id].join(" ") };
}

/** The waits under way, oldest first. */
export function listWaits(): StoredWait[] {
  const paths = quietly(() => listJson(homePath("waits"))) ?? [];
  const waits = paths.flatMap((path) => {
    const wait = readDisposableJson(path, waitSchema);
    const liveness = wait && livenessOf(wait.process);
    const isLive = liveness === "alive" || (liveness === "unseen" && (ageOfFile(path) ?? 0) < UNSEEN_PATIENCE_MS);
    return wait && isLive ? [wait] : [];
  });
  return waits.sort((a, b) => a.since - b.since || (a.id < b.id ? -1 : 1));
}

type Link = Pick<Wait, "who" | "on" | "needs_one"> & { under?: string[] };

function isAwaited(wait: Link, who: string): boolean {
  return wait.who === who || (wait.under?.includes(who) ?? false);
}

/** Those of `waits` that nobody is free to end. */
function stuckAmong<W extends Link>(waits: W[]): W[] {
  const isWaiting = (who: string) => waits.some((wait) => isAwaited(wait, who));
  const stuck = waits.filter(({ on, needs_one }) => on.some(isWaiting) && (!needs_one || on.every(isWaiting)));
  return stuck.length === waits.length ? stuck : stuckAmong(stuck);
}

/** The ring that `last` closes among the `stuck`, from it to the wait that waits for it. */
function ringClosedBy<W extends Link>(last: W, stuck: W[]): W[] | undefined {
  const waitsFor = (wait: W, other: W) => wait.on.some((who) => isAwaited(other, who));
  const routes = new Map([[last, [last]]]);
  for (const [wait, route] of routes) {
    if (waitsFor(wait, last)) return route;
    for (const next of stuck) if (waitsFor(wait, next) && !routes.has(next)) routes.set(next, [...route, next]);
  }
  return undefined;
}

/** The rings among `waits`, each once. */
export function ringsAmong<W extends Link>(waits: W[]): W[][] {
  const stuck = stuckAmong(waits);
  return stuck.flatMap((wait, at) => {
    const ring = ringClosedBy(wait, stuck.slice(0, at));
    return ring ? [ring] : [];
  });
}

function deadlock(mine: StoredWait, ring: StoredWait[]): Unanswered {
  const names = [...ring, mine].map(({ name }) => oneLine(name, 128)).join(" waits for ");
  const { name, what, remedy } = ring.at(-1) ?? mine;
  const owed = `${oneLine(name, 128)} needs ${oneLine(what)} from you first: ${oneLine(remedy, 400)}`;
  return new Unanswered(`Stopped waiting for ${oneLine(mine.what)}, a deadlock: ${names}. ${owed}`);
}

/**
 * Use with `using`, and call `check` after every look that finds no answer, at least every few seconds. Of a ring only
 * the newest wait ends, which leaves the others to get their answers.
 */
export function openWait() {
  const id = `${process.pid}-${Math.random().toString(36).slice(2)}`;
  const own = { id, process: processTag(), since: Date.now(), under: heldAround(process.env) };
  const path = homePath("waits", `${id}.json`);
  let written = { text: "", at: 0 };
  let has_seen: StoredWait["has_seen"] = {};

  function publish(wait: StoredWait): void {
    const text = JSON.stringify(wait);
    if (text === written.text && performance.now() - written.at < RENEW_MS) return;
    if (!written.text) removeOld(dirname(path), HOUR);
    replaceFile(path, text);
    written = { text, at: performance.now() };
  }

  return {
    /** To watch, beside what is waited for. */
    folder: dirname(path),
    /** @throws {Unanswered} If `wait` can never end, naming what to do first. */
    check(wait: Wait): void {
      const mine = { ...wait, ...own, has_seen };
      const found = stuckAmong([...listWaits().filter((other) => other.id !== id), mine]);
      const stuck = found.includes(mine) ? found.filter((other) => other !== mine) : [];
      // A wait's file may be behind: its answer may have come just before its peer began to wait. So a wait counts only
      // once it has seen this one and has then looked for its answer again, and the other way round.
      const isSure = (other: StoredWait) => other.id in mine.has_seen && other.has_seen[id] === true;
      const isOlder = (other: StoredWait) => (other.since === own.since ? other.id < id : other.since < own.since);
      const earlier = stuck.filter((other) => isOlder(other) && isSure(other));
      const ring = stuck.length > 0 && ringClosedBy(mine, earlier);
      if (ring) throw deadlock(mine, ring);
      has_seen = Object.fromEntries(stuck.map((other) => [other.id, other.id in mine.has_seen]));
      // Where the folder cannot be written, a wait still has its timeout.
      quietly(() => publish({ ...mine, has_seen }));
    },
    [Symbol.dispose]: () => void quietly(() => removeFile(path)),
  };
}
