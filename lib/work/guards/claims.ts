/** Reservations of paths, which hold across all worktrees of a repository. */
import { relative, resolve } from "node:path";
import { realPath } from "../../base/checkout.ts";
import { oneLine } from "../../base/display.ts";
import { Failure } from "../../base/errors.ts";
import { expandBraces } from "../../base/glob.ts";
import { formatAge } from "../../base/time.ts";
import { personOf } from "../../watch-hooks/person.ts";
import { findAgent, nameOf, type Place, readRoster } from "../../watch-hooks/roster.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import { type Claim, readClaims, workRecordsOf } from "./work-records.ts";

const MAX_GLOB_LENGTH = 256;

/** `typed`, which is relative to `cwd`, as a glob from the top of the checkout. */
export function fromTop(typed: string, cwd: string, root: string): string {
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
