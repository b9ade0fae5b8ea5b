/** What locks need of an agent's hooks and waiter: renewing its leases, and telling it when its turn has come. */

import { type Lookout, type News, type Part, tag, URGENCY, type Visit } from "../agents/part.ts";
import { type Agent, HOOK_LOCK_WAIT_MS, isLeaving } from "../agents/record.ts";
import { oneLine } from "../base/display.ts";
import { makeDirectory, readText } from "../base/files.ts";
import { MINUTE } from "../base/time.ts";
import { advanceQueue, changeQueue, clash, giveUp } from "./queue.ts";
import {
  isHolder,
  type Queue,
  queueFolder,
  readQueue,
  type Ticket,
  ticketsPath,
  titleOfTicket,
  unlockLine,
} from "./tickets.ts";

/** Whether `agent` holds or waits for this lock with no command running. */
function isLeaseOf({ id }: Agent, { owner, processes, globs }: Ticket): boolean {
  return owner.id === id && !processes && !globs;
}

function leasesOf({ tickets }: Queue, agent: Agent): Ticket[] {
  return tickets.filter((ticket) => isLeaseOf(agent, ticket));
}

/** Whether `agent` has a ticket for a lock. Most have none, and need not pay for the schema. */
function isInvolved({ id }: Agent): boolean {
  if (!readText(ticketsPath())?.includes(JSON.stringify(id))) return false;
  return readQueue().tickets.some(({ owner, globs, processes }) => owner.id === id && (!globs || processes));
}

/** A busy agent's lease is written only now and then. */
function isRenewed({ state, lease_ms = 0, renewed_at }: Ticket, { event, isSubagent }: Visit): boolean {
  if (state === "told") return event.tool !== undefined && !isSubagent;
  return state === "held" && Date.now() - renewed_at > Math.min(lease_ms / 10, MINUTE);
}

function isWanted(held: Ticket, { tickets }: Queue): boolean {
  return tickets.some((other) => clash(other, held) && !isHolder(other) && other.owner.id !== held.owner.id);
}

function noteTold(id: string): void {
  changeQueue((draft) => {
    for (const ticket of draft.tickets.filter((other) => other.id === id)) {
      ticket.knows_of_queue ||= isWanted(ticket, draft);
      if (ticket.state === "offered") Object.assign(ticket, { state: "told", renewed_at: Date.now() });
    }
  }, HOOK_LOCK_WAIT_MS);
}

function newsOf({ agent, event }: Visit, queue: Queue): News[] {
  return leasesOf(queue, agent)
    .filter(isHolder)
    .flatMap((ticket) => {
      const title = titleOfTicket(ticket);
      const news =
        (ticket.state === "offered" &&
          `It is your turn: ${title} is yours now. Use it at once, or it goes to the next.`) ||
        (!ticket.knows_of_queue && isWanted(ticket, queue) && `Another is waiting for ${title}, which you hold.`) ||
        // A new context does not know, and its activity would keep the lock for ever.
        (event.moment === "start" && `You still hold ${title}.`);
      const text = `${tag()} ${oneLine(`${news} When done: ${unlockLine(ticket)}`, 600)}`;
      return news ? { urgency: URGENCY.lostWork, text, commit: () => noteTold(ticket.id) } : [];
    });
}

async function attend(visit: Visit): Promise<News[]> {
  const { agent, event } = visit;
  if (!isInvolved(agent)) return [];
  if (event.moment === "end") {
    // Its record will say so only after this event.
    if (isLeaving(event))
      changeQueue((draft) => giveUp(draft, (ticket) => isLeaseOf(agent, ticket)), HOOK_LOCK_WAIT_MS);
    return [];
  }
  let queue = advanceQueue(HOOK_LOCK_WAIT_MS);
  const due = (latest: Queue) => leasesOf(latest, agent).filter((ticket) => isRenewed(ticket, visit));
  if (due(queue).length > 0) {
    queue = changeQueue((draft) => {
      for (const ticket of due(draft)) Object.assign(ticket, { state: "held", renewed_at: Date.now() });
      return draft;
    }, HOOK_LOCK_WAIT_MS);
  }
  if (!visit.takesContext || newsOf(visit, queue).length === 0) return [];
  visit.lock();
  return newsOf(visit, advanceQueue(HOOK_LOCK_WAIT_MS));
}

function lookout(agent: Agent): Lookout {
  // A sandboxed command cannot see that a holder has died; a waiter can.
  const look = () => (isInvolved(agent) ? leasesOf(advanceQueue(HOOK_LOCK_WAIT_MS), agent) : []);
  // A cue may be typed into a terminal, so only a plain name goes into it.
  const named = ({ name }: Ticket) =>
    /^[\w.:-]{1,40}$/.test(name) ? `The lock ${name}` : "The lock that you asked for";
  return {
    paths: [queueFolder()],
    keepAlive() {
      // A folder that is missing cannot be watched, only polled.
      makeDirectory(queueFolder());
      look();
    },
    wakes: () =>
      look()
        .filter(({ state }) => state === "offered")
        .map((ticket) => ({
          cue: `${tag()} ${named(ticket)} is yours now. More follows as context.`,
          reasons: [ticket.id],
          isUrgent: true,
        })),
    onDeath: look,
  };
}

export const LOCKS_PART: Part = {
  name: "locks",
  attend,
  lookout,
  // Every call of a holder counts as activity, and takes up a lock that it was offered.
  signs: (agent) => ({ paths: [queueFolder()], isUrgent: isInvolved(agent) }),
};
