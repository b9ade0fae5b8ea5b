/** Where a ticket stands among `all` the others, in words. */

import { ringsAmong } from "../agents/waits.ts";
import { fenced, oneLine } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { type Actor, askLine } from "../watch-hooks/actor.ts";
import { few } from "../watch-hooks/wording.ts";
import { partyOf } from "./list.ts";
import { isCommand, isHolder, type Ticket, ticketsFor } from "./tickets.ts";
import { describeParty, lockLine, titleOf } from "./wording.ts";

export function holdersOf(lock: Ticket, all: Ticket[]): Ticket[] {
  return ticketsFor(all, lock).filter(isHolder);
}

/** Whom `ticket` waits for. A command ends by itself unless something in it waits, whatever its owner is doing meanwhile. */
export function awaitedBy(ticket: Ticket, all: Ticket[]): string[] {
  return holdersOf(ticket, all).map((held) => (isCommand(held) ? held.id : held.owner.id));
}

export function standing({ settings }: Actor, mine: Ticket, all: Ticket[]): string {
  const names = [...new Set(holdersOf(mine, all).map((held) => partyOf(settings, held).name))];
  const queue = ticketsFor(all, mine).filter((ticket) => !isHolder(ticket));
  const place = queue.findIndex(({ id }) => id === mine.id) + 1;
  const held = `${few(names)} ${names.length > 1 ? "hold" : "holds"} it`;
  if (place > 0) return `${held}; you are number ${place} in the queue`;
  return queue.length > 0 ? `${held}, with ${queue.length} in the queue` : held;
}

/** The deadlock that `mine` is in with agents that were refused a lock. They run no command, so no wait speaks for them. */
export function describeRing(actor: Actor, mine: Ticket, all: Ticket[]): string | undefined {
  const resting = all.filter((ticket) => !isHolder(ticket) && !ticket.processes && ticket.owner.id !== mine.owner.id);
  const links = [...resting, mine].map((ticket) => ({
    ticket,
    who: ticket.owner.id,
    on: awaitedBy(ticket, all),
    needs_one: true,
  }));
  const ring = ringsAmong(links)
    .find(([first]) => first?.ticket === mine)
    ?.map(({ ticket }) => ticket);
  const last = ring?.at(-1);
  if (!ring || !last) return undefined;
  const names = [...ring, mine].map((ticket) => oneLine(partyOf(actor.settings, ticket).name, 128)).join(" waits for ");
  return `a deadlock: ${names}. Give up ${titleOf(last)} first: ${lockLine(actor.program, "unlock", last)}`;
}

export function refusal(actor: Actor, mine: Ticket, all: Ticket[]): Failure {
  const holders = holdersOf(mine, all).map((held) => ({ ...held.owner, ...partyOf(actor.settings, held) }));
  const details = holders.slice(0, 5).map(describeParty).join("\n");
  const [ask, ring] = [holders[0] && askLine(actor, holders[0]), describeRing(actor, mine, all)];
  const unlock = lockLine(actor.program, "unlock", mine);
  const forAgent = [
    fenced("its holders", details),
    ring ? `This is ${ring}` : "Do not poll: do other work or end your turn, and you will be told when it is yours.",
    `To leave the queue: ${unlock}${ask ? `. To ask for it: ${ask}` : ""}`,
  ];
  const lines = actor.self ? forAgent : [details, `Add --wait to queue for it, or break it with: ${unlock} --force`];
  return new Failure([`Cannot take ${titleOf(mine)}: ${standing(actor, mine, all)}`, ...lines].join("\n"));
}
