/** The MCP tools, each a harmless command of the table, and the command line that a call stands for. */
import type { Argument, Command, Flag } from "../base/command.ts";
import { didYouMean, oneLine } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { MAX_BODY_BYTES } from "../base/input.ts";

interface Offered {
  /** Any other flag is out of a caller's reach, such as those that wait, or act as someone else. */
  flags?: string[];
  /** The argument that goes through standard input, where a command line would be too short. */
  piped?: string;
  isReadOnly?: boolean;
  /** It marks what it shows as read. */
  consumes?: boolean;
}

/** Every session pays for each of these in tokens. */
const OFFERED: Record<string, Offered> = {
  send: { flags: ["ask", "after", "no-wake"], piped: "text" },
  inbox: { consumes: true },
  reply: { flags: ["working", "blocked"], piped: "text" },
  tasks: { flags: ["all"], isReadOnly: true },
  show: { isReadOnly: true },
  reassign: {},
  cancel: {},
  status: { isReadOnly: true },
  claim: { flags: ["for", "why"] },
  release: {},
  summary: {},
  name: {},
  guide: { isReadOnly: true },
};

/** Help as short as this, such as "The message", says no more than the parameter's name. */
const OBVIOUS_HELP = 12;

/** Below the system's limit for one word of a command line. */
const MAX_WORD_BYTES = 100_000;

interface Parameter {
  name: string;
  type: "string" | "boolean" | "array";
  help: string;
  isFlag: boolean;
  isRequired: boolean;
}

export interface Tool extends Offered {
  name: string;
  summary: string;
  parameters: Parameter[];
}

function ofArgument([name, { help, many, verbatim, optional }]: [string, Argument], { piped }: Offered): Parameter {
  // A command takes text as many words only to spare a shell its quotes.
  const type = many && !verbatim && name !== "reason" ? "array" : "string";
  return {
    name,
    type,
    help: name === piped ? "The message" : help.replace("quoted ", ""),
    isFlag: false,
    isRequired: !optional,
  };
}

function ofFlag([name, flag]: [string, Flag]): Parameter {
  const help = flag.default ? `${flag.help}; default: ${flag.default}` : flag.help;
  return { name, type: flag.type === "boolean" ? "boolean" : "string", help, isFlag: true, isRequired: false };
}

export function toolsOf(commands: Command[]): Tool[] {
  return commands.flatMap(({ name, summary, args = {}, flags = {} }) => {
    const offered = OFFERED[name];
    if (!offered) return [];
    const parameters = [
      ...Object.entries(args).map((entry) => ofArgument(entry, offered)),
      ...Object.entries(flags).flatMap((entry) => (offered.flags?.includes(entry[0]) ? ofFlag(entry) : [])),
    ];
    return { ...offered, name, summary, parameters };
  });
}

/** The entry of `tool` in `tools/list`. */
export function describeTool({ name, summary, parameters, isReadOnly }: Tool) {
  const properties = parameters.map(({ name, type, help }) => [
    name,
    {
      type,
      ...(type === "array" && { items: { type: "string" } }),
      description: help.length > OBVIOUS_HELP ? help : undefined,
    },
  ]);
  const required = parameters.flatMap(({ name, isRequired }) => (isRequired ? name : []));
  return {
    name,
    description: summary,
    inputSchema: {
      type: "object" as const,
      properties: Object.fromEntries(properties),
      ...(required.length > 0 && { required }),
    },
    // Without these, a client takes a tool for a dangerous one, and Codex refuses it where it cannot ask.
    annotations: isReadOnly ? { readOnlyHint: true } : { destructiveHint: false, openWorldHint: false },
  };
}

/** The words for `value`. Models often give one text for a list, and a list for names with commas between. */
function wordsOf({ name, type }: Parameter, value: unknown): string[] {
  const refuse = (expected: string): never => {
    throw new Failure(`Cannot use ${oneLine(JSON.stringify(value))} for "${name}": expected ${expected}`);
  };
  if (type === "boolean") return /^(true|false)$/.test(String(value)) ? [String(value)] : refuse("true or false");
  const items = type === "array" || name === "to" ? [value].flat() : [value];
  const words = items.map((item) =>
    typeof item === "string" || typeof item === "number" ? String(item) : refuse("text"),
  );
  return type === "array" ? words : [words.join(",")];
}

/** @throws {Failure} Naming the parameter at fault. */
export function commandLineOf(tool: Tool, given: Record<string, unknown>): { words: string[]; input: string } {
  const names = tool.parameters.map(({ name }) => name);
  const unknown = Object.keys(given).find((name) => !names.includes(name));
  if (unknown !== undefined) {
    const hint = didYouMean(unknown, names) || `; ${tool.name} takes ${names.join(", ") || "none"}`;
    throw new Failure(`Unknown parameter "${oneLine(unknown)}"${hint}`);
  }
  const [flags, args]: [string[], string[]] = [[], []];
  let input = "";
  for (const parameter of tool.parameters) {
    const { name, type, isFlag, isRequired, help } = parameter;
    const words = (given[name] ?? undefined) === undefined ? [] : wordsOf(parameter, given[name]);
    if (isRequired && words.length === 0) throw new Failure(`Missing "${name}": ${help}`);
    const [whole, limit] = [words.join(" "), name === tool.piped ? MAX_BODY_BYTES : MAX_WORD_BYTES];
    if (Buffer.byteLength(whole) > limit) {
      throw new Failure(
        `Cannot use "${name}": it is over the limit of ${name === tool.piped ? "4 MiB" : `${limit} bytes`}`,
      );
    }
    if (name === tool.piped) input = whole;
    else if (whole.includes("\0")) throw new Failure(`Cannot use "${name}": it holds a NUL character`);
    if (isFlag) flags.push(...words.map((word) => `--${name}=${word}`));
    // No value may be taken for a flag. Lists hold paths, and the commands trim all else.
    else
      args.push(
        ...(name === tool.piped ? ["-"] : words.map((word) => word.replace(/^(?=-)/, type === "array" ? "./" : " "))),
      );
  }
  return { words: [tool.name, ...args, ...flags], input };
}
