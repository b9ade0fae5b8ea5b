/** Turns a draft into a file in its recipient's inbox. */
import { Failure } from "../../base/errors.ts";
import { MAX_BODY_BYTES } from "../../base/input.ts";
import { didYouMean } from "../../base/suggest.ts";
import { type Registration, readUsableRegistration } from "../agents/registration.ts";
import { type MessageName, messageIdOf, newName, OWN_VERSION } from "../pool/dialect.ts";
import { hasInbox, inboxDir, isAgentId, type Pool } from "../pool/pool.ts";
import { deliver, inboxOwners } from "./inbox.ts";
import { type Draft, formatMessage, whyUnfitForHeader } from "./message.ts";
import { hasAcknowledgementFolder } from "./reading.ts";
import { hasIssuedStamps, nextStamp } from "./stamp.ts";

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

function checkFields({ task, status, inReplyTo }: Draft): void {
  for (const [name, value = ""] of Object.entries({ task, status, "reply-to": inReplyTo })) {
    const problem = whyUnfitForHeader(value);
    if (problem) throw new Failure(`Cannot use that --${name}: ${problem}`);
  }
}

/**
 * The dialect of an agent whose registration is gone, as agentchute 1.6.1 deletes an idle one's. Only a program that
 * reads the newer names leaves these traces.
 */
function versionFromTraces(pool: Pool, id: string): string | undefined {
  return hasIssuedStamps(pool, id) || hasAcknowledgementFolder(inboxDir(pool, id)) ? OWN_VERSION : undefined;
}

/**
 * Delivers `draft` in its recipient's dialect. Once this returns, the message survives a power cut. `onNamed` runs
 * just before.
 *
 * @throws {Failure} If the recipient is unknown or the draft breaks a limit.
 */
export function post(pool: Pool, draft: Draft, onNamed?: (name: MessageName, id: string) => void): Receipt {
  const { from, to } = draft;
  requireRecipient(pool, to);
  checkFields(draft);
  const recipient = readUsableRegistration(pool, to);
  const version = recipient ? recipient.version : versionFromTraces(pool, to);
  for (;;) {
    const name = newName(version, from, nextStamp(pool, from, to));
    const id = messageIdOf(name, to);
    const text = formatMessage(id, draft);
    // agentchute 0.3.5 stops for good at a larger file, so the header counts too.
    if (Buffer.byteLength(text) > MAX_BODY_BYTES) {
      throw new Failure("Cannot send the message: with its header it is over the 4 MiB limit; send a file's path");
    }
    onNamed?.(name, id);
    const path = deliver(pool, to, name.filename, text);
    if (path) return { ...name, id, path, to, recipient };
  }
}
