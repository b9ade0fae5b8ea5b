/** Reservations of paths, which hold across all worktrees of a repository: making, listing, ending and breaking them. */

import { relative, resolve } from "node:path";
import type { Caller } from "../agents/client.ts";
import { teamOf, whereIs } from "../agents/place.ts";
import { currentFolder, realPath } from "../base/checkout.ts";
import { fenced, few, oneLine } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { expandBraces, overlap } from "../base/glob.ts";
import { invocation, shellCommand } from "../base/launch.ts";
import { processTag } from "../base/processes.ts";
import { formatAge } from "../base/time.ts";
import { openLifeline } from "./lifeline.ts";
import {
  changeQueue,
  deadlineOf,
  dropGlobs,
  isOwnerThere,
  nameOfOwner,
  noteTicket,
  obstaclesTo,
  overlapsAny,
  removeTickets,
  tellOwner,
} from "./queue.ts";
import { enqueue, isInCharge, newTicket, ownerOf } from "./taking.ts";
import { isHolder, newId, type Owner, readQueue, type Ticket } from "./tickets.ts";
import { askLine, awaitTurn } from "./waiting.ts";

const MAX_GLOBS = 100;
const MAX_GLOB_LENGTH = 256;

/** `typed`, which is relative to `cwd`, as a glob from the top of the checkout. */
function fromTop(typed: string, cwd: string, root: string): string {
  const refuse = (reason: string): never => {
    throw new Failure(`Cannot use the glob "${oneLine(typed)}": ${reason}`);
  };
  if (typed.trim() === "") refuse("it is empty");
  if (typed.length > MAX_GLOB_LENGTH) refuse(`it is over the limit of ${MAX_GLOB_LENGTH} characters`);
  if (!expandBraces(typed)) refuse("its braces make more than 64 alternatives");
  const glob = relative(root, realPath(resolve(cwd, typed)));
  return /^\.\.(\/|$)/.test(glob) ? refuse(`it is outside ${root}`) : glob || "**";
}

interface ClaimRequest {
  globs: string[];
  lengthMs: number;
  why: string;
}

export interface Claim {
  glob: string;
  why: string;
  /** When it was first made, and when it ends. */
  at: number;
  until: number;
  owner: Owner;
  team: string | undefined;
}

function claimsOf(ticket: Ticket): Claim[] {
  const { globs = [], why, since: at, owner, team } = ticket;
  return globs.map((glob) => ({
    glob,
    why,
    at,
    until: deadlineOf(ticket) ?? 0,
    owner: { ...owner, name: nameOfOwner(ticket) },
    team,
  }));
}

/**
 * The claims in force in the repository `team`, or in all. Writes nothing.
 *
 * @throws {CorruptFile} If their file does not parse.
 */
export function listClaims(team?: string): Claim[] {
  const isInForce = (ticket: Ticket) =>
    ticket.globs &&
    (team ?? ticket.team) === ticket.team &&
    (deadlineOf(ticket) ?? 0) > Date.now() &&
    isOwnerThere(ticket);
  return readQueue().tickets.filter(isInForce).flatMap(claimsOf);
}

export function describeClaim({ glob, why, until }: Claim): string {
  return `${oneLine(glob)} for another ${formatAge(until - Date.now())}${why ? ` (${oneLine(why)})` : ""}`;
}

function globsOf(typed: string[]): string[] {
  if (typed.length > MAX_GLOBS)
    throw new Failure(`Cannot claim more than ${MAX_GLOBS} globs at once; claim their folder`);
  const { root } = whereIs(currentFolder());
  return [...new Set(typed.map((glob) => fromTop(glob, currentFolder(), root)))];
}

function describeObstacle(ticket: Ticket): string {
  return `${oneLine(nameOfOwner(ticket), 128)} ${isHolder(ticket) ? "holds" : "is ahead of you in the queue for"} an overlapping claim`;
}

/** Asks for all of the globs at once, and gives what is in the way. Only with a `process` does the ticket then wait. */
function enterClaim(
  caller: Caller,
  { globs: typed, lengthMs, why }: ClaimRequest,
  process?: Pick<Ticket, "id" | "processes">,
) {
  const [globs, team] = [globsOf(typed), teamOf(whereIs(currentFolder(), caller.agent))];
  return changeQueue((draft) => {
    const earlier = draft.tickets.find(
      (held) =>
        held.owner.id === ownerOf(caller).id && held.team === team && held.globs?.some((glob) => globs.includes(glob)),
    );
    const isRenewal = earlier && globs.every((glob) => earlier.globs?.includes(glob));
    const fields = { globs, team, lease_ms: lengthMs, why: oneLine(why) || (earlier?.why ?? ""), ...process };
    const ticket = newTicket(caller, { ...fields, ...(isRenewal && { since: earlier.since }) });
    enqueue(draft, ticket);
    const [obstacle] = obstaclesTo(ticket, draft.tickets);
    if (obstacle && !process) removeTickets(draft, ticket);
    return { ticket, obstacle, receipt: `Claimed ${few(globs, 20)} for ${formatAge(lengthMs)}.` };
  });
}

