/** The shape of a program's command table. Parsing, `--help`, completions and the reference page all come from it. */

import { didYouMean } from "./display.ts";
import { Failure } from "./errors.ts";
import { parseDuration, type TimeUnit } from "./time.ts";

/** An exit code. Returning nothing means 0. */
// biome-ignore lint/suspicious/noConfusingVoidType: most handlers have no return statement
type Outcome = number | void;

interface Invocation<F extends Flags, A extends Arguments> {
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
  /** How `--help` lists the commands: their names, with spaces between, under each heading. */
  groups?: Record<string, string>;
  /** Whole programs that it runs as subcommands. */
  programs?: Program[];
  /** Runs before any command. */
  prepare?(env: NodeJS.ProcessEnv): unknown;
  /** What to add when the system refuses a write, as a client's sandbox does. */
  refusalHint(env: NodeJS.ProcessEnv): string | undefined;
}

type None = Record<never, never>;

/** A command whose handler has the types of the flags and arguments that it lists. */
export type Entry<F extends Flags, A extends Arguments> = Description & {
  flags?: F;
  args?: A;
  run(invocation: Invocation<F, A>): Outcome | Promise<Outcome>;
};

export function command<const F extends Flags = None, const A extends Arguments = None>(entry: Entry<F, A>): Command {
  return entry;
}

