/** Reservations of paths, which hold across all worktrees of a repository. */
import { relative, resolve } from "node:path";
import { realPath } from "../../checkout.ts";
import { fenced, oneLine } from "../../display.ts";
import { Failure } from "../../errors.ts";
import { formatAge } from "../../time.ts";
import { personOf } from "../person.ts";
import { agentOf, type Entry } from "../registry.ts";
import { findAgent, nameOf, type Place, placeOf, readRoster, sendLine } from "../roster.ts";
import type { Settings } from "../settings.ts";
import { expandBraces, overlap } from "./glob.ts";
import { type Claim, readClaims, updateClaims, workRecordsOf } from "./work-records.ts";

const MAX_GLOB_LENGTH = 256;
const MAX_GLOBS = 100;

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

export function describeClaim({ glob, why, until }: Claim): string {
  return `${oneLine(glob)} for another ${formatAge(until - Date.now())}${why ? ` (${oneLine(why)})` : ""}`;
}

/** The claims in force in the repository at `place`: those of people, and of the sessions in `roster`. */
export function listClaims(
  settings: Settings,
  place: Place,
  roster = readRoster(settings),
): (Claim & { name: string })[] {
  return readClaims(workRecordsOf(settings, place))
    .filter(({ agent }) => personOf(agent) ?? findAgent(roster, agent))
    .map((held) => ({ ...held, name: personOf(held.agent) ?? nameOf(held.agent, roster) }));
}

/**
 * Reserves all of the globs for `self`, or none. Claiming a glob again renews it.
 *
 * @throws {Failure} Naming the holder, if one overlaps a live sibling's claim.
 */
export function claim(
  settings: Settings,
  self: Entry,
  request: { globs: string[]; cwd: string; lengthMs: number; why: string; env: NodeJS.ProcessEnv },
): string[] {
  if (request.globs.length > MAX_GLOBS)
    throw new Failure(`Cannot claim more than ${MAX_GLOBS} globs at once; claim their folder`);
  const place = placeOf(request.cwd);
  const globs = [...new Set(request.globs.map((typed) => fromTop(typed, request.cwd, place.repo_key)))];
  const agent = agentOf(self);
  updateClaims(workRecordsOf(settings, place), (claims) => {
    const roster = readRoster(settings);
    const rivals = claims.filter((held) => held.agent !== agent && globs.some((glob) => overlap(glob, held.glob)));
    const winner = rivals.find((held) => findAgent(roster, held.agent));
    if (winner) {
      const name = nameOf(winner.agent, roster);
      const wanted = globs.find((glob) => overlap(glob, winner.glob));
      const problem = `Cannot claim "${wanted}": session ${name} holds an overlapping claim`;
      const details = fenced(`the claim of ${name}`, describeClaim(winner));
      throw new Failure(
        `${problem}; ask it with: ${sendLine(self, findAgent(roster, winner.agent) ?? self, roster, request.env)}\n${details}`,
      );
    }
    const renewed = claims.filter((held) => held.agent === agent && globs.includes(held.glob));
    const fresh = globs.map((glob) => {
      const earlier = renewed.find((held) => held.glob === glob);
      const why = oneLine(request.why) || (earlier?.why ?? "");
      return { at: Date.now(), ...earlier, agent, glob, why, until: Date.now() + request.lengthMs };
    });
    // A gone session's claims wait for its resume only until someone else wants those paths.
    return [...claims.filter((held) => !rivals.includes(held) && !renewed.includes(held)), ...fresh];
  });
  return globs;
}

/**
 * Ends the claims of `self` on the `typed` globs, or all of them, and returns their globs.
 *
 * @throws {Failure} If it does not hold one of them.
 */
export function release(settings: Settings, self: Entry, typed: string[], cwd: string): string[] {
  const place = placeOf(cwd);
  const globs = typed.map((glob) => fromTop(glob, cwd, place.repo_key));
  let released: string[] = [];
  updateClaims(workRecordsOf(settings, place), (claims) => {
    const own = claims.filter(({ agent }) => agent === agentOf(self));
    const held = own.map(({ glob }) => glob);
    const unheld = globs.find((glob) => !held.includes(glob));
    if (unheld) throw new Failure(`Cannot release "${unheld}": this session holds ${held.join(", ") || "no claim"}`);
    released = globs.length > 0 ? globs : held;
    return claims.filter((other) => !own.includes(other) || !released.includes(other.glob));
  });
  return released;
}