/**
 * Reserves all of the globs or none. Claiming a glob again renews it.
 *
 * @throws {Failure} Naming the holder, if a glob overlaps the claim of a person or a live sibling.
 */
export function claimNow(caller: Caller, request: ClaimRequest): string {
  const { ticket, obstacle, receipt } = enterClaim(caller, request);
  if (!obstacle) return receipt;
  const wanted = ticket.globs?.find((glob) => overlapsAny(obstacle, [glob])) ?? "";
  const claim = isHolder(obstacle) && claimsOf(obstacle).find(({ glob }) => overlap(glob, wanted));
  const details = claim ? `\n${fenced(`the claim of ${claim.owner.name}`, describeClaim(claim))}` : "";
  const ask = askLine(obstacle);
  const advice = `add --wait to queue for it${ask ? `, or ask with: ${ask}` : ""}`;
  throw new Failure(`Cannot claim "${wanted}": ${describeObstacle(obstacle)}; ${advice}${details}`);
}

/** As `claimNow`, waiting for its turn. */
export async function claimInTurn(
  caller: Caller,
  request: ClaimRequest,
  timeoutMs: number | undefined,
): Promise<string> {
  const id = newId();
  using _lifeline = await openLifeline(id);
  const { ticket, obstacle, receipt } = enterClaim(caller, request, { id, processes: [processTag()] });
  if (!obstacle) return receipt;
  const notice = `Waiting for ${few(ticket.globs ?? [])}: ${describeObstacle(obstacle)}.`;
  await awaitTurn(ticket, { notice, timeoutMs }, (mine, tickets) => {
    if (isHolder(mine)) return undefined;
    const obstacles = obstaclesTo(mine, tickets);
    const held = obstacles
      .filter(isHolder)
      .flatMap(({ globs = [] }) => globs.filter((glob) => overlapsAny(mine, [glob])));
    return {
      on: obstacles.map(({ owner }) => owner.id),
      remedy: `${invocation(process.env)} ${shellCommand(["release", ...held.slice(0, 1)])}`,
      describe: () => few([...new Set(obstacles.map(describeObstacle))]),
    };
  });
  return receipt;
}

/**
 * Ends the caller's claims on the `typed` globs, or all of them. For a glob that is not theirs, a person breaks the claims
 * that overlap it: the one in charge an agent's as a matter of course, and any other only if `isForced`.
 *
 * @throws {Failure} If one of the globs leads to nothing that the caller may end. Nothing changes then.
 */
export function releaseClaims(caller: Caller, typed: string[], isForced: boolean): string {
  if (isForced && caller.agent)
    throw new Failure("Cannot break a claim: only a person can; ask its holder, or your user");
  const [globs, owner, team] = [globsOf(typed), ownerOf(caller), teamOf(whereIs(currentFolder(), caller.agent))];
  return changeQueue((draft) => {
    const claims = draft.tickets.filter((ticket) => ticket.globs && ticket.team === team && isHolder(ticket));
    const isOwn = (ticket: Ticket) => ticket.owner.id === owner.id;
    const held = claims.filter(isOwn).flatMap((ticket) => ticket.globs ?? []);
    const foreign = globs.filter((glob) => !held.includes(glob));
    const rivals = claims.filter((ticket) => !isOwn(ticket) && isOwnerThere(ticket));
    for (const glob of foreign) {
      const inWay = rivals.filter((ticket) => overlapsAny(ticket, [glob]));
      if (inWay[0] && (isForced || (isInCharge(caller) && inWay.every((ticket) => ticket.owner.is_agent)))) continue;
      const hint = inWay[0] && !caller.agent ? `; ${describeObstacle(inWay[0])}, which --force breaks` : "";
      throw new Failure(`Cannot release "${glob}": you hold ${held.join(", ") || "no claim"}${hint}`);
    }
    const released = held.filter((glob) => globs.length === 0 || globs.includes(glob));
    const lines = released.length > 0 ? [`Released ${few(released, 20)}.`] : [];
    if (released.length > 0)
      draft.happenings.push({ kind: "claim", agent: owner.name, text: `released ${few(released, 20)}`, team });
    dropGlobs(draft, (glob, ticket) => {
      if (!rivals.includes(ticket)) return claims.includes(ticket) && isOwn(ticket) && released.includes(glob);
      if (!foreign.some((other) => overlap(glob, other))) return false;
      noteTicket(draft, ticket, `broke the claim of ${nameOfOwner(ticket)} on ${glob}`, owner);
      tellOwner(draft, ticket, `${owner.name} broke your claim on ${glob}. Others may now change those files.`, true);
      lines.push(`Broke the claim of ${oneLine(nameOfOwner(ticket), 128)} on ${oneLine(glob)}.`);
      return true;
    });
    return lines.join("\n") || "You hold no claim.";
  });
}
