/** Splits a shell line into its simple commands. It knows enough of the grammar to tell a command from a mention of one. */
const MAX_DEPTH = 32;

/** Stands in a word for the result of an expansion, which only running the line would give. */
export const UNKNOWN = "\0";
/** A plain variable or a one-command substitution leaves its name after that mark: `{HOME}` or `{(pwd)}`. */
const NAMED = new RegExp(`${UNKNOWN}\\{(\\w+|\\(\\w+\\))\\}`, "g");

export interface Word {
  text: string;
  /** It has a wildcard or braces outside quotes, which the shell expands. */
  isGlob: boolean;
}

/** A word that could be anything. */
export const ANYTHING: Word = { text: UNKNOWN, isGlob: false };

/** A simple command with its here-document, or a group that runs in a shell of its own. */
export type Step = { words: Word[]; input?: string } | { subshell: Step[] };

interface Reader {
  source: string;
  at: number;
  depth: number;
}

const BLANKS = /(?:[ \t\r]|\\\r?\n)+|#.*/y;
const REDIRECTION = /(?:\d{0,3}|&)(<<<|<<-?|>>|>\||[<>]&|<>|[<>])(?!\()[ \t]*/y;
const SEPARATOR = /[;&|\n]/y;
const PLAIN = /[^\s;&|()<>'"`$\\]+/y;
const PLAIN_IN_QUOTES = /[^"`$\\]+/y;
const TILDE = /(\w{1,64}=)?~(?=[/\s;&|)]|$)/y;
const PARAMETER = /\$(?:(\w+)|\{(\w+)\}|\{[^}]*\}?|[@*#?$!-])/y;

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

function expansion(name: string | undefined): string {
  return name ? `${UNKNOWN}{${name}}` : UNKNOWN;
}

/** `text` with the values that `lookUp` knows in place of its expansions. */
export function expand(text: string, lookUp: (name: string) => string | undefined): string {
  return text.replace(NAMED, (whole, name) => lookUp(name) ?? whole);
}

/** Adds the commands of a substitution to `steps`, and returns what stands for its output. */
function substitute(subshell: Step[], steps: Step[]): string {
  steps.push({ subshell });
  const [only] = subshell;
  const program = subshell.length === 1 && only && "words" in only ? (only.words[0]?.text ?? "") : "";
  return expansion(/^\w+$/.test(program) ? `(${program})` : undefined);
}

/** Reads an escape or an expansion, or else one character. The commands of a substitution are added to `steps`. */
function readSpecial(reader: Reader, steps: Step[], isQuoted: boolean): string {
  const parameter = take(reader, PARAMETER);
  if (parameter) return expansion(parameter[1] ?? parameter[2]);
  const character = reader.source[reader.at++] ?? "";
  const next = reader.source[reader.at] ?? "";
  if (character === "\\") {
    reader.at++;
    if (next === "\n") return "";
    return isQuoted && !'$`"\\'.includes(next) ? character + next : next;
  }
  if (character === "`") return substitute(parseShell(takeUntil(reader, "`", true), reader.depth + 1), steps);
  if (next !== "(" || !"$<>".includes(character)) return character;
  reader.at++;
  return substitute(readSteps(reader), steps);
}

function readQuoted(reader: Reader, steps: Step[], end: string | undefined): string {
  let text = "";
  while (reader.at < reader.source.length && reader.source[reader.at] !== end) {
    text += take(reader, PLAIN_IN_QUOTES)?.[0] ?? readSpecial(reader, steps, true);
  }
  reader.at++;
  return text;
}

/** Reads a quoted string, an escape or an expansion. */
function readWordPart(reader: Reader, steps: Step[]): string {
  const quote = take(reader, /\$?['"]/y)?.[0];
  if (!quote) return readSpecial(reader, steps, false);
  return quote.endsWith('"') ? readQuoted(reader, steps, '"') : takeUntil(reader, "'", quote === "$'");
}

function readWord(reader: Reader, steps: Step[]): Word {
  const tilde = take(reader, TILDE);
  const word = { text: tilde ? (tilde[1] ?? "") + expansion("HOME") : "", isGlob: false };
  while (reader.at < reader.source.length) {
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
function readSteps(reader: Reader): Step[] {
  const steps: Step[] = [];
  if (++reader.depth > MAX_DEPTH) reader.at = reader.source.length;
  let command: { words: Word[]; input?: string } = { words: [] };
  const awaited: { owner: typeof command; delimiter: string; expands: boolean }[] = [];
  const finishCommand = () => {
    if (command.words.length > 0) steps.push(command);
    command = { words: [] };
  };

  while (reader.at < reader.source.length) {
    if (take(reader, BLANKS)) continue;
    const redirection = take(reader, REDIRECTION)?.[1];
    if (redirection) {
      const start = reader.at;
      const { text } = readWord(reader, steps);
      const expands = reader.source.slice(start, reader.at) === text;
      if (redirection === "<<<") command.input = text;
      else if (redirection.startsWith("<<")) awaited.push({ owner: command, delimiter: text, expands });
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
      if (expands) readQuoted({ source: owner.input, at: 0, depth: reader.depth }, steps, undefined);
    }
  }
  finishCommand();
  reader.depth--;
  return steps;
}

/** The steps of `source`, in the order in which they run. A line that the shell would reject gives what could be read. */
export function parseShell(source: string, depth = 0): Step[] {
  return readSteps({ source, at: 0, depth });
}
