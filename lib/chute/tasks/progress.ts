/** How far an assignee has got with a task, by its word and by its calls. */

import type { Visit } from "../../agents/part.ts";
import type { Agent } from "../../agents/record.ts";
import { isOnlyMessaging } from "../../agents/tool-calls.ts";
import { afterEffort } from "../../agents/wake-limit.ts";
import { Failure } from "../../base/errors.ts";
import { statAt } from "../../base/files.ts";
import { type Actor, mailboxesOf, mailNotesOf, noteMail, speakerOf } from "../agents/sessions.ts";
import { type Progress, shortIdOf } from "../mail/message.ts";
import { findEntry, readLedger, stateOfEntry } from "../mail/owed.ts";
import { ledgerPath } from "../pool/pool.ts";
import { isOpen } from "./task.ts";

/** What the flags of a reply to `original` say of its task. */
export function chooseProgress(
  { pool, id }: Actor,
  original: { id: string; from: string },
  { working, blocked }: Record<Progress, boolean>,
): Progress | undefined {
  if (working && blocked) throw new Failure("Cannot use both --working and --blocked");
  if (!working && !blocked) return undefined;
  const progress = working ? "working" : "blocked";
  const entry = findEntry(pool, id, original);
  if (!entry) throw new Failure(`Cannot use --${progress}: that message is no open ask; reply without the flag`);
  const [state, task] = [stateOfEntry(entry), shortIdOf(entry.original_filename)];
  if (state === "cancelled") throw new Failure(`Cannot go on with ${task}: it was cancelled, so stop work on it`);
  if (state === "done") throw new Failure(`Cannot use --${progress}: ${task} is done; reply without the flag`);
  return progress;
}

// Whether an agent has done more about an ask than exchange messages. Only then is its answer sure to wake the asker.

const MOST_KEPT = 200;

function stateOfLedgers(agent: Agent): string {
  const ledgers = mailboxesOf(agent).map(({ pool, id }) => statAt(ledgerPath(pool, id)));
  return ledgers.flatMap((stats) => (stats ? `${stats.mtimeMs} ${stats.size}` : [])).join();
}

/** Whether the asks of `agent` have changed since its last real work. */
export function awaitsEffort(agent: Agent): boolean {
  return stateOfLedgers(agent) !== (mailNotesOf(agent)?.worked_with ?? "");
}

/** Notes that a tool call is work on the agent's open asks. It writes once for each change of them. */
export function noteEffort(visit: Visit): void {
  const { agent, event } = visit;
  if (!event.tool || (event.moment !== "beforeTool" && event.moment !== "afterTool")) return;
  if (!awaitsEffort(agent) || isOnlyMessaging(event.tool)) return;
  const worked_with = stateOfLedgers(agent);
  const entries = mailboxesOf(agent).flatMap(({ pool, id }) =>
    readLedger(pool, id).map((entry) => ({ ...entry, pool })),
  );
  const open = entries.filter((entry) => isOpen({ stage: stateOfEntry(entry) }));
  for (const { pool, from } of open.filter(({ message_id }) => !mailNotesOf(agent)?.worked_on.includes(message_id))) {
    const asker = speakerOf({ pool, id: from });
    visit.change((latest) => afterEffort(latest, asker));
  }
  noteMail(visit, { worked_with, worked_on: open.map(({ message_id }) => message_id).slice(-MOST_KEPT) });
}
