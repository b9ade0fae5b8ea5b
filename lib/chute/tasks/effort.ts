/** Whether an agent has done more about an ask than exchange messages. Only then is its answer sure to wake the asker. */
import { statSync } from "node:fs";
import type { Visit } from "../../session/part.ts";
import { isOnlyMessaging } from "../../session/turn.ts";
import { PERSON_VENDOR, type Registration } from "../agents/registration.ts";
import { lastAgentOf, mailboxesOf, mailNotesOf, noteMail } from "../agents/sessions.ts";
import { readLedger, stateOfEntry } from "../mail/owed.ts";
import { ledgerPath, type Pool } from "../pool/pool.ts";
import { isOpen } from "./task.ts";

const MOST_KEPT = 200;

/** Notes that a tool call is work on the asks in hand. It writes once for each change of them. */
export function noteEffort(visit: Visit): void {
  const { agent, event } = visit;
  if (!event.tool || (event.moment !== "beforeTool" && event.moment !== "afterTool")) return;
  const mailboxes = mailboxesOf(agent);
  const ledgers = mailboxes.map(({ pool, id }) => statSync(ledgerPath(pool, id), { throwIfNoEntry: false }));
  const state = ledgers.flatMap((stats) => (stats ? `${stats.mtimeMs} ${stats.size}` : [])).join();
  if (state === (mailNotesOf(agent)?.worked_with ?? "") || isOnlyMessaging(event.tool)) return;
  const asks = mailboxes
    .flatMap(({ pool, id }) => readLedger(pool, id))
    .filter((entry) => isOpen({ stage: stateOfEntry(entry) }));
  noteMail(visit, { worked_with: state, worked_on: asks.map(({ message_id }) => message_id).slice(-MOST_KEPT) });
}

/** A person's answer is never chatter between agents. */
export function hasWorkedOn(pool: Pool, { id, vendor }: Registration, messageId: string): boolean {
  return vendor === PERSON_VENDOR || (mailNotesOf(lastAgentOf({ pool, id }))?.worked_on.includes(messageId) ?? false);
}
