/** Making, ending and breaking claims. */

import { noteInJournal } from "../agents/journal.ts";
import { fenced, oneLine } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { overlap } from "../base/glob.ts";
import { processTag } from "../base/processes.ts";
import { shellCommand } from "../base/shell.ts";
import { formatAge } from "../base/time.ts";
import { type Actor, askLine } from "../watch-hooks/actor.ts";
import { personOf, personsId } from "../watch-hooks/person.ts";
import { findAgent, nameOf, placeOf, readRoster } from "../watch-hooks/roster.ts";
import { attempt } from "../watch-hooks/settings.ts";
import { few } from "../watch-hooks/wording.ts";
import { describeClaim, fromTop } from "../work/guards/claims.ts";
import { type Claim, claimsFolder, readClaims, updateClaims, workRecordsOf } from "../work/guards/work-records.ts";
import { openLifeline } from "./lifeline.ts";
import { changeQueue, tell, viewQueue } from "./queue.ts";
import { append, newTicket } from "./taking.ts";
import type { Owner, Ticket } from "./tickets.ts";
import { awaitTurn, leave } from "./waiting.ts";

const MAX_GLOBS = 100;

export interface ClaimRequest {
  globs: string[];
  lengthMs: number;
  why: string;
}

/** What stands in the way of the `wanted` glob: a claim, or else one who waited for it first. */
interface Obstacle {
  wanted: string;
  owner: Owner;
  claim?: Claim;
}

function claimantOf({ owner }: Actor): string {
  return owner.session ? owner.id : personsId(owner.name);
}

function workOf({ settings, cwd }: Actor) {
  return workRecordsOf(settings, placeOf(cwd));
}

function globsOf({ cwd }: Actor, typed: string[]): string[] {
  if (typed.length > MAX_GLOBS)
    throw new Failure(`Cannot claim more than ${MAX_GLOBS} globs at once; claim their folder`);
  const root = placeOf(cwd).repo_key;
  return [...new Set(typed.map((glob) => fromTop(glob, cwd, root)))];
}

/** Those of others' `claims` that overlap `globs`, and whose owners are there. */
function rivalsAmong(actor: Actor, claims: Claim[], globs: string[]): Required<Obstacle>[] {
  const roster = readRoster(actor.settings);
  return claims.flatMap((claim) => {
    const wanted = claim.agent !== claimantOf(actor) && globs.find((glob) => overlap(glob, claim.glob));
    const [person, entry] = [personOf(claim.agent), findAgent(roster, claim.agent)];
    if (wanted && person) return { wanted, claim, owner: { id: person, name: person } };
    if (!wanted || !entry) return [];
    return { wanted, claim, owner: { id: claim.agent, name: nameOf(claim.agent, roster), session: entry.session_id } };
  });
}

/** One who waits for a claim of the actor's own is not ahead of it: neither could ever go on. */
function obstaclesTo(actor: Actor, claims: Claim[], globs: string[], ahead: Ticket[]): Obstacle[] {
  const own = claims.filter(({ agent }) => agent === claimantOf(actor));
  const earlier = ahead.flatMap(({ owner, team, globs: theirs = [] }) => {
    const meets = (glob: string) => theirs.some((other) => overlap(glob, other));
    const wanted = team === actor.team && owner.id !== actor.owner.id && globs.find(meets);
    return wanted && !own.some(({ glob }) => meets(glob)) ? { wanted, owner } : [];
  });
  return [...rivalsAmong(actor, claims, globs), ...earlier];
}

function describeObstacle({ owner, claim }: Obstacle): string {
  return `${owner.session ? "session " : ""}${oneLine(owner.name, 128)} ${claim ? "holds" : "is ahead of you in the queue for"} an overlapping claim`;
}

function note({ owner, team }: Actor, text: string): void {
  noteInJournal({ kind: "claim", agent: owner.name, text, team });
}

/** Reserves all of `globs`, or none and gives what is in the way. Claiming a glob again renews it. */
function tryClaim(actor: Actor, globs: string[], request: ClaimRequest, ahead: Ticket[]): Obstacle[] {
  const agent = claimantOf(actor);
  let obstacles: Obstacle[] = [];
  updateClaims(workOf(actor), (claims) => {
    obstacles = obstaclesTo(actor, claims, globs, ahead);
    if (obstacles.length > 0) return claims;
    const fresh = globs.map((glob) => {
      const earlier = claims.find((held) => held.agent === agent && held.glob === glob);
      const why = oneLine(request.why) || (earlier?.why ?? "");
      return { at: Date.now(), ...earlier, agent, glob, why, until: Date.now() + request.lengthMs };
    });
    // A gone session's claims wait for its resume only until someone else wants those paths.
    const isReplaced = (held: Claim) =>
      globs.some((glob) => (held.agent === agent ? glob === held.glob : overlap(glob, held.glob)));
    return [...claims.filter((held) => !isReplaced(held)), ...fresh];
  });
  if (obstacles.length === 0) note(actor, `claimed ${few(globs)}${request.why && `: ${request.why}`}`);
  return obstacles;
}

function receipt(globs: string[], { lengthMs }: ClaimRequest): string {
  return `Claimed ${few(globs, 20)} for ${formatAge(lengthMs)}.`;
}

