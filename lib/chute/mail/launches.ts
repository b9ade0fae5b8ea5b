/**
 * `state/<id>/poller-backoff.json`: keeps a launch that leaves the work undone from being repeated at every tick, and two
 * polled agents from answering each other for ever.
 */

import { type Parsed, schema } from "../../base/schema.ts";
import { HOUR } from "../../base/time.ts";
import { isPolled } from "../agents/presence.ts";
import { type Actor, lastAgentOf, liveSessionOf, mailNotesOf } from "../agents/sessions.ts";
import { stateFile } from "../pool/pool.ts";
import { type MailState, peekMessages, pressingAmong, readMailState } from "./state.ts";

export const MAX_LAUNCHES = 5;
/** Runs in a row that only other unattended runs asked for, and that led to no real work. */
const MAX_EMPTY_LAUNCHES = 5;
/** After a pause this long, or of ten intervals if that is longer, mail begins a new conversation. */
const PAUSE_MS = HOUR;
const MOST_OPENED = 100;

const backoffSchema = schema((z) =>
  z.looseObject({
    work: z.string(),
    launches: z.number(),
    not_before: z.number(),
    launched_at: z._default(z.number(), 0),
    empty_launches: z._default(z.number(), 0),
    /** The asks on which the agent was last known to have worked. */
    effort: z._default(z.string(), ""),
    is_held: z.optional(z.boolean()),
  }),
);
type Backoff = Parsed<typeof backoffSchema>;

const NO_LAUNCHES: Backoff = { work: "", launches: 0, not_before: 0, launched_at: 0, empty_launches: 0, effort: "" };

export const backoffFile = stateFile("poller-backoff.json", backoffSchema);

/** Sums up the work, or is empty if there is none. An ask is the same work before and after it is read. */
function fingerprint({ unread, owed, working, misnamed }: MailState): string {
  const names = [
    ...unread.map(({ filename }) => filename),
    ...[...owed, ...working].map((ask) => ask.original_filename),
    ...misnamed,
  ];
  return names.length > 0 ? `${names.length} ${names.sort()[0]} ${names.at(-1)}` : "";
}

/** Whether all of the unread mail comes from unattended runs, and none of it reports real work. */
function isChatter({ pool, id }: Actor, { unread }: MailState): boolean {
  return peekMessages(id, unread.slice(-MOST_OPENED)).messages.every(
    ({ from, isUnattended, hasWorked }) =>
      !hasWorked && (isUnattended || (isPolled(pool, from) && !liveSessionOf(pool, from))),
  );
}

/** Why the poller starts no run for the mail that waits. */
export function whyPollerHolds(actor: Actor): string | undefined {
  if (!backoffFile.read(actor)?.is_held) return undefined;
  const remedy = `write to it yourself, or run "chute poller stop --as ${actor.id}" and start the poller again`;
  return `${MAX_EMPTY_LAUNCHES} runs in a row only answered polled agents; ${remedy}`;
}

/**
 * Counts a launch for the actor's work and gives its number, or gives `undefined` if none is due. The same work waits
 * twice as long each time, and gets `MAX_LAUNCHES` in all. Call it only while holding the poller's lock.
 */
export function takeLaunch(actor: Actor, intervalMs: number): number | undefined {
  const whole = readMailState(actor.pool, actor.id);
  const mail = { ...whole, unread: pressingAmong(actor, whole.unread) };
  const [work, now] = [fingerprint(mail), Date.now()];
  if (!work) return undefined;
  const last = backoffFile.read(actor) ?? NO_LAUNCHES;
  const launches = last.work === work ? last.launches + 1 : 1;
  const isTooSoon = now < last.not_before && last.not_before - now <= intervalMs * 2 ** last.launches;
  if (launches > MAX_LAUNCHES || (launches > 1 && isTooSoon)) return undefined;

  const effort = mailNotesOf(lastAgentOf(actor))?.worked_on.join() || last.effort;
  const hasPaused = !last.is_held && Math.abs(now - last.launched_at) > Math.max(PAUSE_MS, 10 * intervalMs);
  const earlier = hasPaused || effort !== last.effort ? 0 : last.empty_launches;
  const empty_launches = launches > 1 ? earlier : isChatter(actor, mail) ? earlier + 1 : 0;
  if (empty_launches > MAX_EMPTY_LAUNCHES) {
    if (!last.is_held) backoffFile.write(actor, { ...last, is_held: true });
    return undefined;
  }
  const not_before = now + intervalMs * 2 ** launches;
  backoffFile.write(actor, { work, launches, not_before, launched_at: now, empty_launches, effort });
  return launches;
}
