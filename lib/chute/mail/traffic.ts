/** What people hear of mail: its line in the journal, and an alert if it is for them. */
import { noteInJournal } from "../../agents/journal.ts";
import { nameIn, PERSON_VENDOR, type Registration, readUsableRegistration } from "../agents/registration.ts";
import { isRemote } from "../agents/transit.ts";
import { teamOfPool } from "../pool/home-pool.ts";
import type { Pool } from "../pool/pool.ts";
import { type Draft, type Message, outcomeOf, plainBody, shortIdOf } from "./message.ts";
import { hasIssuedStamps } from "./stamp.ts";

/** A message, with only the start of its text. */
export interface Traffic extends Omit<Draft, "body"> {
  filename: string;
  words: string;
  /** Default: now. */
  at?: number;
}

export function trafficOf({ body, ...draft }: Draft, filename: string): Traffic {
  return { ...draft, filename, words: body.slice(0, 1000) || (draft.task ?? "") };
}

/** As `trafficOf`, for a message that another program stored. */
export function trafficOfStored(message: Message): Traffic {
  const { text: _text, ...draft } = message;
  const at = Math.min(Date.parse(message.sentAt), Date.now());
  return { ...trafficOf({ ...draft, body: plainBody(message) }, message.filename), at };
}

/** Whether its sender has journalled `message`. Scripts and agentchute 0.3.5 keep no stamps, and 1.6.1 declares no id. */
export function isJournalled(pool: Pool, { from, text }: Message): boolean {
  return text.startsWith("---\nmessage_id: ") && hasIssuedStamps(pool, from);
}

/** The registrations of a message's two ends, where the caller has read them already. */
interface Ends {
  sender?: Registration;
  reader?: Registration;
}

/** Never fails, and a message that is noted twice is shown once. Gives the title of the alert, if one is due. */
export function journalMail(pool: Pool, traffic: Traffic, ends: Ends = {}): string | undefined {
  const { filename, from, to, replyRequired, inReplyTo, cancels, words, at } = traffic;
  const verb = replyRequired ? "asks" : cancels ? "cancels a task of" : inReplyTo ? "answers" : "to";
  const outcome = inReplyTo ? outcomeOf(traffic) : "done";
  try {
    const { sender = readUsableRegistration(pool, from), reader = readUsableRegistration(pool, to) } = ends;
    const agent = sender ? nameIn(sender) : from;
    const text = `${verb} ${reader ? nameIn(reader) : to}: ${outcome === "done" ? "" : `(${outcome}) `}${words}`;
    const key = `${shortIdOf(filename)} ${to}`;
    noteInJournal({ kind: verb === "to" ? "message" : "task", agent, text, team: teamOfPool(pool), key, at });
    const isForPerson = reader?.vendor === PERSON_VENDOR && !isRemote(reader) && sender?.vendor !== PERSON_VENDOR;
    return isForPerson && outcome !== "working" ? `${agent} wrote to you` : undefined;
  } catch {
    // The message is stored or read either way, and a failure would have it sent again.
    return undefined;
  }
}

/** Journals mail that has just been delivered, and alerts a person who gets it from an agent. */
export async function tellPeople(pool: Pool, traffic: Traffic, env: NodeJS.ProcessEnv, ends?: Ends): Promise<void> {
  const title = journalMail(pool, traffic, ends);
  if (!title) return;
  await (await import("../../agents/alerts.ts")).alertPerson(`mail ${traffic.filename}`, title, traffic.words, env);
}
