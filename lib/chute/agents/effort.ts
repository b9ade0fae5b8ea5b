/** Whether an agent has done more about an ask than exchange messages. Only then is its answer sure to wake the asker. */
import { statSync } from "node:fs";
import type { Visit } from "../../session/part.ts";
import { isOnlyMessaging } from "../../session/turn.ts";
import { ledgerPath, type Pool } from "../pool/pool.ts";
import { PERSON_VENDOR, type Registration } from "./registration.ts";
import { type Actor, lastAgentOf, mailboxesOf, mailNotesOf, noteMail } from "./sessions.ts";

const MOST_KEPT = 200;

/** Notes that a tool call is work on the asks in hand, which `asksOf` gives. It writes once for each change of them. */
export async function noteEffort(visit: Visit, asksOf: (actor: Actor) => Promise<string[]>): Promise<void> {
  const { agent, event } = visit;
  if (!event.tool || (event.moment !== "beforeTool" && event.moment !== "afterTool")) return;
  const mailboxes = mailboxesOf(agent);
  const ledgers = mailboxes.map(({ pool, id }) => statSync(ledgerPath(pool, id), { throwIfNoEntry: false }));
  const state = ledgers.flatMap((stats) => (stats ? `${stats.mtimeMs} ${stats.size}` : [])).join();
  if (state === (mailNotesOf(agent)?.worked_with ?? "") || isOnlyMessaging(event.tool)) return;
  const asks = await Promise.all(mailboxes.map(asksOf));
  noteMail(visit, { worked_with: state, worked_on: asks.flat().slice(-MOST_KEPT) });
}

/** A person's answer is never chatter between agents. */
export function hasWorkedOn(pool: Pool, { id, vendor }: Registration, messageId: string): boolean {
  return vendor === PERSON_VENDOR || (mailNotesOf(lastAgentOf({ pool, id }))?.worked_on.includes(messageId) ?? false);
}
