/** Turns a draft into a file in its recipient's inbox. */

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { noteInJournal } from "../../agents/journal.ts";
import { didYouMean } from "../../base/display.ts";
import { attempt, Failure, type Log, quietly } from "../../base/errors.ts";
import { isPresent, readText, replaceFile } from "../../base/files.ts";
import { MAX_BODY_BYTES } from "../../base/input.ts";
import { isRemote, nameIn, PERSON_VENDOR, type Registration, readUsableRegistration } from "../agents/registration.ts";
import {
  type MessageName,
  messageIdOf,
  microsOfStamp,
  newName,
  OWN_VERSION,
  type Stamp,
  stampOfMicros,
  timeOfStamp,
} from "../pool/dialect.ts";
import { teamOfPool } from "../pool/discovery.ts";
import { endDormancy, hasInbox, inboxDir, isAgentId, lockState, type Pool, stateDir } from "../pool/pool.ts";
import { type Ask, beginAsk, confirmAsk, readAsk } from "./asked.ts";
import { deliver, hasAcknowledgementFolder, inboxOwners, listInbox } from "./inbox.ts";
import {
  type Draft,
  formatMessage,
  type Message,
  outcomeOf,
  plainBody,
  shortIdOf,
  subjectOf,
  whyUnfitForHeader,
} from "./message.ts";

export interface Receipt extends MessageName {
  id: string;
  path: string;
  to: string;
  recipient: Registration | undefined;
}

/** @throws {Failure} Unless `to` has an inbox, suggesting a near name. */
export function requireRecipient(pool: Pool, to: string): void {
  if (isAgentId(to) && hasInbox(pool, to)) return;
  const hint = didYouMean(to, inboxOwners(pool)) || '; "chute status" lists the agents';
  throw new Failure(`Cannot send to "${to.slice(0, 200)}": no such agent${hint}`);
}

/**
 * Delivers `draft` in its recipient's dialect, to that agent's `inbox` or to the queue's. Once this returns, the message
 * survives a power cut. `onNamed` runs just before.
 *
 * @throws {Failure} If the recipient is unknown or the draft breaks a limit.
 */
export function post(
  pool: Pool,
  draft: Draft,
  inbox = draft.to,
  onNamed?: (name: MessageName, id: string) => void,
): Receipt {
  const { from, to, task, status, inReplyTo } = draft;
  requireRecipient(pool, inbox);
  for (const [flag, value = ""] of Object.entries({ task, status, "reply-to": inReplyTo })) {
    const problem = whyUnfitForHeader(value);
    if (problem) throw new Failure(`Cannot use that --${flag}: ${problem}`);
  }
  const recipient = readUsableRegistration(pool, to);
  // agentchute 1.6.1 deletes an idle agent's registration. Only a program that reads the newer names leaves these traces.
  const hasTraces = !recipient && (hasIssuedStamps(pool, to) || hasAcknowledgementFolder(inboxDir(pool, to)));
  for (;;) {
    const name = newName(hasTraces ? OWN_VERSION : recipient?.version, from, nextStamp(pool, from, inbox));
    const id = messageIdOf(name, to);
    const text = formatMessage(id, draft);
    // agentchute 0.3.5 stops for good at a larger file, so the header counts too.
    if (Buffer.byteLength(text) > MAX_BODY_BYTES) {
      throw new Failure("Cannot send the message: with its header it is over the 4 MiB limit; send a file's path");
    }
    onNamed?.(name, id);
    const path = deliver(pool, inbox, name.filename, text);
    if (path) return { ...name, id, path, to, recipient };
  }
}

/** As `post`, with the sender's `note` of the ask, whose `to` is the inbox. Given a `log`, a failure to note it stops nothing. */
export function postAsk(pool: Pool, draft: Draft, note: Partial<Ask> & { to: string }, log?: Log): Receipt {
  const { from, task = "", body } = draft;
  const record = (step: () => void) => (log ? attempt(log, step) : step());
  endDormancy(pool, from);
  const receipt = post(pool, draft, note.to, ({ filename, stamp }, message_id) => {
    const title = task ? undefined : subjectOf(body);
    record(() => beginAsk(pool, from, { message_id, task, title, filename, sent_at: timeOfStamp(stamp), ...note }));
  });
  record(() => confirmAsk(pool, from, receipt.id));
  return receipt;
}

// `state/<id>/send.floor`: the last stamp that a sender used, which keeps its mail in order when the clock steps back.

/** Past this a stamp would need a fifth digit for its year, so a floor there can only be damage. */
const LATEST_FLOOR = "9999";

