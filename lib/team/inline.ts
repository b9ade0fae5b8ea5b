/** The front door's mail: whole in a hook's answer, so that reading it takes no tool call. */

import { FRONT_DOOR } from "../agents/home.ts";
import { LONGEST_NEWS_BYTES, type News, URGENCY, type Visit } from "../agents/part.ts";
import { isInTurn } from "../agents/turn.ts";
import { counted } from "../base/display.ts";
import { invocation } from "../base/launch.ts";
import { type Actor, currentNameOf, mailboxesOf, mailNotesOf, noteMail } from "../chute/agents/sessions.ts";
import { startFolderOf } from "../chute/hook/admission.ts";
import type { Duties, MailStyle } from "../chute/hook/part.ts";
import { listInbox, redeliveryPath } from "../chute/mail/inbox.ts";
import { readMessage } from "../chute/mail/message.ts";
import { type Delivery, takeBatch } from "../chute/mail/receive.ts";
import { isQuiet, pressingAmong, readMailState } from "../chute/mail/state.ts";
import { choiceFromEnv, ensureHomePool, findProjectPool } from "../chute/pool/discovery.ts";
import { letterOf, replyLine } from "./letters.ts";

const TAG = `[${FRONT_DOOR}]`;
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
  const program = unread.length > 0 ? invocation(env) : "";
  const waiting = unread.slice(0, MOST_OPENED).map(({ actor, entry }): Waiting => {
    const { filename, isRedelivered } = entry;
    const message = previewed.includes(filename) ? undefined : readMessage(entry.path, entry, actor.id)?.value;
    const isLong = message !== undefined && message.text.length > LONGEST_NEWS_BYTES * 2;
    const letter =
      message && !isLong ? `${TAG} ${letterOf({ pool: actor.pool, message, isRedelivered }, program)}` : "";
    const isAnnounced = isLong || Buffer.byteLength(letter) > LONGEST_NEWS_BYTES;
    const isAsk = message?.replyRequired ?? false;
    const notice = () =>
      `${TAG} ${currentNameOf(actor.pool, entry.from)} sent a long ${isAsk ? "ask" : "message"}. Read it with: ${program} inbox`;
    const isPressing = !message || !isQuiet(message);
    return { actor, filename, text: isAnnounced ? notice() : letter, isAsk, isAnnounced, isPressing };
  });
  return { waiting, unopened: unread.length - waiting.length };
}

/** Takes the files of `chosen` out of other readers' reach, and gives the names of those that it got, with where each is bound. */
function takeAll(visit: Visit, chosen: Waiting[]) {
  const taken = new Map<string, string>();
  const outlet = {
    prepare:
      ({ message, archivePath }: Delivery) =>
      () =>
        void taken.set(message.filename, archivePath),
  };
  const batches = [...new Set(chosen.map(({ actor }) => actor))].map((actor) => {
    const filenames = new Set(chosen.flatMap((one) => (one.actor === actor ? one.filename : [])));
    return takeBatch(actor.pool, actor.id, outlet, { filenames });
  });
  for (const { batch, release } of batches) {
    visit.atEnd(release);
    for (const { path, reason } of batch.quarantined) visit.log(`Set aside "${path}": ${reason}`);
    if (batch.ledgerProblem) visit.log(batch.ledgerProblem.message);
  }
  return { taken, batches };
}

async function mailNews(_: Actor, visit: Visit): Promise<News[]> {
  // Word that a task is under way is no reason to hold a turn.
  if (!openWaiting(visit).waiting.some(({ isPressing }) => isPressing || visit.takesContext)) {
    if (visit.takesContext) noteMail(visit, { awaits_prompt: false });
    return [];
  }
  visit.lock();
  const { agent, event } = visit;
  const { waiting, unopened } = openWaiting(visit);
  // A session may be closed before its first turn, so what it is shown at its start stays unread until then.
  const isPreview = event.moment === "start" && !isInTurn(agent);
  let chosen: Waiting[] = [];
  let held: ReturnType<typeof takeAll> | undefined;
  const namesOf = (isAnnounced: boolean) =>
    chosen.flatMap((one) => (one.isAnnounced === isAnnounced ? one.filename : []));

  function commit(): void {
    for (const batch of held?.batches ?? []) batch.commit();
    const earlier = event.moment === "start" ? [] : (mailNotesOf(visit.agent)?.told ?? []);
    const told = [...earlier, ...namesOf(true)].slice(-1000);
    noteMail(visit, { told, previewed: isPreview ? namesOf(false) : [], awaits_prompt: isPreview });
  }

  const news = waiting.map(
    (one): News => ({
      urgency: one.isAsk ? URGENCY.ask : URGENCY.mail,
      text: one.text,
      isCut: unopened > 0,
      take(fitting) {
        chosen = waiting.filter((_, at) => fitting.some((item) => item === news[at]));
        held ??= takeAll(visit, isPreview ? [] : chosen.filter(({ isAnnounced }) => !isAnnounced));
        return one.isAnnounced || isPreview || one.text === "" || held.taken.has(one.filename);
      },
      commit,
      wayBack() {
        const path = held?.taken.get(one.filename);
        return path ? [path, redeliveryPath(one.actor.pool, one.actor.id, one.filename)] : undefined;
      },
    }),
  );
  return news;
}

/** What the agent has heard of, and must still do before its turn may end. */
function dutiesOf(_: Actor, { agent, env }: Visit): Duties {
  const told = mailNotesOf(agent)?.told ?? [];
  const program = () => invocation(env);
  const lines = mailboxesOf(agent).flatMap(({ pool, id }) => {
    const { unread, owed } = readMailState(pool, id);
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
  return { lines };
}

/** Every repository has a pool, and an inbox is called after its agent. */
export const INLINE: MailStyle = {
  poolFor: (agent, env) => findProjectPool(choiceFromEnv(env), startFolderOf(agent, env)) ?? ensureHomePool(agent),
  followsName: true,
  news: mailNews,
  dutiesOf,
  cue: `${TAG} You have new mail.`,
  program: FRONT_DOOR,
  replyWords: (id) => `reply ${id} 'TEXT'`,
};
