/** The front door's mail: whole in a hook's answer, so that reading it takes no tool call. */

import { FRONT_DOOR } from "../agents/home.ts";
import { LONGEST_NEWS_BYTES, type News, URGENCY, type Visit } from "../agents/part.ts";
import { isInTurn } from "../agents/turn.ts";
import { invocation } from "../base/launch.ts";
import { currentNameOf, mailboxesOf, mailNotesOf, noteMail } from "../chute/agents/sessions.ts";
import { startFolderOf } from "../chute/hook/admission.ts";
import type { MailStyle } from "../chute/hook/part.ts";
import { listInbox, redeliveryPath } from "../chute/mail/inbox.ts";
import { readMessage } from "../chute/mail/message.ts";
import { plainOutlet, takeBatch } from "../chute/mail/receive.ts";
import { isQuiet } from "../chute/mail/state.ts";
import { choiceFromEnv, ensureHomePool, findProjectPool } from "../chute/pool/discovery.ts";
import { letterOf, wordsOf } from "./letters.ts";

const TAG = `[${FRONT_DOOR}]`;
/** More than this could not fit one answer, so no more are opened. */
const MOST_OPENED = 100;

/** What the agent has yet to hear of. The `text` is empty for a malformed file, and for what was shown at the start. */
function openWaiting({ agent, event, env }: Visit) {
  const { told = [], previewed = [] } = (event.moment !== "start" && mailNotesOf(agent)) || {};
  const unread = mailboxesOf(agent)
    .flatMap((actor) => listInbox(actor.pool, actor.id).unread.map((entry) => ({ ...entry, actor })))
    .filter(({ filename }) => !told.includes(filename));
  const program = unread.length > 0 ? invocation(env) : "";
  const waiting = unread.slice(0, MOST_OPENED).map((entry) => {
    const { pool, id } = entry.actor;
    const message = previewed.includes(entry.filename) ? undefined : readMessage(entry.path, entry, id)?.value;
    const words = message ? wordsOf(message).slice(0, LONGEST_NEWS_BYTES) : "";
    const letter = message ? `${TAG} ${letterOf({ ...entry, pool, message }, program, words)}` : "";
    const [isAnnounced, isAsk] = [Buffer.byteLength(letter) > LONGEST_NEWS_BYTES, message?.replyRequired];
    const text = isAnnounced
      ? `${TAG} ${currentNameOf(pool, entry.from)} sent a long ${isAsk ? "ask" : "message"}. Read it with: ${program} inbox`
      : letter;
    // Word that a task is under way is no reason to hold a turn.
    return { ...entry, text, isAsk, isAnnounced, holdsTurn: !message || !isQuiet(message) };
  });
  return { waiting, isCut: unread.length > waiting.length };
}
type Waiting = ReturnType<typeof openWaiting>["waiting"];

const namesOf = (waiting: Waiting) => waiting.map(({ filename }) => filename);

/** Takes the files of `chosen` out of other readers' reach until the hook ends. */
function takeAll(visit: Visit, chosen: Waiting) {
  return [...new Set(chosen.map(({ actor }) => actor))].map((actor) => {
    const held = takeBatch(actor, plainOutlet(), { filenames: namesOf(chosen.filter((one) => one.actor === actor)) });
    visit.atEnd(held.release);
    for (const { path, reason } of held.batch.quarantined) visit.log(`Set aside "${path}": ${reason}`);
    if (held.batch.ledgerProblem) visit.log(held.batch.ledgerProblem.message);
    return held;
  });
}

async function mailNews(visit: Visit): Promise<News[]> {
  if (!openWaiting(visit).waiting.some(({ holdsTurn }) => holdsTurn || visit.takesContext)) {
    if (visit.takesContext) noteMail(visit, { awaits_prompt: false });
    return [];
  }
  visit.lock();
  const { waiting, isCut } = openWaiting(visit);
  const isStart = visit.event.moment === "start";
  // A session may be closed before its first turn, so what it is shown at its start stays unread until then.
  const isPreview = isStart && !isInTurn(visit.agent);
  let chosen: Waiting = [];
  let held: ReturnType<typeof takeAll> | undefined;
  const whole = () => chosen.filter(({ isAnnounced }) => !isAnnounced);
  const destinationOf = (filename: string) => held?.flatMap(({ taken }) => taken.get(filename) ?? [])[0];

  function commit(): void {
    for (const batch of held ?? []) batch.commit();
    const earlier = isStart ? [] : (mailNotesOf(visit.agent)?.told ?? []);
    const told = [...earlier, ...namesOf(chosen.filter(({ isAnnounced }) => isAnnounced))].slice(-1000);
    noteMail(visit, { told, previewed: isPreview ? namesOf(whole()) : [], awaits_prompt: isPreview });
  }

  const news: News[] = waiting.map(({ actor, filename, text, isAsk, isAnnounced }) => ({
    urgency: isAsk ? URGENCY.ask : URGENCY.mail,
    text,
    isCut,
    take(fitting) {
      chosen = waiting.filter((_, at) => fitting.some((item) => item === news[at]));
      held ??= takeAll(visit, isPreview ? [] : whole());
      return isAnnounced || isPreview || text === "" || destinationOf(filename) !== undefined;
    },
    commit,
    wayBack() {
      const path = destinationOf(filename);
      return path ? [path, redeliveryPath(actor.pool, actor.id, filename)] : undefined;
    },
  }));
  return news;
}

/** Every repository has a pool, and an inbox is called after its agent. */
export const INLINE: MailStyle = {
  poolFor: (agent, env) => findProjectPool(choiceFromEnv(env), startFolderOf(agent, env)) ?? ensureHomePool(agent),
  followsName: true,
  news: mailNews,
  isWhole: true,
  cue: `${TAG} You have new mail.`,
  program: FRONT_DOOR,
  readWord: "inbox",
  replyWords: (id) => `reply ${id} 'TEXT'`,
};
