/** Splits a shell line into its simple commands. It knows enough of the grammar to tell a command from a mention of one. */
const MAX_DEPTH = 32;
const MAX_LENGTH = 1024 * 1024;
export const MAX_PIECES = 50_000;
/** No longer word is taken for a path. */
export const MAX_PATH_LENGTH = 4096;

/** Stands in a word for the result of an expansion, which only running the line would give. */
export const UNKNOWN = "\0";
/** The few expansions that name a folder we know leave that name after the mark, as in `{HOME}`. */
const NAMED = new RegExp(`${UNKNOWN}\\{(HOME|PWD|TOP)\\}`, "g");
const EXPANSIONS = new Map([
  ["$HOME", "HOME"],
  ["$PWD", "PWD"],
  ["(pwd)", "PWD"],
  ["(git rev-parse --show-toplevel)", "TOP"],
]);

export interface Word {
  text: string;
  /** It has a wildcard or braces outside quotes, which the shell expands. */
  isGlob: boolean;
}

export function textsOf(words: Word[]): string[] {
  return words.map(({ text }) => text);
}

/** A word that could be anything. */
export const ANYTHING: Word = { text: UNKNOWN, isGlob: false };

export interface SimpleCommand {
  words: Word[];
  /** The files that its output is sent to. */
  outputs: Word[];
  /** Its here-document. */
  input?: string;
}

/** A simple command, or a group that runs in a shell of its own. */
export type ShellStep = SimpleCommand | { subshell: ShellStep[] };

/** How much more of a line may be read, all its inner scripts included. */
export interface Budget {
  pieces: number;
  /** A limit has left some of it unread. */
  isCut?: boolean;
}

interface Reader {
  source: string;
  at: number;
  depth: number;
  budget: Budget;
}

