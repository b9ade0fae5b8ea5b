/** Giving up a lock or a place in its queue, and breaking another's. */
import { Failure } from "../base/errors.ts";
import type { Actor } from "../watch-hooks/actor.ts";
import { few } from "../watch-hooks/wording.ts";
import { partyOf } from "./list.ts";
import { changeQueue, type Draft, giveUp, grantAll, note, remove, tell } from "./queue.ts";
import { lockNamed } from "./taking.ts";
import { isCommand, isHolder, type Ticket, ticketsFor } from "./tickets.ts";
import { lockLine, titleOf } from "./wording.ts";

function namesOf({ settings }: Actor, tickets: Ticket[]): string {
  return few([...new Set(tickets.map((ticket) => partyOf(settings, ticket).name))]);
}

function release(draft: Draft, mine: Ticket[], title: string): string {
  giveUp(draft, ...mine);
  return mine.some(isHolder) ? `Released ${title}.` : `You have left the queue for ${title}.`;
}

function breakOpen(draft: Draft, actor: Actor, holders: Ticket[], title: string): string {
  remove(draft, ...holders);
  for (const ticket of holders) {
    note(draft, ticket, `broke ${title}, which ${namesOf(actor, [ticket])} held`, actor.owner);
    tell(
      draft,
      ticket.owner,
      `${actor.owner.name} broke ${title}, so you no longer hold it. Stop using what it guards.`,
      true,
    );
  }
  const running = holders.some(isCommand) ? " The command that held it is still running." : "";
  return `Broke ${title}, which ${namesOf(actor, holders)} held.${running}`;
}

/**
 * Ends what `actor` has of the lock. A person who has nothing of it breaks it: the one in charge an agent's lease
 * as a matter of course, and anything else only if `isForced`.
 */
export function unlock(actor: Actor, typed: string, isGlobal: boolean, isForced: boolean): string {
  const named = lockNamed(actor, typed, isGlobal);
  if (isForced && actor.self)
    throw new Failure(`Cannot break ${titleOf(named)}: only a person can; ask its holder, or your user`);
  return changeQueue(actor.settings, (draft) => {
    const isMine = (ticket: Ticket) => ticket.owner.id === actor.owner.id && !isCommand(ticket);
    const global = { ...named, team: undefined };
    const has = (lock: typeof named) => ticketsFor(draft.tickets, lock).some(isMine);
    const lock = !has(named) && has(global) ? global : named;
    const [title, tickets] = [titleOf(lock), ticketsFor(draft.tickets, lock)];
    const [mine, holders] = [tickets.filter(isMine), tickets.filter(isHolder)];
    const isLeasedToAgents = holders.every((held) => held.owner.session && !isCommand(held));

    if (holders.length === 0) {
      const hint =
        ticketsFor(draft.tickets, global).length > 0 ? "; for the global lock of that name add --global" : "";
      throw new Failure(`Cannot unlock ${title}: nobody holds it${hint}`);
    }
    if (mine.length === 0 && !isForced && !(actor.isInCharge && isLeasedToAgents)) {
      const holder = `${holders.every(isCommand) ? "a running command of " : ""}${namesOf(actor, holders)}`;
      const hint = actor.self ? "" : `; to break it: ${lockLine(actor.program, "unlock", lock)} --force`;
      throw new Failure(`Cannot unlock ${title}: it is held by ${holder}${hint}`);
    }
    const isOwn = mine.length > 0 && (!isForced || holders.every(isMine));
    const report = isOwn ? release(draft, mine, title) : breakOpen(draft, actor, holders, title);
    grantAll(draft);
    const next = ticketsFor(draft.tickets, lock).filter((ticket) => isHolder(ticket) && !holders.includes(ticket));
    return next.length > 0 ? `${report} It goes to ${namesOf(actor, next)}.` : report;
  });
}
