/** Reservations of paths, which hold across all worktrees of a repository: `claim` and `release`. */

import { relative, resolve } from "node:path";
import type { Caller } from "../agents/client.ts";
import { teamOf, whereIs } from "../agents/place.ts";
import { currentFolder, realPath } from "../base/checkout.ts";
import { fenced, few, oneLine } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { expandBraces, overlap } from "../base/glob.ts";
import { formatAge } from "../base/time.ts";
import { claimsOf, describeClaim } from "./list.ts";
import {
  changeQueue,
  clash,
  dropGlobs,
  isOwnerThere,
  nameOfOwner,
  noteTicket,
  obstaclesTo,
  tellOwner,
} from "./queue.ts";
import { breakingBy } from "./taking.ts";
import { isHolder, type Ticket, type Wanted } from "./tickets.ts";
import { type Asking, askLine, describePlace, enterQueue, holdersOf, namesOf, ownerOf, takeInTurn } from "./waiting.ts";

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

function claimOn({ agent }: Caller, typed: string[]): Wanted & { globs: string[] } {
  if (typed.length > MAX_GLOBS)
    throw new Failure(`Cannot claim more than ${MAX_GLOBS} globs at once; claim their folder`);
  const { root } = whereIs(currentFolder());
  const globs = [...new Set(typed.map((glob) => fromTop(glob, currentFolder(), root)))];
  return { name: "", globs, team: teamOf(whereIs(currentFolder(), agent)) };
}

function askingOf(caller: Caller, { globs, lengthMs, why }: ClaimRequest): Asking {
  return { ...claimOn(caller, globs), why, lease_ms: lengthMs };
}

function receipt({ globs = [], lease_ms = 0 }: Ticket): string {
  return `Claimed ${few(globs, 20)} for ${formatAge(lease_ms)}.`;
}

/**
 * Reserves all of the globs or none. Claiming a glob again renews it.
 *
 * @throws {Failure} Naming the holder, if a glob overlaps the claim of a person or a live sibling.
 */
export function claimNow(caller: Caller, request: ClaimRequest): string {
  const { ticket, tickets } = enterQueue(caller, askingOf(caller, request));
  const [obstacle] = isHolder(ticket) ? [] : obstaclesTo(ticket, tickets);
  if (!obstacle) return receipt(ticket);
  const wanted = ticket.globs?.find((glob) => clash(obstacle, { ...ticket, globs: [glob] })) ?? "";
  const claim = isHolder(obstacle) && claimsOf(obstacle).find(({ glob }) => overlap(glob, wanted));
  const details = claim ? `\n${fenced(`the claim of ${claim.owner.name}`, describeClaim(claim))}` : "";
  const ask = askLine(obstacle);
  const advice = `add --wait to queue for it${ask ? `, or ask with: ${ask}` : ""}`;
  throw new Failure(`Cannot claim "${wanted}": ${describePlace(ticket, tickets)}; ${advice}${details}`);
}

/** As `claimNow`, waiting for its turn. */
export function claimInTurn(caller: Caller, request: ClaimRequest, timeoutMs: number | undefined): Promise<string> {
  return takeInTurn(caller, askingOf(caller, request), timeoutMs, receipt);
}

/**
 * Ends the caller's claims on the `typed` globs, or all of them. For a glob that is not theirs, a person breaks the claims
 * that overlap it.
 *
 * @throws {Failure} If one of the globs leads to nothing that the caller may end. Nothing changes then.
 */
export function releaseClaims(caller: Caller, typed: string[], isForced: boolean): string {
  const [mayBreak, owner, { globs, team }] = [breakingBy(caller, isForced), ownerOf(caller), claimOn(caller, typed)];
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
      tellOwner(
        draft,
        ticket,
        `${owner.name} broke your claim on ${few(broken)}. Others may now change those files.`,
        true,
      );
      lines.push(`Broke the claim of ${namesOf([ticket])} on ${few(broken, 20)}.`);
      dropGlobs(draft, ticket, (glob) => broken.includes(glob));
    }
    return lines.join("\n") || "You hold no claim.";
  });
}