const BLANKS = /(?:[ \t\r]|\\\r?\n)+|#.*/y;
const REDIRECTION = /(?:\d{0,3}|&)(<<<|<<-?|>>|>\||[<>]&|<>|[<>])(?!\()[ \t]*/y;
const NO_FILE = /^>&(\d+|-)$|^[>&|]+\/dev\/(null|stdout|stderr|tty)$/;
const SEPARATOR = /[;&|\n]/y;
const PLAIN = /[^\s;&|()<>'"`$\\]+/y;
const PLAIN_IN_QUOTES = /[^"`$\\]+/y;
const TILDE = /(\w{1,64}=)?~(?=[/\s;&|)]|$)/y;
const PARAMETER = /\$(?:(\w+)|\{(\w+)\}|\{[^}]*\}?|[@*#?$!-])/y;

/** Whether there is more to read, and the budget allows it. */
function hasMore({ source, at, budget }: Reader): boolean {
  if (at < source.length && budget.pieces-- <= 0) budget.isCut = true;
  return at < source.length && budget.pieces >= 0;
}

function take(reader: Reader, pattern: RegExp): RegExpExecArray | null {
  pattern.lastIndex = reader.at;
  const match = pattern.exec(reader.source);
  if (match) reader.at = pattern.lastIndex;
  return match;
}

/** The text up to the next `end` that no backslash escapes, if `hasEscapes`. It leaves the reader after that. */
function takeUntil(reader: Reader, end: string, hasEscapes: boolean): string {
  const { source, at: start } = reader;
  let at = start;
  while (at < source.length && source[at] !== end) at += hasEscapes && source[at] === "\\" ? 2 : 1;
  reader.at = at + 1;
  return source.slice(start, at);
}

function expansion(typed: string): string {
  return EXPANSIONS.has(typed) ? `${UNKNOWN}{${EXPANSIONS.get(typed)}}` : UNKNOWN;
}

/** `text` with the folders that `lookUp` gives for `HOME`, `PWD` and `TOP`, the top of the checkout. */
export function expand(text: string, lookUp: (name: string) => string): string {
  return text.length > MAX_PATH_LENGTH ? text : text.replace(NAMED, (_, name) => lookUp(name));
}

/** Adds the commands of a substitution to `steps`, and returns what stands for its output. */
function substitute(subshell: ShellStep[], steps: ShellStep[]): string {
  steps.push({ subshell });
  const [only] = subshell;
  const words = subshell.length === 1 && only && "words" in only ? only.words : [];
  return expansion(`(${textsOf(words).join(" ")})`);
}

/** Reads an escape or an expansion, or else one character. The commands of a substitution are added to `steps`. */
function readSpecial(reader: Reader, steps: ShellStep[], isQuoted: boolean): string {
  const parameter = take(reader, PARAMETER);
  if (parameter) return expansion(`$${parameter[1] ?? parameter[2]}`);
  const character = reader.source[reader.at++] ?? "";
  const next = reader.source[reader.at] ?? "";
  if (character === "\\") {
    reader.at++;
    if (next === "\n") return "";
    return isQuoted && !'$`"\\'.includes(next) ? character + next : next;
  }
  if (character === "`")
    return substitute(parseShell(takeUntil(reader, "`", true), reader.budget, reader.depth + 1), steps);
  if (next !== "(" || !"$<>".includes(character)) return character;
  reader.at++;
  return substitute(readSteps(reader), steps);
}

function readQuoted(reader: Reader, steps: ShellStep[], end: string | undefined): string {
  let text = "";
  while (reader.source[reader.at] !== end && hasMore(reader)) {
    text += take(reader, PLAIN_IN_QUOTES)?.[0] ?? readSpecial(reader, steps, true);
  }
  reader.at++;
  return text;
}

/** Reads a quoted string, an escape or an expansion. */
function readWordPart(reader: Reader, steps: ShellStep[]): string {
  const quote = take(reader, /\$?['"]/y)?.[0];
  if (!quote) return readSpecial(reader, steps, false);
  return quote.endsWith('"') ? readQuoted(reader, steps, '"') : takeUntil(reader, "'", quote === "$'");
}

function readWord(reader: Reader, steps: ShellStep[]): Word {
  const tilde = take(reader, TILDE);
  const word = { text: tilde ? (tilde[1] ?? "") + expansion("$HOME") : "", isGlob: false };
  while (hasMore(reader)) {
    const ahead = reader.source.slice(reader.at, reader.at + 2);
    if (/^([ \t\r\n;&|()]|[<>](?!\())/.test(ahead)) break;
    const plain = take(reader, PLAIN)?.[0];
    word.isGlob ||= /[*?[{]/.test(plain ?? "");
    word.text += plain ?? readWordPart(reader, steps);
  }
  return word;
}

function readHereDocument(reader: Reader, delimiter: string): string {
  const lines: string[] = [];
  while (reader.at < reader.source.length) {
    const line = takeUntil(reader, "\n", false);
    if (line.trim() === delimiter) break;
    lines.push(line);
  }
  return lines.join("\n");
}

/** Reads to the end of the source, or past the parenthesis that closes the current group. */
function readSteps(reader: Reader): ShellStep[] {
  const steps: ShellStep[] = [];
  if (++reader.depth > MAX_DEPTH) reader.budget.pieces = 0;
  let command: SimpleCommand = { words: [], outputs: [] };
  const awaited: { owner: typeof command; delimiter: string; expands: boolean }[] = [];
  const finishCommand = () => {
    if (command.words.length + command.outputs.length > 0) steps.push(command);
    command = { words: [], outputs: [] };
  };

  while (hasMore(reader)) {
    if (take(reader, BLANKS)) continue;
    const redirection = take(reader, REDIRECTION)?.[1];
    if (redirection) {
      const start = reader.at;
      const word = readWord(reader, steps);
      const { text } = word;
      const expands = reader.source.slice(start, reader.at) === text;
      if (redirection === "<<<") command.input = text;
      else if (redirection.startsWith("<<")) awaited.push({ owner: command, delimiter: text, expands });
      else if (redirection.includes(">") && !NO_FILE.test(redirection + text)) command.outputs.push(word);
      continue;
    }
    const mark = (take(reader, SEPARATOR) ?? take(reader, /[()]/y))?.[0];
    if (!mark) {
      command.words.push(readWord(reader, steps));
      continue;
    }
    finishCommand();
    if (mark === "(") steps.push({ subshell: readSteps(reader) });
    // At the top, a stray one ends a pattern of `case`.
    if (mark === ")" && reader.depth > 1) break;
    for (const { owner, delimiter, expands } of mark === "\n" ? awaited.splice(0) : []) {
      owner.input = readHereDocument(reader, delimiter);
      if (expands) readQuoted({ ...reader, source: owner.input, at: 0 }, steps, undefined);
    }
  }
  finishCommand();
  reader.depth--;
  return steps;
}

/** The steps of `source`, in the order in which they run. A line that the shell would reject gives what could be read. */
export function parseShell(source: string, budget: Budget, depth = 0): ShellStep[] {
  if (source.length > MAX_LENGTH) budget.isCut = true;
  return readSteps({ source: source.slice(0, MAX_LENGTH), at: 0, depth, budget });
}
