/** The header of messages and registrations. It looks like YAML and is not: every value is text or a list of texts. */
import { oneLine } from "../../base/display.ts";
import type { Checked } from "../../base/schema.ts";

export type Fields = Map<string, string | string[]>;

interface Document {
  /** `undefined`: the text has no header. */
  fields: Fields | undefined;
  /** All that follows the closing line, with LF line ends. */
  body: string;
}

const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };
const ESCAPE = /\\(?:([abfnrtv"\\])|x([\da-fA-F]{2})|u([\da-fA-F]{4})|U(000[\da-fA-F]{5}|0010[\da-fA-F]{4}))/g;
const NEEDS_QUOTES = /^(%|null$|~$|$)|[\s:#'"\p{Cc}]/u;
const NEEDS_ESCAPE = /["\\\p{Cc}\u2028\u2029\ufeff]/gu;

function unquote(raw: string, nullIsEmpty: boolean): string {
  if (nullIsEmpty && (raw === "null" || raw === "~")) return "";
  if (raw.length < 2 || raw[0] !== raw.at(-1)) return raw;
  if (raw[0] === "'") return raw.slice(1, -1);
  if (raw[0] !== '"') return raw;
  return raw
    .slice(1, -1)
    .replace(ESCAPE, (whole, letter?: string) =>
      letter ? (ESCAPES[letter] ?? letter) : String.fromCodePoint(Number.parseInt(whole.slice(2), 16)),
    );
}

function escapeCharacter(character: string): string {
  if (character === '"' || character === "\\") return `\\${character}`;
  const letter = Object.keys(ESCAPES).find((key) => ESCAPES[key] === character);
  const hex = character.charCodeAt(0).toString(16);
  return `\\${letter ?? (character < "\x80" ? `x${hex.padStart(2, "0")}` : `u${hex.padStart(4, "0")}`)}`;
}

function quote(value: string): string {
  return NEEDS_QUOTES.test(value) ? `"${value.replace(NEEDS_ESCAPE, escapeCharacter)}"` : value;
}

function parseFields(lines: string[], nullIsEmpty: boolean): Checked<Fields> {
  const fields: Fields = new Map();
  let open: { key: string; items: string[] } | undefined;
  for (const [at, line] of lines.entries()) {
    const refuse = (reason: string) => ({ problem: `header line ${at + 2} ("${oneLine(line, 60)}") ${reason}` });
    const trimmed = line.trim();
    if (trimmed === "") continue;
    if (open && trimmed.startsWith("- ")) {
      open.items.push(unquote(trimmed.slice(2).trim(), nullIsEmpty));
      fields.set(open.key, open.items);
      continue;
    }
    const colon = line.indexOf(":");
    if (/^\s/.test(line)) return refuse("is indented");
    if (colon < 1) return refuse('is not "key: value"');
    const [key, raw] = [line.slice(0, colon).trim(), line.slice(colon + 1).trim()];
    if (fields.has(key)) return refuse("repeats a key");
    fields.set(key, unquote(raw, nullIsEmpty));
    open = raw === "" ? { key, items: [] } : undefined;
  }
  return { value: fields };
}

/** Splits `text` into header and body. With `nullIsEmpty`, a bare `null` or `~` is the empty value. */
export function parseDocument(text: string, { nullIsEmpty = false } = {}): Checked<Document> {
  const plain = text.replaceAll(text.includes("\n") ? "\r\n" : "\r", "\n");
  const headerless = { value: { fields: undefined, body: plain } };
  const start = plain.trimStart();
  const opening = /^---[ \t]*(\n|$)/.exec(start);
  if (!opening) return headerless;

  const rest = `\n${start.slice(opening[0].length)}`;
  const closing = /\n[ \t]*---[ \t]*(\n|$)/.exec(rest);
  const { value: fields, problem = "" } = closing
    ? parseFields(rest.slice(1, closing.index).split("\n"), nullIsEmpty)
    : { problem: 'the header has no closing "---" line' };
  if (closing && fields) return { value: { fields, body: rest.slice(closing.index + closing[0].length) } };
  // After blank lines, a "---" that opens no header is a Markdown rule.
  return plain.slice(0, plain.length - start.length).includes("\n") ? headerless : { problem };
}

/** The value of the lower-case `key`, however its letters were typed. */
export function fieldOf(fields: Fields, key: string): string | string[] | undefined {
  return fields.get(key) ?? [...fields].find(([name]) => name.toLowerCase() === key)?.[1];
}

/** The text of `key`; empty if it is absent or a list. */
export function textOf(fields: Fields, key: string): string {
  const value = fieldOf(fields, key);
  return typeof value === "string" ? value : "";
}

/** A header of the `entries` that have a value, then `body` ending in one LF. Values of `bareKeys` are never quoted. */
export function formatDocument(
  entries: Iterable<[string, string | string[] | undefined]>,
  body: string,
  bareKeys: string[] = [],
): string {
  const lines = [...entries].flatMap(([key, value]) => {
    if (typeof value === "string") return `${key}: ${bareKeys.includes(key) ? value : quote(value)}`;
    return value?.length ? [`${key}:`, ...value.map((item) => `  - ${quote(item)}`)] : [];
  });
  let end = body.length;
  while (body[end - 1] === "\n" || body[end - 1] === "\r") end--;
  return `${["---", ...lines, "---"].join("\n")}\n${end > 0 ? `\n${body.slice(0, end)}\n` : ""}`;
}