const floorPath = (pool: Pool, id: string) => join(stateDir(pool, id), "send.floor");
const hasIssuedStamps = (pool: Pool, id: string) => isPresent(floorPath(pool, id));

/** A stamp later than any that `from` has used. If the floor was lost, it is rebuilt from what `to` has yet to read. */
function nextStamp(pool: Pool, from: string, to: string): Stamp {
  const path = floorPath(pool, from);
  using lock = lockState(pool, from, "send");
  const stored = readText(path) ?? "";
  const lastUnread = () => listInbox(pool, to).unread.findLast((entry) => entry.from === from)?.stamp ?? "";
  const last = /"last_issued":\s*"(\w+)"/.exec(stored)?.[1] ?? lastUnread();
  const floor = (last < LATEST_FLOOR && microsOfStamp(last)) || 0n;
  // The wall clock has only milliseconds, so the last three digits come from the monotonic one.
  const now = BigInt(Date.now()) * 1000n + ((process.hrtime.bigint() / 1000n) % 1000n);
  const stamp = stampOfMicros(now > floor ? now : floor + 1n);
  const text = `${JSON.stringify({ v: 1, last_issued: stamp }, null, 2)}\n`;
  // One short write cannot be torn by a kill, and a rename over the old file would make ext4 flush the new one.
  lock.confirm();
  if (text.length === Buffer.byteLength(stored)) writeFileSync(path, text, { flag: "r+" });
  else replaceFile(path, text);
  return stamp;
}

// What people hear of mail: its line in the journal, and an alert if it is for them.

/** `at` is when it was sent. Default: now. */
type Traffic = Draft & { filename: string; at?: number };

/** For a message that another program stored. */
export function trafficOfStored(message: Message): Traffic {
  return { ...message, body: plainBody(message), at: Math.min(Date.parse(message.sentAt), Date.now()) };
}

const startOf = ({ body, task = "" }: Draft) => body.slice(0, 1000) || task;

/** Whether its sender has journalled `message`. Scripts and agentchute 0.3.5 keep no stamps, and 1.6.1 declares no id. */
export function isJournalled(pool: Pool, { from, text }: Message): boolean {
  return text.startsWith("---\nmessage_id: ") && hasIssuedStamps(pool, from);
}

/** The registrations of a message's two ends, where the caller has read them already. */
interface Ends {
  sender?: Registration;
  reader?: Registration;
}

/** Never fails, and a message that is noted twice is shown once. Gives its sender's name, if an alert is due. */
export function journalMail(pool: Pool, traffic: Traffic, ends: Ends = {}): string | undefined {
  const { filename, from, to, replyRequired, inReplyTo, cancels, at, sentBy } = traffic;
  const verb = replyRequired ? "asks" : cancels ? "cancels a task of" : inReplyTo ? "answers" : "to";
  const outcome = inReplyTo ? outcomeOf(traffic) : "done";
  // The message is stored or read either way, and a failure would have it sent again.
  return quietly(() => {
    const { sender = readUsableRegistration(pool, from), reader = readUsableRegistration(pool, to) } = ends;
    const named = sender ? nameIn(sender) : from;
    const agent = sentBy || named;
    const text = `${sentBy ? `as ${named}, ` : ""}${verb} ${reader ? nameIn(reader) : to}: ${outcome === "done" ? "" : `(${outcome}) `}${startOf(traffic)}`;
    const key = `${shortIdOf(filename)} ${to}`;
    const ask = inReplyTo ? readAsk(pool, to, inReplyTo) : cancels ? readAsk(pool, from, cancels) : undefined;
    const id = shortIdOf(ask?.filename ?? filename);
    noteInJournal({ kind: verb === "to" ? "message" : "task", agent, text, team: teamOfPool(pool), id, key, at });
    const isForPerson = reader?.vendor === PERSON_VENDOR && !isRemote(reader) && sender?.vendor !== PERSON_VENDOR;
    return isForPerson && outcome !== "working" ? agent : undefined;
  });
}

/** Journals mail that has just been delivered, and alerts a person who gets it from an agent. */
export async function tellPeople(pool: Pool, traffic: Traffic, env: NodeJS.ProcessEnv, ends?: Ends): Promise<void> {
  const agent = journalMail(pool, traffic, ends);
  if (!agent) return;
  const { alertPerson } = await import("../../agents/alerts.ts");
  await alertPerson(`mail ${traffic.filename}`, `${agent} wrote to you`, startOf(traffic), env, { agent });
}
