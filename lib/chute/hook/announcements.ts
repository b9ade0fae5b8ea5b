/** What `chute hook` tells the model when it runs alone: senders and subjects, and how to read the rest. */

import type { Offer, Visit } from "../../agents/part.ts";
import { counted, fenced, oneLine } from "../../base/display.ts";
import { invocation } from "../../base/executables.ts";
import { registeredIds } from "../agents/registration.ts";
import { type Actor, MAX_REFUSALS, mailNotesOf, noteMail } from "../agents/sessions.ts";
import type { InboxEntry } from "../mail/inbox.ts";
import { listInbox } from "../mail/inbox.ts";
import { peekMessages, readStanding } from "../mail/standing.ts";
import { pressingAmong } from "../mail/urgency.ts";
import { whyCannotCheck } from "./write-access.ts";

const PEERS_NAMED = 8;
const MESSAGES_NAMED = 8;

/** How to use chute, said once to an agent that has `peers`. */
function introduction(id: string, peers: string[], env: NodeJS.ProcessEnv): string {
  const others = peers.length > PEERS_NAMED ? ` and ${peers.length - PEERS_NAMED} more` : "";
  const typed = invocation("chute", env);
  return [
    `[chute] You are "${id}" and can exchange mail with other agents: ${peers.slice(0, PEERS_NAMED).join(", ")}${others}.`,
    "Read: chute check. Write: chute send --to ID --task 'SUBJECT' --body 'TEXT', with --ask if you need an answer.",
    "Settle an ask before you finish: chute reply MESSAGE --body 'TEXT', or chute defer MESSAGE --reason 'WHY'.",
    "For long text, or text with an apostrophe, leave out --body and give a here-document: <<'END'.",
    "You are told of new mail, so do not poll. See who is here: chute status.",
    ...(typed === "chute" ? [] : [`"chute" is not on PATH; type this for it: ${typed}`]),
  ].join("\n");
}

/** The senders and subjects of `fresh` mail, never a body. `canCheck` is false if the agent may be unable to write the pool. */
function announcement(id: string, fresh: InboxEntry[], canCheck: boolean): string {
  const lines = peekMessages(id, fresh.slice(0, MESSAGES_NAMED)).messages.map(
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

export async function offerAnnouncement(actor: Actor, visit: Visit): Promise<Offer> {
  const glance = findNews(actor, visit);
  // The hooks of parallel tool calls run at once, and only one of them may tell it.
  const hasNews = glance.fresh.length + glance.peers.length > 0;
  if (hasNews) visit.lock();
  const { fresh, peers, after } = hasNews ? findNews(actor, visit) : glance;
  const lines = [
    peers.length > 0 && introduction(actor.id, peers, visit.env),
    fresh.length > 0 && announcement(actor.id, fresh, !(await whyCannotCheck(actor, visit))),
  ];
  return { context: lines.filter(Boolean).join("\n"), commit: () => noteMail(visit, after) };
}

/** Refuses the turn's end while there is something that the agent can and must do first. */
export async function offerGate(actor: Actor, visit: Visit): Promise<Offer | undefined> {
  const whole = readStanding(actor.pool, actor.id);
  const standing = { ...whole, unread: pressingAmong(actor, whole.unread) };
  const { unread, misnamed, owed, ledgerProblem } = standing;
  if (unread.length + misnamed.length + owed.length === 0 && !ledgerProblem) return undefined;

  const problem = await whyCannotCheck(actor, visit);
  const refusals = mailNotesOf(visit.agent)?.refusals ?? 0;
  if (problem || refusals >= MAX_REFUSALS) {
    return { notice: `chute: ${actor.id} stops with mail unread or unanswered${problem ? `. ${problem}` : ""}` };
  }
  const { blockers } = await import("../exchange/gate.ts");
  // `check` takes no ask that it cannot record, so the replies owed come first.
  const reasons = blockers(ledgerProblem ? { ...standing, unread: [], misnamed: [] } : standing);
  return {
    refusal: ["[chute] Before you finish:", ...reasons].join("\n- "),
    commit: () => noteMail(visit, { refusals: refusals + 1, told: unread.map(({ filename }) => filename) }),
  };
}
