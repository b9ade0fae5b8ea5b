/** Whether an agent has done more about an ask than exchange messages. Only then is its answer sure to wake the asker. */
import { statSync } from "node:fs";
import type { Visit } from "../../agents/part.ts";
import type { Agent } from "../../agents/record.ts";
import { isOnlyMessaging } from "../../agents/turn.ts";
import { PERSON_VENDOR, type Registration } from "../agents/registration.ts";
import { lastAgentOf, mailboxesOf, mailNotesOf, noteMail } from "../agents/sessions.ts";
import { readLedger, stateOfEntry } from "../mail/owed.ts";
import { ledgerPath, type Pool } from "../pool/pool.ts";
import { isOpen } from "./task.ts";

const MOST_KEPT = 200;

function stateOfLedgers(agent: Agent): string {
  const ledgers = mailboxesOf(agent).map(({ pool, id }) => statSync(ledgerPath(pool, id), { throwIfNoEntry: false }));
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
  const entries = mailboxesOf(agent).flatMap(({ pool, id }) => readLedger(pool, id));
  const open = entries.filter((entry) => isOpen({ stage: stateOfEntry(entry) }));
  noteMail(visit, { worked_with, worked_on: open.map(({ message_id }) => message_id).slice(-MOST_KEPT) });
}

/** A person's answer is never chatter between agents. */
export function hasWorkedOn(pool: Pool, { id, vendor }: Registration, messageId: string): boolean {
  return vendor === PERSON_VENDOR || (mailNotesOf(lastAgentOf({ pool, id }))?.worked_on.includes(messageId) ?? false);
}
