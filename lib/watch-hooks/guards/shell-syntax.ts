/** Splits a shell line into its simple commands. It knows enough of the grammar to tell a command from a mention of one. */
const MAX_DEPTH = 32;

/** Stands in a word for the result of an expansion, which only running the line would give. */
export const UNKNOWN = "\0";

export interface Word {
  text: string;
  /** It has a wildcard or braces outside quotes, which the shell expands. */
  isGlob: boolean;
}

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
const PARAMETER = /\$(?:\{[^}]*\}?|\w+|[@*#?$!-])/y;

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

/** Reads an escape or an expansion, or else one character. The commands of a substitution are added to `steps`. */
function readSpecial(reader: Reader, steps: Step[], isQuoted: boolean): string {
  if (take(reader, PARAMETER)) return UNKNOWN;
  const character = reader.source[reader.at++] ?? "";
  const next = reader.source[reader.at] ?? "";
  if (character === "\\") {
    reader.at++;
    return next === "\n" ? "" : isQuoted && !'$`"\\'.includes(next) ? character + next : next;
  }
  if (character === "`") {
    steps.push({ subshell: parseShell(takeUntil(reader, "`", true), reader.depth + 1) });
    return UNKNOWN;
  }
  if (next !== "(" || !"$<>".includes(character)) return character;
  reader.at++;
  steps.push({ subshell: readSteps(reader) });
  return UNKNOWN;
}

function readQuoted(reader: Reader, steps: Step[], end: string | undefined): string {
  let text = "";
  while (reader.at < reader.source.length && reader.source[reader.at] !== end) {
    text += take(reader, PLAIN_IN_QUOTES)?.[0] ?? readSpecial(reader, steps, true);
  }
  reader.at++;
  return text;
}

function readWord(reader: Reader, steps: Step[]): Word {
  const word = { text: "", isGlob: false };
  while (reader.at < reader.source.length) {
    const ahead = reader.source.slice(reader.at, reader.at + 2);
    if (/^([ \t\r\n;&|()]|[<>](?!\())/.test(ahead)) break;
    const plain = take(reader, PLAIN)?.[0];
    const quote = plain ? undefined : take(reader, /\$?['"]/y)?.[0];
    if (plain && /[*?[{]/.test(plain)) word.isGlob = true;
    if (plain) word.text += plain;
    else if (quote?.endsWith('"')) word.text += readQuoted(reader, steps, '"');
    else word.text += quote ? takeUntil(reader, "'", quote === "$'") : readSpecial(reader, steps, false);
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
