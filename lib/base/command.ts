/** The shape of a program's command table. Parsing, `--help`, completions and the reference page all come from it. */
import type { Arguments, ArgumentValues, Flags, FlagValues, Grammar } from "./arguments.ts";

/** An exit code. Returning nothing means 0. */
// biome-ignore lint/suspicious/noConfusingVoidType: most handlers have no return statement
type Outcome = number | void;

export interface Invocation<F extends Flags, A extends Arguments> {
  flags: FlagValues<F>;
  args: ArgumentValues<A>;
  env: NodeJS.ProcessEnv;
}

interface Description {
  /** One word, or two for a command in a family, such as `poller run`. */
  name: string;
  aliases?: string[];
  summary: string;
  /** What follows the program's name in a typical use. */
  example: string;
  /** What each exit code means, where that is more than success and failure. */
  exits?: Record<number, string>;
  /** Left out of listings: the program runs it for itself. */
  hidden?: true;
}

export interface Command extends Description, Grammar {
  run(invocation: { flags: object; args: object; env: NodeJS.ProcessEnv }): Outcome | Promise<Outcome>;
}

export interface Program {
  name: string;
  summary: string;
  commands: Command[];
  /** Whole programs that it runs as subcommands. */
  programs?: Program[];
  /** What to add when the system refuses a write, as a client's sandbox does. */
  refusalHint(env: NodeJS.ProcessEnv): string | undefined;
}

/** Declares a command, giving its handler the types of the flags and arguments that it lists. */
export function command<const F extends Flags = Record<never, never>, const A extends Arguments = Record<never, never>>(
  entry: Description & { flags?: F; args?: A; run(invocation: Invocation<F, A>): Outcome | Promise<Outcome> },
): Command {
  return entry;
}

/** Flags that mean the same in every program. */
export const JSON_FLAG = { type: "boolean", help: "Print JSON" } as const;
export const TIMEOUT_FLAG = { type: "duration", help: "Give up waiting after this long, with exit 124" } as const;
export const DRY_RUN_FLAG = { type: "boolean", help: "Show what would change, and change nothing" } as const;
export const BODY_FILE_FLAG = { type: "string", value: "PATH", help: "Read the text from a file; - is stdin" } as const;

export const PLAN_FLAGS = {
  "dry-run": DRY_RUN_FLAG,
  yes: { type: "boolean", help: "Apply the plan without asking" },
} as const;

export const QUIET_FLAG = { type: "boolean", help: "Print only what needs attention" } as const;
