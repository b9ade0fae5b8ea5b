/** Mail under the front door: whole in a hook's answer, so that reading it takes no tool call. */

import { FRONT_DOOR } from "../agents/home.ts";
import { labelOf } from "../agents/names.ts";
import type { Offer, Visit } from "../agents/part.ts";
import { URGENCY } from "../agents/part.ts";
import { isInTurn } from "../agents/turn.ts";
import { counted } from "../base/display.ts";
import { invocation } from "../base/executables.ts";
import type { Actor } from "../chute/agents/sessions.ts";
import { currentNameOf, MAX_REFUSALS, mailboxesOf, mailNotesOf, noteMail } from "../chute/agents/sessions.ts";
import type { MailStyle } from "../chute/hook/part.ts";
import { whyCannotCheck } from "../chute/hook/write-access.ts";
import { listInbox } from "../chute/mail/inbox.ts";
import { readMessage } from "../chute/mail/message.ts";
import type { Delivery } from "../chute/mail/receive.ts";
import { takeBatch } from "../chute/mail/receive.ts";
import { readStanding } from "../chute/mail/standing.ts";
import { isQuiet, pressingAmong } from "../chute/mail/urgency.ts";
import { CONTEXT_BYTES } from "../clients/event.ts";
import { letterOf, replyLine } from "./letter.ts";

const TAG = `[${FRONT_DOOR}]`;
/** A longer message would not fit an answer by itself, and is only announced. */
const LONGEST_LETTER_BYTES = CONTEXT_BYTES - 1000;
const FOOTER_BYTES = 100;
/** More than this could not fit one answer, so no more are opened. */
const MOST_OPENED = 100;

interface Waiting {
  actor: Actor;
  filename: string;
  /** Empty for what is taken in silence: a malformed file, or what was shown at the start. */
  text: string;
  isAsk: boolean;
  isAnnounced: boolean;
  /** It is a reason to hold the end of a turn. */
  isPressing: boolean;
}

function openWaiting({ agent, event, env }: Visit): { waiting: Waiting[]; unopened: number } {
  const { told = [], previewed = [] } = (event.moment !== "start" && mailNotesOf(agent)) || {};
  const unread = mailboxesOf(agent)
    .flatMap((actor) => listInbox(actor.pool, actor.id).unread.map((entry) => ({ actor, entry })))
    .filter(({ entry }) => !told.includes(entry.filename));
  const program = unread.length > 0 ? invocation(FRONT_DOOR, env) : "";
  const waiting = unread.slice(0, MOST_OPENED).map(({ actor, entry }): Waiting => {
    const { filename, isRedelivered } = entry;
    const message = previewed.includes(filename) ? undefined : readMessage(entry.path, entry, actor.id)?.value;
    const isLong = message !== undefined && message.text.length > LONGEST_LETTER_BYTES * 2;
    const letter = message && !isLong ? `${TAG} ${letterOf(actor.pool, { message, isRedelivered }, program)}` : "";
    const isAnnounced = isLong || Buffer.byteLength(letter) > LONGEST_LETTER_BYTES;
    const isAsk = message?.replyRequired ?? false;
    const notice = () =>
      `${TAG} ${currentNameOf(actor.pool, entry.from)} sent a long ${isAsk ? "ask" : "message"}. Read it with: ${program} inbox`;
    const isPressing = !message || !isQuiet(message);
    return { actor, filename, text: isAnnounced ? notice() : letter, isAsk, isAnnounced, isPressing };
  });
  return { waiting, unopened: unread.length - waiting.length };
}

/** What fits in `room`, in its own order. Asks get room first, and nothing else overtakes what does not fit. */
function fitting(waiting: Waiting[], room: number): Waiting[] {
  let used = FOOTER_BYTES;
  const fits = ({ text }: Waiting) => {
    used += Buffer.byteLength(text) + 1;
    return used <= room;
  };
  const chosen = waiting.toSorted((a, b) => Number(b.isAsk) - Number(a.isAsk)).filter(fits);
  return waiting.filter((one) => chosen.includes(one));
}

/** Takes the files of `chosen` out of other readers' reach, and gives the names of those that it got. */
function take(visit: Visit, chosen: Waiting[]) {
  const taken = new Set<string>();
  const outlet = {
    prepare:
      ({ message }: Delivery) =>
      () =>
        void taken.add(message.filename),
  };
  const batches = [...new Set(chosen.map(({ actor }) => actor))].map((actor) => {
    const filenames = new Set(chosen.flatMap((one) => (one.actor === actor ? one.filename : [])));
    return takeBatch(actor.pool, actor.id, outlet, { filenames });
  });
  for (const { batch } of batches) {
    for (const { path, reason } of batch.quarantined) visit.log(`Set aside "${path}": ${reason}`);
    if (batch.ledgerProblem) visit.log(batch.ledgerProblem.message);
  }
  return { taken, batches };
}

