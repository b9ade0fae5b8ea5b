/** Puts off a reply, and tells the asker. */
import { oneLine } from "../../base/display.ts";
import { Failure } from "../../base/errors.ts";
import { warn } from "../../base/output.ts";
import { DAY, parseDuration, timestamp } from "../../base/time.ts";
import type { Actor } from "../agents/sessions.ts";
import { DEFERRAL_TASK, shortIdOf } from "../mail/message.ts";
import { isInHand, markDeferred, type Obligation, readLedger } from "../mail/owed.ts";
import { post } from "../mail/post.ts";
import { tellPeople, trafficOf } from "../mail/traffic.ts";
import { parseInstant } from "../pool/instant.ts";
import { hasInbox } from "../pool/pool.ts";
import { nudge } from "../wake/nudge.ts";

const LONGEST_MS = 36_500 * DAY;

function futureTime(text: string): string {
  const length = parseDuration(text) ?? (parseInstant(text) ?? 0) - Date.now();
  if (length > 0 && length < LONGEST_MS) return timestamp(parseInstant(text) ?? Date.now() + length);
  throw new Failure(
    `Cannot use "${text}" for --until: expected a duration, or a future time such as 2040-01-31T09:00:00Z`,
  );
}

function findOpenAsk({ pool, id }: Actor, reference: string): Obligation {
  const named = readLedger(pool, id).filter((entry) =>
    [entry.message_id, entry.original_filename, shortIdOf(entry.original_filename)].includes(reference),
  );
  const [ask, ...others] = named.filter(isInHand);
  const refuse = (reason: string) => new Failure(`Cannot defer "${reference}": ${reason}`);
  if (!ask)
    throw refuse(
      named[0] ? `it is already ${named[0].status}` : 'you owe no such reply; unread mail needs "chute check" first',
    );
  const rival = others.find(({ from }) => from !== ask.from);
  if (rival) throw refuse(`two senders used that id; name ${ask.original_filename} or ${rival.original_filename}`);
  return ask;
}

/** Defers the ask that `reference`, an id or a file name, stands for, and returns it. */
export async function deferReply(
  actor: Actor,
  reference: string,
  { reason, until }: { reason: string; until?: string },
  env: NodeJS.ProcessEnv,
): Promise<Obligation> {
  const { pool, id } = actor;
  const time = until ? futureTime(until) : undefined;
  const ask = findOpenAsk(actor, reference);
  const body = [
    `${id} has put off its reply.`,
    "",
    `reason: ${oneLine(reason, 2000)}`,
    time && `deferred_until: ${time}`,
  ];
  const notice = { from: id, to: ask.from, task: DEFERRAL_TASK, status: "info", inReplyTo: ask.message_id };
  // The notice goes first: after a crash the ask is still owed, rather than settled with nobody told.
  const receipt = hasInbox(pool, ask.from) ? post(pool, { ...notice, body: body.join("\n") }) : undefined;
  markDeferred(pool, id, ask, reason.slice(0, 2000), time);
  if (receipt) {
    await tellPeople(pool, trafficOf({ ...notice, body: reason }, receipt.filename), env);
    await nudge(pool, receipt, env);
  } else {
    warn(`${ask.from} has no inbox, so it was not told`);
  }
  return ask;
}