/** @throws {Failure} Naming the holder, if a glob overlaps the claim of a person or a live sibling. */
export function claimNow(actor: Actor, request: ClaimRequest): string {
  const globs = globsOf(actor, request.globs);
  const waiting = attempt(actor.settings, () => viewQueue(actor.settings).tickets) ?? [];
  const [first] = tryClaim(actor, globs, request, waiting);
  if (!first) return receipt(globs, request);
  const ask = askLine(actor, first.owner);
  const details = first.claim ? `\n${fenced(`the claim of ${first.owner.name}`, describeClaim(first.claim))}` : "";
  const advice = `add --wait to queue for it${ask ? `, or ask with: ${ask}` : ""}`;
  throw new Failure(`Cannot claim "${first.wanted}": ${describeObstacle(first)}; ${advice}${details}`);
}

/** As `claimNow`, waiting for its turn. */
export async function claimInTurn(actor: Actor, request: ClaimRequest, timeoutMs: number | undefined): Promise<string> {
  const { settings, team, program } = actor;
  const globs = globsOf(actor, request.globs);
  const [first] = tryClaim(actor, globs, request, viewQueue(settings).tickets);
  if (!first) return receipt(globs, request);

  const ticket = newTicket(actor, { globs, team, lease_ms: request.lengthMs, processes: [processTag()] });
  using _lifeline = await openLifeline(settings, ticket.id);
  changeQueue(settings, (draft) => append(draft, ticket));
  const notice = `Waiting for ${few(globs)}: ${describeObstacle(first)}.`;
  await awaitTurn(actor, ticket, { notice, timeoutMs, paths: [claimsFolder(workOf(actor))] }, (mine, tickets) => {
    const ahead = tickets.slice(0, tickets.indexOf(mine));
    const seen = obstaclesTo(actor, readClaims(workOf(actor)), globs, ahead);
    const obstacles = seen.length > 0 ? seen : tryClaim(actor, globs, request, ahead);
    const held = obstacles.flatMap(({ claim }) => claim?.glob ?? []);
    const describe = () => few([...new Set(obstacles.map(describeObstacle))]);
    const remedy = `${program} ${shellCommand(["release", ...held.slice(0, 1)])}`;
    return obstacles.length > 0 ? { on: obstacles.map(({ owner }) => owner.id), remedy, describe } : undefined;
  });
  // The claim is made, and a ticket that stays goes with this process.
  attempt(settings, () => leave(actor, ticket.id));
  return receipt(globs, request);
}

function tellOfBreak(actor: Actor, broken: Required<Obstacle>[]): void {
  for (const { owner, claim } of broken) note(actor, `broke the claim of ${owner.name} on ${claim.glob}`);
  const text = ({ glob }: Claim) =>
    `${actor.owner.name} broke your claim on ${glob}. Others may now change those files.`;
  const tellAll = () =>
    changeQueue(actor.settings, (draft) => broken.map(({ owner, claim }) => tell(draft, owner, text(claim), true)));
  if (broken.length > 0) attempt(actor.settings, tellAll);
}

/**
 * Ends the actor's claims on the `typed` globs, or all of them. For a glob that is not theirs, a person breaks the claims
 * that overlap it: the one in charge an agent's as a matter of course, and any other only if `isForced`.
 *
 * @throws {Failure} If one of the globs leads to nothing that the actor may end. Nothing changes then.
 */
export function release(actor: Actor, typed: string[], isForced: boolean): string {
  if (isForced && actor.self)
    throw new Failure("Cannot break a claim: only a person can; ask its holder, or your user");
  const globs = globsOf(actor, typed);
  let [released, broken]: [Claim[], Required<Obstacle>[]] = [[], []];
  updateClaims(workOf(actor), (claims) => {
    const own = claims.filter(({ agent }) => agent === claimantOf(actor));
    const held = own.map(({ glob }) => glob);
    released = own.filter(({ glob }) => globs.length === 0 || globs.includes(glob));
    broken = globs
      .filter((glob) => !held.includes(glob))
      .flatMap((glob) => {
        const rivals = rivalsAmong(actor, claims, [glob]);
        const mayBreak = isForced || (actor.isInCharge && rivals.every(({ owner }) => owner.session));
        if (mayBreak && rivals.length > 0) return rivals;
        const hint = rivals[0] && !actor.self ? `; ${describeObstacle(rivals[0])}, which --force breaks` : "";
        throw new Failure(
          `Cannot release "${glob}": ${actor.self ? "this session holds" : "you hold"} ${held.join(", ") || "no claim"}${hint}`,
        );
      });
    broken = broken.filter(({ claim }, at) => broken.findIndex((other) => other.claim === claim) === at);
    return claims.filter((claim) => !released.includes(claim) && !broken.some((other) => other.claim === claim));
  });
  const ended = few(
    released.map(({ glob }) => glob),
    20,
  );
  if (ended) note(actor, `released ${ended}`);
  tellOfBreak(actor, broken);
  const lines = broken.map(
    ({ owner, claim }) => `Broke the claim of ${oneLine(owner.name, 128)} on ${oneLine(claim.glob)}.`,
  );
  return (
    [...(ended ? [`Released ${ended}.`] : []), ...lines].join("\n") ||
    `${actor.self ? "This session holds" : "You hold"} no claim.`
  );
}
