import { padded, widthOf } from "./width.ts";

/**
 * Control codes other than tab and newline, Unicode line separators, the marks that reorder text, the tag characters
 * that only a model can see, and halves of a surrogate pair, for which an API may refuse the whole conversation.
 */
const UNSAFE = /(?![\t\n])[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069\p{Cs}\u{e0000}-\u{e007f}]/gu;

const spellings = new Map<string, string>();

/** Each spelling is made once, since a body may be millions of control codes. */
function spellOut(character: string): string {
  if (!spellings.has(character)) {
    const hex = (character.codePointAt(0) ?? 0).toString(16);
    const long = hex.length > 4 ? `\\u{${hex}}` : `\\u${hex}`;
    spellings.set(character, hex.length > 2 ? long : `\\x${hex.padStart(2, "0")}`);
  }
  return spellings.get(character) ?? "";
}

/** `text` as it may reach a terminal: CRLF becomes LF, and other control codes are spelled out, such as `\x1b`. */
export function visible(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(UNSAFE, spellOut);
}

/** `value` as JSON, with all that `visible` would spell out escaped. It parses to the same value. */
export function safeJson(value: unknown, indent?: number): string {
  const spell = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const unsafe = /[\x7f-\x9f\u2028-\u202e\u2066-\u2069]|\udb40[\udc00-\udc7f]/g;
  return JSON.stringify(value, null, indent).replace(unsafe, (found) => found.split("").map(spell).join(""));
}

/** `text` made visible, on one line of at most `maxLength` characters. */
export function oneLine(text: string, maxLength = 200): string {
  // Cut first, so that a 4 MiB body costs no more than a short one.
  const head = text.trimStart().slice(0, maxLength * 8);
  const characters = [...visible(head).replace(/\s+/g, " ").trimEnd()];
  return characters.length > maxLength ? `${characters.slice(0, maxLength - 1).join("")}…` : characters.join("");
}

/** The longest start of `text` that takes at most `maxBytes` of UTF-8 and splits no character. */
export function headWithin(text: string, maxBytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(Math.max(0, maxBytes))).read);
}

/**
 * A peer's `text` as it may enter a model's context: labelled with its `source`, and between two markers whose random
 * tag the peer cannot know. The markers add `FENCE_BYTES` at most.
 */
export function fenced(source: string, text: string, origin = "not from your user"): string {
  const tag = Math.random().toString(36).slice(2, 8);
  // Hosts wrap hook output in these tags, so a peer must not be able to close one.
  const inert = (part: string) => part.replace(/<(?=\/?(system-reminder|task-notification|hook_\w+)\b)/gi, "(");
  const label = inert(headWithin(oneLine(source, 300), 300));
  return `--- peer text ${tag}, ${origin}: ${label} ---\n${inert(visible(text))}\n--- end of peer text ${tag} ---`;
}
export const FENCE_BYTES = 400;

/** `1 message`, `2 messages`. */
export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${count} ${count === 1 ? noun : plural}`;
}

/** Lines up `rows` in columns. Each cell is put on one safe line, so peers' text can go in as it is. */
export function table(rows: string[][], indent = ""): string {
  const cells = rows.map((row) => row.map((cell) => oneLine(cell)));
  const widths: number[] = [];
  for (const row of cells)
    for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, widthOf(cell));
  return cells
    .map((row) => (indent + row.map((cell, at) => padded(cell, widths[at] ?? 0)).join("  ")).trimEnd())
    .join("\n");
}

/** The first few `items`, and how many more there are. */
export function few(items: string[], most = 5): string {
  const shown = items.slice(0, most).map((item) => oneLine(item, 120));
  return shown.join(", ") + (items.length > most ? ` and ${items.length - most} more` : "");
}

/** As many of the `descriptions` as fit in a third of a hook's answer, fenced. There are `total` in all. */
export function fencedList(source: string, descriptions: string[], total = descriptions.length): string {
  let bytes = 0;
  const shown = descriptions.filter((text) => {
    bytes += Buffer.byteLength(text) + 1;
    return bytes <= 3500;
  });
  const rest = total > shown.length ? [`and ${counted(total - shown.length, "more session")}`] : [];
  return fenced(source, [...shown, ...rest].join("\n"));
}

const CODES = {
  bold: 1,
  dim: 2,
  inverse: 7,
  red: 31,
  green: 32,
  yellow: 33,
  blue: 34,
  magenta: 35,
  cyan: 36,
  alarm: "1;37;41",
};

export type Style = keyof typeof CODES;
export type Paint = (style: Style, text: string) => string;

/** Paints only for a terminal. `FORCE_COLOR` overrides that, and `NO_COLOR` turns colour off. */
export function painter(env: NodeJS.ProcessEnv): Paint {
  const isOn = env.FORCE_COLOR
    ? !["0", "false"].includes(env.FORCE_COLOR)
    : !env.NO_COLOR && env.TERM !== "dumb" && process.stdout.isTTY;
  return (style, text) => (isOn ? `\x1b[${CODES[style]}m${text}\x1b[0m` : text);
}

/** The number of insertions, deletions, replacements and swaps of neighbours between two words. */
function editDistance(from: string, to: string): number {
  let twoBack: number[] = [];
  let previous = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let row = 1; row <= from.length; row++) {
    const current = [row];
    for (let column = 1; column <= to.length; column++) {
      const isSwap = from[row - 1] === to[column - 2] && from[row - 2] === to[column - 1];
      current[column] = Math.min(
        (previous[column] ?? 0) + 1,
        (current[column - 1] ?? 0) + 1,
        (previous[column - 1] ?? 0) + (from[row - 1] === to[column - 1] ? 0 : 1),
        isSwap ? (twoBack[column - 2] ?? Infinity) + 1 : Infinity,
      );
    }
    [twoBack, previous] = [previous, current];
  }
  return previous[to.length] ?? 0;
}

/** `; did you mean "x"?` for the name in `known` that `typed` is a likely slip for, or nothing. */
export function didYouMean(typed: string, known: Iterable<string>): string {
  const word = typed.slice(0, 200).toLowerCase();
  const tolerance = Math.max(1, Math.round(word.replace(/^-+/, "").length / 3));
  const [nearest] = [...known]
    .map((name) => ({ name, distance: editDistance(word, name.toLowerCase()) }))
    .filter(({ name, distance }) => distance <= tolerance || (word.length > 2 && name.toLowerCase().startsWith(word)))
    .sort((a, b) => a.distance - b.distance);
  return nearest ? `; did you mean "${nearest.name}"?` : "";
}