/** A program's commands, in the order in which its entry script defines them. */
export function commandTable() {
  const commands: Command[] = [];
  function define<const F extends Flags = None, const A extends Arguments = None>(entry: Entry<F, A>): void {
    commands.push(entry);
  }
  return { commands, define };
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

// Reads a command line against a command's table entry. The grammar is the one agents' scripts already use, and is not
// that of `parseArgs`: long flags take one dash or two, booleans take `=false`, and a body may look like a flag.

export interface Flag {
  /** A `duration` arrives in milliseconds. A `list` may be repeated; for the others the last one wins. */
  type: "string" | "boolean" | "integer" | "duration" | "list";
  help: string;
  /** What the help calls the value, such as `NAME`. */
  value?: string;
  required?: true;
  /** Spelled as a user would type it. */
  default?: string;
  /** The variable that stands in for the flag. */
  env?: string;
  choices?: readonly string[];
  /** The least integer, or the shortest duration in milliseconds. */
  min?: number;
  /** What a bare number means in a duration. Default: seconds. */
  unit?: TimeUnit;
}

export interface Argument {
  help: string;
  optional?: true;
  /** Takes all that remain. */
  many?: true;
  /** Takes the words that follow `--`, and no others. */
  afterDashes?: true;
  /** In its own place on the line, it is text even if it looks like a flag. */
  verbatim?: true;
  /** The flag that can be given in its place. */
  orFlag?: string;
  env?: string;
}

export type Flags = Record<string, Flag>;
export type Arguments = Record<string, Argument>;

type Text<F extends Flag> = F extends { choices: readonly (infer Choice)[] } ? Choice : string;
type Scalar<F extends Flag> = F["type"] extends "string" ? Text<F> : number;
export type FlagValues<Table extends Flags> = {
  [Name in keyof Table]: Table[Name]["type"] extends "boolean"
    ? boolean
    : Table[Name]["type"] extends "list"
      ? Text<Table[Name]>[]
      : Scalar<Table[Name]> | (Table[Name] extends { required: true } | { default: string } ? never : undefined);
};
type ArgumentValues<Table extends Arguments> = {
  [Name in keyof Table]: Table[Name] extends { many: true }
    ? string[]
    : string | (Table[Name] extends { optional: true } | { orFlag: string } ? undefined : never);
};

interface Grammar {
  flags?: Flags;
  args?: Arguments;
}

type CommandLine = { flags: Record<string, unknown>; args: Record<string, unknown> } | "help";

function convert(name: string, flag: Flag, text: string): string | number | boolean {
  const refuse = (expected: string): never => {
    throw new Failure(`Cannot use "${text}" for --${name}: expected ${expected}`);
  };
  if (flag.type === "boolean") {
    return /^(true|t|1)$/i.test(text) || (/^(false|f|0)$/i.test(text) ? false : refuse("true or false"));
  }
  if (flag.type === "integer") {
    const number = /^[-+]?\d{1,15}$/.test(text.trim()) ? Number(text) : refuse("a whole number");
    return number < (flag.min ?? -Infinity) ? refuse(`at least ${flag.min}`) : number;
  }
  if (flag.type === "duration") {
    const length = parseDuration(text, flag.unit) ?? refuse("a duration such as 90s, 5m, 2h or 7d");
    return length < (flag.min ?? 0) ? refuse(`at least ${(flag.min ?? 0) / 1000}s`) : length;
  }
  if (!flag.choices) return text;
  const choice = flag.choices.find((known) => known === text.toLowerCase());
  return choice ?? refuse(`one of ${flag.choices.join(", ")}${didYouMean(text, flag.choices)}`);
}

function flagValue(name: string, flag: Flag, given: string[], env: NodeJS.ProcessEnv): unknown {
  const fallback = (flag.env && env[flag.env]) || flag.default;
  const texts = given.length === 0 && fallback !== undefined ? [fallback] : given;
  if (flag.required && !texts.at(-1)) throw new Failure(`Missing --${name}${flag.env ? ` (or ${flag.env})` : ""}`);
  if (flag.type === "list") {
    const items = flag.choices ? texts.flatMap((text) => text.split(",")) : texts;
    return items.map((text) => convert(name, flag, text));
  }
  const text = texts.at(-1) ?? (flag.type === "boolean" ? "false" : undefined);
  // Scripts pass a variable that may be empty.
  return text === undefined || (flag.type === "integer" && !text.trim()) ? undefined : convert(name, flag, text);
}

function read(grammar: Grammar, words: string[], env: NodeJS.ProcessEnv, textAt: number): CommandLine {
  const { flags: flagTable = {}, args: argumentTable = {} } = grammar;
  const given = new Map(Object.keys(flagTable).map((name): [string, string[]] => [name, []]));
  const loose: string[] = [];
  const passedOn = Object.values(argumentTable).some(({ afterDashes }) => afterDashes) ? [] : loose;
  // Unquoted text may mention any flag. After quoted text, a long flag or a near miss of one of ours is a slip.
  const textSlot = Object.values(argumentTable).findIndex(({ many, verbatim }) => many && verbatim);
  const isSlip = (word: string, name: string) =>
    loose.length === textSlot + 1 &&
    (didYouMean(name, given.keys()) !== "" ||
      (word.startsWith("--") && (isAfterFlag || /\s/.test(loose.at(-1) ?? ""))));
  let isAfterFlag = false;

  for (let at = 0; at < words.length; at++) {
    const word = words[at] ?? "";
    const [, name, inline] = (at !== textAt && /^--?([a-z][^=\s]*)(?:=(.*))?$/is.exec(word)) || [];
    if (word === "--" && at !== textAt) {
      passedOn.push(...words.slice(at + 1));
      break;
    }
    const isInText = textSlot >= 0 && loose.length > textSlot && !given.has(name ?? "");
    if (!isInText && (name === "h" || name === "help")) return "help";
    if (name === undefined || (isInText && !isSlip(word, name))) {
      loose.push(word);
      continue;
    }
    const values = given.get(name);
    if (!values) {
      const known = [...given.keys()].map((flag) => `--${flag}`);
      throw new Failure(`Unknown flag "${word}"${didYouMean(`--${name}`, known)}`);
    }
    const value = inline ?? (flagTable[name]?.type === "boolean" ? "true" : words[++at]);
    if (value === undefined) throw new Failure(`Missing a value after --${name}`);
    values.push(value);
    isAfterFlag = loose.length > textSlot;
  }

  const args: Record<string, unknown> = {};
  for (const [name, { many, optional, afterDashes, orFlag, env: variable }] of Object.entries(argumentTable)) {
    if (orFlag && given.get(orFlag)?.length) continue;
    const value = loose[0] ?? ((variable && env[variable]) || undefined);
    if (value === undefined && !optional) {
      const other = orFlag ? `--${orFlag}` : variable;
      throw new Failure(`Missing ${name.toUpperCase()}${other ? ` (or ${other})` : ""}`);
    }
    const taken = afterDashes ? passedOn : loose.splice(0, many ? loose.length : 1);
    args[name] = many ? taken : value;
  }
  if (loose.length > 0) throw new Failure(`Unexpected argument "${loose[0]}"; quote text that has spaces`);

  const flags: Record<string, unknown> = {};
  for (const [name, flag] of Object.entries(flagTable)) flags[name] = flagValue(name, flag, given.get(name) ?? [], env);
  return { flags, args };
}

/** @throws {Failure} Naming the word at fault. */
export function parseCommandLine(grammar: Grammar, words: string[], env: NodeJS.ProcessEnv): CommandLine {
  const slots = Object.values(grammar.args ?? {});
  const textAt = slots.findIndex((slot) => slot.verbatim);
  const standIn = slots[textAt]?.orFlag;
  const hasStandIn = words.some((word) => word.split("=")[0] === `--${standIn}`);
  // Text of many words would swallow a flag that stands before it.
  const isOwnFlag =
    slots[textAt]?.many && Object.hasOwn(grammar.flags ?? {}, /^--([^=\s]+)(=|$)/.exec(words[textAt] ?? "")?.[1] ?? "");
  if (words[textAt]?.startsWith("-") && !hasStandIn && !isOwnFlag && !/^(-h|--?help)$/.test(words[0] ?? "")) {
    try {
      return read(grammar, words, env, textAt);
    } catch (error) {
      // The line makes no sense with that word as the text, so the word is a flag and the text comes later.
      if (!(error instanceof Failure)) throw error;
    }
  }
  return read(grammar, words, env, -1);
}
