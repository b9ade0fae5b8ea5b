/** How locks are named in reports and in the commands that we teach. */
import { oneLine } from "../../display.ts";
import { shellWord } from "../../shell.ts";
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
