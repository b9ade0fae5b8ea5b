/** What locks need of an agent's hooks and waiter: renewing its leases, and telling it when one is gained or lost. */

import { type News, type Offer, speakerFor, URGENCY, type Visit, type Wake } from "../agents/part.ts";
import { type Agent, HOOK_LOCK_WAIT_MS } from "../agents/record.ts";
import { oneLine } from "../base/display.ts";
import { invocation } from "../base/executables.ts";
import { isPresent, readText } from "../base/files.ts";
import { MINUTE } from "../base/time.ts";
import { PART_NAME, readSettings, type Settings } from "../watch-hooks/settings.ts";
import { ticketsPath } from "./paths.ts";
import { advanceQueue, changeQueue } from "./queue.ts";
import { isHolder, type Owner, type Queue, type Ticket, ticketsFor } from "./tickets.ts";
import { lockLine, titleOf } from "./wording.ts";

function settingsOf(env: NodeJS.ProcessEnv): Settings {
  return { ...readSettings(env), lockWaitMs: HOOK_LOCK_WAIT_MS };
}

/** Whether `agent` has a ticket or a notice. Most have none, and need not pay for the schema. */
export function isInvolved({ id }: Agent, env: NodeJS.ProcessEnv): boolean {
  const path = ticketsPath(readSettings(env));
  return isPresent(path) && (readText(path)?.includes(JSON.stringify(id)) ?? false);
}

function shareOf({ tickets, notices }: Queue, agent: Agent): Queue {
  const isIts = ({ owner }: { owner: Owner }) => owner.id === agent.id;
  return { tickets: tickets.filter((ticket) => isIts(ticket) && !ticket.processes), notices: notices.filter(isIts) };
}

/** A busy agent's lease is written only now and then. */
function isRenewed({ state, lease_ms = 0, renewed_at }: Ticket, { event, isAside }: Visit): boolean {
  if (state === "told") return event.tool !== undefined && !isAside;
  return state === "held" && Date.now() - renewed_at > Math.min(lease_ms / 10, MINUTE);
}

/** What the agent should hear, each with the id of its notice or ticket. */
function newsOf({ agent, event, env }: Visit, queue: Queue): { id: string; text: string }[] {
  const { tickets, notices } = shareOf(queue, agent);
  const aboutOwn = tickets.filter(isHolder).flatMap((ticket) => {
    const title = titleOf(ticket);
    const text =
      (ticket.state === "offered" &&
        `It is your turn: ${title} is yours now. Use it at once, or it goes to the next.`) ||
      (!ticket.knows_of_queue && isWanted(ticket, queue) && `Another is waiting for ${title}, which you hold.`) ||
      // A new context does not know, and its activity would keep the lock for ever.
      (event.moment === "start" && `You still hold ${title}.`);
    if (!text) return [];
    return {
      id: ticket.id,
      text: `${text} When done: ${lockLine(invocation(speakerFor(agent, PART_NAME), env), "unlock", ticket)}`,
    };
  });
  return [...notices, ...aboutOwn];
}

function isWanted(held: Ticket, { tickets }: Queue): boolean {
  return ticketsFor(tickets, held).some((other) => !isHolder(other) && other.owner.id !== held.owner.id);
}

function offerNews({ agent, env }: Visit, items: ReturnType<typeof newsOf>, room: number): Offer | undefined {
  const speaker = speakerFor(agent, PART_NAME);
  let left = room;
  const shown = items
    .map(({ id, text }) => ({ id, line: `[${speaker}] ${oneLine(text, 600)}` }))
    .filter(({ line }) => {
      left -= Buffer.byteLength(line) + 1;
      return left >= 0;
    });
  const isShown = (item: { id: string }) => shown.some(({ id }) => id === item.id);
  const commit = () =>
    changeQueue(settingsOf(env), (draft) => {
      draft.notices = draft.notices.filter((notice) => !isShown(notice));
      for (const ticket of draft.tickets.filter(isShown)) {
        ticket.knows_of_queue ||= isWanted(ticket, draft);
        if (ticket.state === "offered") Object.assign(ticket, { state: "told", renewed_at: Date.now() });
      }
    });
  return shown.length > 0 ? { context: shown.map(({ line }) => line).join("\n"), commit } : undefined;
}

export function attendLocks(visit: Visit): News[] {
  const { agent, env } = visit;
  if (!isInvolved(agent, env)) return [];
  const settings = settingsOf(env);
  // At an end this also frees the agent's places in queues.
  let queue = visit.event.moment === "end" ? changeQueue(settings, (draft) => draft) : advanceQueue(settings);
  const due = (latest: Queue) => shareOf(latest, agent).tickets.filter((ticket) => isRenewed(ticket, visit));
  if (due(queue).length > 0) {
    queue = changeQueue(settings, (draft) => {
      for (const ticket of due(draft)) Object.assign(ticket, { state: "held", renewed_at: Date.now() });
      return draft;
    });
  }
  if (!visit.takesContext || newsOf(visit, queue).length === 0) return [];
  function offer(room: number): Offer | undefined {
    // Parallel calls each have a hook, and only one should speak.
    visit.lock();
    return offerNews(visit, newsOf(visit, advanceQueue(settings)), room);
  }
  return [{ urgency: URGENCY.lostWork, offer }];
}

/** Moves the queue on if `agent` has a stake in it. A sandboxed command cannot see that a holder has died; a waiter can. */
export function lookAtLocks(agent: Agent, env: NodeJS.ProcessEnv): Queue {
  return isInvolved(agent, env) ? shareOf(advanceQueue(settingsOf(env)), agent) : { tickets: [], notices: [] };
}

export function lockWakes(agent: Agent, env: NodeJS.ProcessEnv): Wake[] {
  const { tickets, notices } = lookAtLocks(agent, env);
  const wake = (news: string, id: string) => ({
    cue: `[${speakerFor(agent, PART_NAME)}] ${news} More follows as context.`,
    reasons: [id],
    isUrgent: true,
  });
  // A cue may be typed into a terminal, so only a plain name goes into it.
  const named = ({ name }: Ticket) =>
    /^[\w.:-]{1,40}$/.test(name) ? `The lock ${name}` : "The lock that you asked for";
  return [
    ...tickets
      .filter(({ state }) => state === "offered")
      .map((ticket) => wake(`${named(ticket)} is yours now.`, ticket.id)),
    ...notices.filter(({ wakes }) => wakes).map(({ id }) => wake("A person has broken your lock or claim.", id)),
  ];
}
