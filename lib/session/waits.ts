/** `waits/`: whom each blocking command waits for, so that a ring of them ends at once and not at a timeout. */

import { dirname } from "node:path";
import * as z from "zod/mini";
import { oneLine } from "../display.ts";
import { ignoring, Unanswered } from "../errors.ts";
import {
  ageOfFile,
  listDirectory,
  makeDirectory,
  readDisposableJson,
  removeFile,
  removeOld,
  replaceFile,
} from "../files.ts";
import { livenessOf, processTag } from "../processes.ts";
import type { Parsed } from "../schema.ts";
import { schema } from "../schema.ts";
import { HOUR, SECOND } from "../time.ts";
import { homePath } from "./home.ts";

/** A wait whose process cannot be seen, as from a sandbox, counts for this long after it last looked. */
const UNSEEN_PATIENCE_MS = 15 * SECOND;
const RENEW_MS = 3 * SECOND;

const waitSchema = schema(() =>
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
    process: z.string(),
    since: z.number(),
  }),
);
type StoredWait = Parsed<typeof waitSchema>;
export type Wait = Omit<StoredWait, "process" | "since">;

/** The waits under way, oldest first. */
export function listWaits(): StoredWait[] {
  const paths = listDirectory(homePath("waits")).map((name) => homePath("waits", name));
  const waits = paths.flatMap((path) => {
    const wait = path.endsWith(".json") && readDisposableJson(path, waitSchema);
    const liveness = wait && livenessOf(wait.process);
    const isLive = liveness === "alive" || (liveness === "unseen" && (ageOfFile(path) ?? 0) < UNSEEN_PATIENCE_MS);
    return wait && isLive ? [wait] : [];
  });
  return waits.sort((a, b) => a.since - b.since || (a.process < b.process ? -1 : 1));
}

/** Those of `waits` that nobody is free to end. */
function stuckAmong(waits: StoredWait[]): StoredWait[] {
  const isWaiting = (who: string) => waits.some((wait) => wait.who === who);
  const stuck = waits.filter(({ on, needs_one }) => on.some(isWaiting) && (!needs_one || on.every(isWaiting)));
  return stuck.length === waits.length ? stuck : stuckAmong(stuck);
}

/** The ring that `last` closes, from it to the wait that waits for it. */
function ringClosedBy(last: StoredWait, waits: StoredWait[]): StoredWait[] | undefined {
  const stuck = stuckAmong(waits);
  const routes = new Map(stuck.includes(last) ? [[last, [last]]] : []);
  for (const [wait, route] of routes) {
    if (wait.on.includes(last.who)) return route;
    for (const next of stuck) if (wait.on.includes(next.who) && !routes.has(next)) routes.set(next, [...route, next]);
  }
  return undefined;
}

/**
 * Use with `using`, and call `check` at every look, at least every few seconds. Of a ring only the newest wait ends,
 * which leaves the others to get their answers.
 */
export function openWait() {
  const own = { process: processTag(process.pid), since: Date.now() };
  const path = homePath("waits", `${process.pid}-${Math.random().toString(36).slice(2)}.json`);
  let written = { text: "", at: 0 };

  function publish(wait: Wait): void {
    const text = JSON.stringify({ ...wait, ...own });
    if (text === written.text && performance.now() - written.at < RENEW_MS) return;
    makeDirectory(dirname(path));
    if (!written.text) removeOld(dirname(path), HOUR, () => true);
    replaceFile(path, text);
    written = { text, at: performance.now() };
  }

  return {
    /** To watch, beside what is waited for. */
    folder: dirname(path),
    /** @throws {Unanswered} If `wait` can never end, naming what to do first. */
    check(wait: Wait): void {
      // Where the folder cannot be written, a wait still has its timeout.
      ignoring(["EACCES", "EPERM", "EROFS", "ENOSPC"], () => publish(wait));
      const waits = listWaits();
      const at = waits.findIndex((other) => other.process === own.process && other.since === own.since);
      const mine = waits[at];
      const ring = mine && ringClosedBy(mine, waits);
      const closing = ring?.at(-1);
      if (!ring || !closing || ring.some((other) => waits.indexOf(other) > at)) return;
      const names = [...ring, ...ring.slice(0, 1)].map(({ name }) => oneLine(name, 128)).join(" waits for ");
      const owed = `${oneLine(closing.name, 128)} needs ${oneLine(closing.what)} from you first: ${oneLine(closing.remedy, 400)}`;
      throw new Unanswered(`Stopped waiting for ${oneLine(wait.what)}, a deadlock: ${names}. ${owed}`);
    },
    [Symbol.dispose]: () => void ignoring(["EACCES", "EPERM", "EROFS"], () => removeFile(path)),
  };
}
