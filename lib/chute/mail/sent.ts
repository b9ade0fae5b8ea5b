/** What became of an agent's asks. No mail but its own is opened. */
import { CorruptFile, eachReporting } from "../../errors.ts";
import { listDirectory } from "../../files.ts";
import { readUsableRegistration } from "../agents/registration.ts";
import { isRemote, transitDir } from "../agents/transit.ts";
import type { Pool } from "../pool/pool.ts";
import { type Ask, answerKind, listAsks } from "./asked.ts";
import { listInbox } from "./inbox.ts";
import { type Obligation, readLedger } from "./owed.ts";
import { awaitsAcknowledgement } from "./reading.ts";
import { peekMessages } from "./standing.ts";

export type AskState = "unread" | "read" | "replied" | "deferred";

function ledgerIfReadable(pool: Pool, id: string): Obligation[] {
  try {
    return readLedger(pool, id);
  } catch (error) {
    if (error instanceof CorruptFile) return [];
    throw error;
  }
}

/** The state of each message that `recipient` has not read or has settled, by file name. */
function statesAt(pool: Pool, recipient: string): Map<string, AskState> {
  const unread = listInbox(pool, recipient).unread.filter(({ path }) => !awaitsAcknowledgement(path));
  const states = new Map<string, AskState>(unread.map(({ filename }) => [filename, "unread"]));
  if (isRemote(readUsableRegistration(pool, recipient))) {
    for (const filename of listDirectory(transitDir(pool, recipient))) states.set(filename, "unread");
  }
  for (const { original_filename, status } of ledgerIfReadable(pool, recipient)) {
    if (status !== "pending") states.set(original_filename, status);
  }
  return states;
}

/** The asks of `id`, oldest first. A recipient whose inbox cannot be listed is reported, and does not stop the rest. */
export function trackAsks(pool: Pool, id: string, report: (problem: string) => void): (Ask & { state: AskState })[] {
  const asks = listAsks(pool, id);
  const asked = new Set(asks.map(({ to }) => to));
  const recipients = new Map(eachReporting(asked, (to) => [to, statesAt(pool, to)] as const, report));
  const waiting = peekMessages(id, listInbox(pool, id).unread).messages;
  const answers = new Map(waiting.map((message) => [`${message.from} ${message.inReplyTo}`, answerKind(message)]));
  return asks.map((ask) => {
    const signs = [
      ask.answer?.kind,
      answers.get(`${ask.to} ${ask.message_id}`),
      recipients.get(ask.to)?.get(ask.filename),
    ];
    const state = (["replied", "deferred", "unread"] as const).find((known) => signs.includes(known));
    return { ...ask, state: state ?? (recipients.has(ask.to) ? "read" : "unread") };
  });
}
