/** The MCP tools, each a harmless command of the table, and the command line that a call stands for. */
import type { Command } from "../base/command.ts";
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

function parametersOf({ args = {}, flags = {} }: Command, { flags: offered = [], piped }: Offered) {
  const fromArgs = Object.entries(args).map(([name, { help, many, verbatim, optional }]) => ({
    name,
    // A command takes text as many words only to spare a shell its quotes.
    type: many && !verbatim && name !== "reason" ? "array" : "string",
    help: name === piped ? "The message" : help.replace("quoted ", ""),
    isRequired: !optional,
  }));
  const fromFlags = Object.entries(flags).map(([name, flag]) => ({
    name,
    type: flag.type === "boolean" ? "boolean" : "string",
    help: flag.default ? `${flag.help}; default: ${flag.default}` : flag.help,
    isRequired: false,
  }));
  return [...fromArgs, ...fromFlags.filter(({ name }) => offered.includes(name))];
}

export function toolsOf(commands: Command[]) {
  return commands.flatMap((entry) => {
    const { name, summary } = entry;
    const offered = OFFERED[name];
    return offered ? { ...offered, name, summary, parameters: parametersOf(entry, offered) } : [];
  });
}

export type Tool = ReturnType<typeof toolsOf>[number];

/** The entry of `tool` in `tools/list`. */
export function describeTool({ name, summary, parameters, isReadOnly }: Tool) {
  const entries = parameters.map(({ name, type, help }) => {
    const items = type === "array" ? { type: "string" } : undefined;
    return [name, { type, items, description: help.length > OBVIOUS_HELP ? help : undefined }];
  });
  const required = parameters.flatMap(({ name, isRequired }) => (isRequired ? name : []));
  return {
    name,
    description: summary,
    inputSchema: { type: "object" as const, properties: Object.fromEntries(entries), ...(required[0] && { required }) },
    // Without these, a client takes a tool for a dangerous one, and Codex refuses it where it cannot ask.
    annotations: isReadOnly ? { readOnlyHint: true } : { destructiveHint: false, openWorldHint: false },
  };
}

/** The words for `value`. Models often give one text for a list, and a list for names with commas between. */
function wordsOf({ name, type }: Tool["parameters"][number], value: unknown): string[] {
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
  const line = { words: [tool.name], input: "" };
  for (const parameter of tool.parameters) {
    const { name, type, isRequired, help } = parameter;
    const words = (given[name] ?? undefined) === undefined ? [] : wordsOf(parameter, given[name]);
    if (isRequired && words.length === 0) throw new Failure(`Missing "${name}": ${help}`);
    const [whole, isPiped] = [words.join(" "), name === tool.piped];
    const [limit, spelled] = isPiped ? [MAX_BODY_BYTES, "4 MiB"] : [MAX_WORD_BYTES, `${MAX_WORD_BYTES} bytes`];
    if (Buffer.byteLength(whole) > limit) throw new Failure(`Cannot use "${name}": it is over the limit of ${spelled}`);
    if (isPiped) line.input = whole;
    else if (whole.includes("\0")) throw new Failure(`Cannot use "${name}": it holds a NUL character`);
    // No value may be taken for a flag. Lists hold paths, and the commands trim all else.
    const spell = (word: string) =>
      tool.flags?.includes(name) ? `--${name}=${word}` : word.replace(/^(?=-)/, type === "array" ? "./" : " ");
    line.words.push(...(isPiped ? ["-"] : words.map(spell)));
  }
  return line;
}
