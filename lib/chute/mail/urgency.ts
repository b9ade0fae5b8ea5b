/** Which unread mail is a reason to wake its reader or to hold its turn. */
import type { Wake } from "../../agents/part.ts";
import type { Agent } from "../../agents/record.ts";
import type { Actor } from "../agents/sessions.ts";
import { askAnsweredBy, isClosed } from "./asked.ts";
import type { InboxEntry } from "./inbox.ts";
import { type Envelope, outcomeOf, readMessage } from "./message.ts";
import { unheardOf } from "./standing.ts";

/** Of a flood, only the newest are opened. */
const MOST_OPENED = 100;
const MOST_REASONS = 50;

/** Word that a task is under way can wait for its reader's next turn. */
export function isQuiet({ progress, replyRequired }: Envelope): boolean {
  return progress === "working" && !replyRequired;
}

/** Those of the actor's `unread` that are not quiet. One `isUrgent` if it closes a task after real work. */
export function pressingAmong({ pool, id }: Actor, unread: InboxEntry[]): (InboxEntry & { isUrgent: boolean })[] {
  return unread.flatMap((entry, at) => {
    const message = at < unread.length - MOST_OPENED ? undefined : readMessage(entry.path, entry, id)?.value;
    if (message && isQuiet(message)) return [];
    const ask = message?.hasWorked && outcomeOf(message) === "done" ? askAnsweredBy(pool, message) : undefined;
    return { ...entry, isUrgent: ask !== undefined && !isClosed(ask) };
  });
}

/** The wakes, with this `cue`, for the mail that `agent` has not heard of. */
export function mailWakes(agent: Agent, cue: string): Wake[] {
  const pressing = unheardOf(agent).flatMap(({ actor, unread }) => pressingAmong(actor, unread));
  return [true, false].map((isUrgent) => {
    const reasons = pressing.flatMap((entry) => (entry.isUrgent === isUrgent ? entry.filename : []));
    return { cue, reasons: reasons.slice(-MOST_REASONS), isUrgent };
  });
}
