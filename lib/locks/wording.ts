/** How locks are named in reports and in the commands that we teach. */
import { oneLine } from "../base/display.ts";
import { shellWord } from "../base/shell.ts";
import { formatAge } from "../base/time.ts";
import type { Ticket } from "./tickets.ts";

type Named = Pick<Ticket, "name" | "team" | "globs">;

/** Such as `the lock db`. */
export function titleOf({ name, team, globs }: Named): string {
  if (globs) return `the claim on ${oneLine(globs.join(", "))}`;
  return `the ${team === undefined ? "global " : ""}lock ${oneLine(name)}`;
}

/** The command line by which `program` does `verb` to that lock. */
export function lockLine(program: string, verb: string, { name, team }: Named): string {
  return `${program} ${verb} ${shellWord(name)}${team === undefined ? " --global" : ""}`;
}

/** A line on one holder. Its `why` is a peer's text. */
export function describeParty({
  name,
  why,
  since,
  command,
}: {
  name: string;
  why: string;
  since: string;
  command: boolean;
}): string {
  const age = formatAge(Date.now() - Date.parse(since));
  return `${oneLine(name, 128)}, ${command ? "running a command " : ""}for ${age}${why && `: ${oneLine(why)}`}`;
}
