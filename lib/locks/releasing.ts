/** `unlock` and `release`: giving up a lock or a claim, and how a person breaks another's. */

import type { Caller } from "../agents/client.ts";
import { personsName } from "../agents/names.ts";
import { few } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { overlap } from "../base/glob.ts";
import {
  changeQueue,
  clash,
  dropGlobs,
  giveUp,
  grantAll,
  isOwnerThere,
  nameOfOwner,
  noteTicket,
  type QueueDraft,
  removeTickets,
  tellOwner,
} from "./queue.ts";
import { claimOn, holdersOf, lockNamed, namesOf, ownerOf } from "./taking.ts";
import { isCommand, isHolder, type Ticket, titleOfTicket, unlockLine, type Wanted } from "./tickets.ts";

/** A test of whether `caller` may break tickets. The person at this machine may break agents' leases; the rest takes force. */
function breakingBy({ agent, name }: Caller, isForced: boolean): (held: Ticket[]) => boolean {
  if (isForced && agent) throw new Failure("Cannot use --force: only a person can; ask the holder, or your user");
  const isInCharge = !agent && name === personsName(process.env);
  return (held) => isForced || (isInCharge && held.every((ticket) => ticket.owner.is_agent && !isCommand(ticket)));
}

function breakOpen(draft: QueueDraft, caller: Caller, holders: Ticket[], title: string): string {
  removeTickets(draft, ...holders);
  const news = `${caller.name} broke ${title}, so you no longer hold it. Stop using what it guards.`;
  for (const ticket of holders) {
    noteTicket(draft, ticket, `broke ${title}, which ${nameOfOwner(ticket)} held`, ownerOf(caller));
    tellOwner(draft, ticket, news, true);
  }
  const running = holders.some(isCommand) ? " The command that held it is still running." : "";
  return `Broke ${title}, which ${namesOf(holders)} held.${running}`;
}

/** Ends what `caller` has of the lock. A person who has nothing of it breaks it. */
export function unlock(caller: Caller, typed: string, isGlobal: boolean, isForced: boolean): string {
  const named = lockNamed(caller, typed, isGlobal);
  const [global, mayBreak] = [{ ...named, team: undefined }, breakingBy(caller, isForced)];
  return changeQueue((draft) => {
    const isOwn = (lock: Wanted) => (ticket: Ticket) =>
      clash(ticket, lock) && ticket.owner.id === ownerOf(caller).id && !isCommand(ticket);
    const lock = [named, global].find((one) => draft.tickets.some(isOwn(one))) ?? named;
    const [title, holders, isMine] = [titleOfTicket(lock), holdersOf(lock, draft.tickets), isOwn(lock)];
    if (holders.length === 0) {
      const hint = holdersOf(global, draft.tickets).length > 0 ? "; for the global lock of that name add --global" : "";
      throw new Failure(`Cannot unlock ${title}: nobody holds it${hint}`);
    }
    const isRelease = draft.tickets.some(isMine) && (!isForced || holders.every(isMine));
    if (!isRelease && !mayBreak(holders)) {
      const holder = `${holders.every(isCommand) ? "a running command of " : ""}${namesOf(holders)}`;
      const hint = caller.agent ? "" : `; to break it: ${unlockLine(lock)} --force`;
      throw new Failure(`Cannot unlock ${title}: it is held by ${holder}${hint}`);
    }
    if (isRelease) giveUp(draft, isMine);
    const released = holders.some(isMine) ? `Released ${title}.` : `You have left the queue for ${title}.`;
    const report = isRelease ? released : breakOpen(draft, caller, holders, title);
    grantAll(draft);
    const next = holdersOf(lock, draft.tickets).filter((ticket) => !holders.includes(ticket));
    return next.length > 0 ? `${report} It goes to ${namesOf(next)}.` : report;
  });
}

/**
 * Ends the caller's claims on the `typed` globs, or all of them. For a glob that is not theirs, a person breaks the claims
 * that overlap it.
 *
 * @throws {Failure} If one of the globs leads to nothing that the caller may end. Nothing changes then.
 */
export function releaseClaims(caller: Caller, typed: string[], isForced: boolean): string {
  const mayBreak = breakingBy(caller, isForced);
  const owner = ownerOf(caller);
  const { globs, team } = claimOn(caller, typed);
  return changeQueue((draft) => {
    const own = draft.tickets.filter(
      (held) => held.globs && held.team === team && isHolder(held) && held.owner.id === owner.id,
    );
    const held = own.flatMap((ticket) => ticket.globs ?? []);
    const released = held.filter((glob) => globs.length === 0 || globs.includes(glob));
    const foreign = globs.filter((glob) => !held.includes(glob));
    const rivalsOn = (some: string[]) =>
      holdersOf({ name: "", team, globs: some }, draft.tickets).filter(
        (ticket) => !own.includes(ticket) && isOwnerThere(ticket),
      );
    for (const glob of foreign) {
      const inWay = rivalsOn([glob]);
      if (inWay.length > 0 && mayBreak(inWay)) continue;
      const hint = inWay.length > 0 && !caller.agent ? `; --force breaks the claim of ${namesOf(inWay)}` : "";
      throw new Failure(`Cannot release "${glob}": you hold ${held.join(", ") || "no claim"}${hint}`);
    }
    const lines = released.length > 0 ? [`Released ${few(released, 20)}.`] : [];
    if (own[0] && released.length > 0) noteTicket(draft, own[0], `released ${few(released, 20)}`, owner);
    for (const ticket of own) dropGlobs(draft, ticket, (glob) => released.includes(glob));
    for (const ticket of rivalsOn(foreign)) {
      const broken = ticket.globs?.filter((glob) => foreign.some((other) => overlap(glob, other))) ?? [];
      noteTicket(draft, ticket, `broke the claim of ${nameOfOwner(ticket)} on ${few(broken)}`, owner);
      const news = `${owner.name} broke your claim on ${few(broken)}. Others may now change those files.`;
      tellOwner(draft, ticket, news, true);
      lines.push(`Broke the claim of ${namesOf([ticket])} on ${few(broken, 20)}.`);
      dropGlobs(draft, ticket, (glob) => broken.includes(glob));
    }
    return lines.join("\n") || "You hold no claim.";
  });
}
