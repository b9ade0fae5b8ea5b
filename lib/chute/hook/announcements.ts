/** What `chute hook` tells the model when it runs alone: senders and subjects, and how to read the rest. */

import { type App, type News, URGENCY, type Visit } from "../../agents/part.ts";
import { counted, fenced, few, oneLine } from "../../base/display.ts";
import { invocation } from "../../base/launch.ts";
import { registeredIds, wakeLogPath } from "../agents/registration.ts";
import { type Actor, mailNotesOf, noteMail, PART_NAME } from "../agents/sessions.ts";
import { type InboxEntry, listInbox } from "../mail/inbox.ts";
import { peekMessages } from "../mail/state.ts";
import { choiceFromEnv, findPool } from "../pool/discovery.ts";
import { startFolderOf } from "./admission.ts";
import { type MailStyle, mailPart, whyCannotCheck } from "./part.ts";

const MOST_NAMED = 8;

/** How to use chute, said once to an agent that has `peers`. */
function introduction(id: string, peers: string[], env: NodeJS.ProcessEnv): string {
  const typed = invocation(env, PART_NAME);
  return [
    `[chute] You are "${id}" and can exchange mail with other agents: ${few(peers, MOST_NAMED)}.`,
    "Read: chute check. Write: chute send --to ID --task 'SUBJECT' --body 'TEXT', with --ask if you need an answer.",
    "Settle an ask before you finish: chute reply MESSAGE --body 'TEXT', or chute defer MESSAGE --reason 'WHY'.",
    "For long text, or text with an apostrophe, leave out --body and give a here-document: <<'END'.",
    "You are told of new mail, so do not poll. See who is here: chute status.",
    ...(typed === "chute" ? [] : [`"chute" is not on PATH; type this for it: ${typed}`]),
  ].join("\n");
}

/** The senders and subjects of `fresh` mail, never a body. `canCheck` is false if the agent may be unable to write the pool. */
function announcement(id: string, fresh: InboxEntry[], canCheck: boolean): string {
  const lines = peekMessages(id, fresh.slice(0, MOST_NAMED)).messages.map(
    ({ from, task, replyRequired }) =>
      `${from}${replyRequired ? " asks" : ""}: ${oneLine(task, 120) || "(no subject)"}`,
  );
  const otherwise = canCheck ? "" : ' If that is refused, "chute pending --show-body" shows it.';
  const headline = `[chute] ${counted(fresh.length, "new message")}: run "chute check".${otherwise}`;
  return lines.length > 0 ? `${headline}\n${fenced("senders and subjects", lines.join("\n"))}` : headline;
}

/** What the model has yet to hear at this event, and the notes once it has. */
function findNews({ pool, id }: Actor, { agent, event }: Visit) {
  const { is_briefed = false, told = [], awaits_prompt = false } = mailNotesOf(agent) ?? {};
  const isStart = event.moment === "start";
  // A compacted session has lost the introduction, but knows of its mail.
  const isNewContext = isStart && event.cause !== "compact";
  const isBriefed = is_briefed && (!isStart || event.cause === "resume");
  const { unread } = listInbox(pool, id);
  const known = new Set(isNewContext ? [] : told);
  const fresh = unread.filter(({ filename }) => !known.has(filename));
  const peers = isBriefed ? [] : registeredIds(pool).filter((peer) => peer !== id);
  const after = {
    is_briefed: isBriefed || peers.length > 0,
    told: fresh.length > 0 ? unread.map(({ filename }) => filename) : told,
    // After a person's `/compact`, as after any other start, no turn is under way to take this to the model.
    awaits_prompt: isNewContext || (isStart && agent.phase === "idle" && (awaits_prompt || fresh.length > 0)),
  };
  return { fresh, peers, after };
}

async function announce(visit: Visit, actor: Actor): Promise<News[]> {
  const first = findNews(actor, visit);
  if (first.fresh.length + first.peers.length === 0) {
    noteMail(visit, first.after);
    return [];
  }
  visit.lock();
  const { fresh, peers, after } = findNews(actor, visit);
  const lines = [
    peers.length > 0 && introduction(actor.id, peers, visit.env),
    fresh.length > 0 && announcement(actor.id, fresh, !(await whyCannotCheck(actor, visit))),
  ];
  return [{ urgency: URGENCY.mail, text: lines.filter(Boolean).join("\n"), commit: () => noteMail(visit, after) }];
}

/** As agentchute does it: a project's own pool, the seed's ids, and mail that is read with `check`. */
const ANNOUNCED: MailStyle = {
  poolFor: (agent, env) => findPool(choiceFromEnv(env), startFolderOf(agent, env)),
  followsName: false,
  news: announce,
  isWhole: false,
  cue: '[chute] You have new mail: run "chute check".',
  program: PART_NAME,
  readWord: "check",
  replyWords: (id) => `reply ${id} --body 'TEXT'`,
};

export const CHUTE: App = {
  parts: [mailPart(ANNOUNCED)],
  logPath(env, cwd) {
    const pool = findPool(choiceFromEnv(env), cwd);
    return pool && wakeLogPath(pool);
  },
};