function offerMail(visit: Visit, room: number): Offer | undefined {
  // The hooks of parallel tool calls run at once, and only one of them may tell it.
  visit.lock();
  const { agent, event } = visit;
  const { waiting, unopened } = openWaiting(visit);
  const chosen = fitting(waiting, room);
  const whole = chosen.filter(({ isAnnounced }) => !isAnnounced);
  // A session may be closed before its first turn, so what it is shown at its start stays unread until then.
  const isPreview = event.moment === "start" && !isInTurn(agent);
  const { taken, batches } = take(visit, isPreview ? [] : whole);
  const shown = chosen.filter(({ filename, isAnnounced }) => isAnnounced || isPreview || taken.has(filename));
  const texts = shown.flatMap(({ text }) => text || []);
  const left = waiting.length - chosen.length + unopened;
  if (left > 0 && texts.length > 0)
    texts.push(`${TAG} ${counted(left, "more message")} will follow, or run: ${FRONT_DOOR} inbox`);
  return {
    context: texts.join("\n"),
    commit() {
      for (const { commit } of batches) commit();
      const namesOf = (some: Waiting[]) => some.map(({ filename }) => filename);
      const earlier = event.moment === "start" ? [] : (mailNotesOf(visit.agent)?.told ?? []);
      const told = [...earlier, ...namesOf(chosen.filter(({ isAnnounced }) => isAnnounced))].slice(-1000);
      noteMail(visit, { told, previewed: isPreview ? namesOf(whole) : [], awaits_prompt: isPreview });
    },
    release: () => batches.forEach(({ release }) => void release()),
  };
}

/** What the agent has heard of, and must still do before its turn may end. */
function dutiesOf({ agent, env }: Visit): string[] {
  const told = mailNotesOf(agent)?.told ?? [];
  const program = () => invocation(FRONT_DOOR, env);
  return mailboxesOf(agent).flatMap(({ pool, id }) => {
    const { unread, owed } = readStanding(pool, id);
    const long = pressingAmong(
      { pool, id },
      unread.filter(({ filename }) => told.includes(filename)),
    );
    return [
      ...(long.length > 0 ? [`Read your ${counted(long.length, "long message")}: ${program()} inbox`] : []),
      ...owed
        .slice(0, 10)
        .map((ask) => `Answer ${currentNameOf(pool, ask.from)}: ${replyLine(ask.original_filename, program())}`),
      ...(owed.length > 0 ? ["To keep a task open, add --working, or --blocked if you need something first"] : []),
    ];
  });
}

/** Refuses the turn's end with the mail that has just come, and with what is owed. */
async function offerGate(actor: Actor, visit: Visit, room: number, hasMail: boolean): Promise<Offer | undefined> {
  const refusals = mailNotesOf(visit.agent)?.refusals ?? 0;
  const duties = dutiesOf(visit);
  const problem = duties.length > 0 ? await whyCannotCheck(actor, visit) : undefined;
  const notice = `${FRONT_DOOR}: ${labelOf(visit.agent)} stops with mail unread or unanswered${problem ? `. ${problem}` : ""}`;
  // Mail that has just come is left to the waiter, and so to its limit on wakes.
  if (refusals >= MAX_REFUSALS) return duties.length > 0 ? { notice } : undefined;
  const reminder = duties.length > 0 && !problem ? [`${TAG} Before you finish:`, ...duties].join("\n- ") : "";
  const mail = hasMail ? offerMail(visit, room - Buffer.byteLength(reminder)) : undefined;
  const refusal = [mail?.context, reminder].filter(Boolean).join("\n");
  return {
    refusal,
    notice: problem && notice,
    commit() {
      if (refusal) noteMail(visit, { refusals: refusals + 1 });
      return mail?.commit?.();
    },
    release: mail?.release,
  };
}

export const INLINE: MailStyle = {
  news(actor, visit) {
    const { waiting } = openWaiting(visit);
    const urgency = waiting.some(({ isAsk }) => isAsk) ? URGENCY.ask : URGENCY.mail;
    const hasMail = waiting.some(({ isPressing }) => isPressing);
    if (!visit.takesContext) return [{ urgency, offer: (room) => offerGate(actor, visit, room, hasMail) }];
    if (waiting.length > 0) return [{ urgency, offer: (room) => offerMail(visit, room) }];
    noteMail(visit, { awaits_prompt: false });
    return [];
  },
  cue: `${TAG} You have mail. If it is not shown, run: ${FRONT_DOOR} inbox`,
};
