/**
 * Edits a list in a TOML file as text, so that comments and layout survive. Nothing is read from the text but through a
 * real parser: each place where an edit might go is tried, and the first is taken that changes only what was meant.
 */
import { isDeepStrictEqual } from "node:util";
import { parse, TomlError } from "smol-toml";

const MARK = "# crosstalk";

/** The text is valid, but every edit that was tried would change more than was meant. The message says what to do. */
export class UnsafeEdit extends Error {}

type Table = Record<string, unknown>;

/** @throws {SyntaxError} If `text` is not TOML. */
export function parseTomlText(text: string): Table {
  try {
    return parse(text, { integersAsBigInt: "asNeeded" });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    throw new SyntaxError(`it is not valid TOML (line ${error.line})`);
  }
}

/** The first of `texts` that parses to what `change` makes of the content of `original`. */
function firstMeaning(original: string, change: (content: Table) => void, texts: Iterable<string>): string | undefined {
  const wanted = structuredClone(parseTomlText(original));
  change(wanted);
  for (const text of texts) {
    try {
      if (isDeepStrictEqual(structuredClone(parseTomlText(text)), wanted)) return text;
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
    }
  }
  return undefined;
}

/** `text` with `snippet` put in after each match of `place` in turn. */
function* insertions(text: string, place: RegExp, snippet: string): Generator<string> {
  for (const { index, 0: match } of text.matchAll(place)) {
    yield text.slice(0, index + match.length) + snippet + text.slice(index + match.length);
  }
}

const entryFor = (value: string) => `\n  ${JSON.stringify(value)}, ${MARK}\n`;
const headerFor = (table: string) => `\n[${table}] ${MARK}\n`;

/** The ways to begin an empty list: under a header, beside dotted keys, and in an inline table with or without others. */
function beginnings(table: string, key: string): [place: RegExp, snippet: string][] {
  return [
    [/^[ \t]*\[[^\r\n]*/gm, `\n${key} = [] ${MARK}`],
    [/^/g, `${table}.${key} = [] ${MARK}\n`],
    [/\{/g, ` ${key} = [ ${MARK}\n],`],
    [/\{/g, ` ${key} = [ ${MARK}\n]`],
  ];
}

function withList(text: string | undefined, table: string, key: string): string | undefined {
  const content = parseTomlText(text ?? "");
  if (Object(content[table])[key] !== undefined) return text;
  function* candidates() {
    // An empty file gets a dotted key, which tells it from one that we created.
    if (text !== "") yield `${text ?? ""}${headerFor(table)}${key} = [] ${MARK}\n`;
    for (const [place, snippet] of beginnings(table, key)) yield* insertions(text ?? "", place, snippet);
  }
  const begin = (wanted: Table) => Object.assign(wanted, { [table]: { ...Object(wanted[table]), [key]: [] } });
  return firstMeaning(text ?? "", begin, candidates());
}

/** @throws {UnsafeEdit} If no edit would change that list alone. */
export function addToTomlList(text: string | undefined, [table = "", key = ""]: string[], value: string): string {
  const listed = withList(text, table, key);
  const add = (wanted: Table) => [Object(wanted[table])[key]].filter(Array.isArray).map((list) => list.unshift(value));
  const added = listed && firstMeaning(listed, add, insertions(listed, /=\s*\[/g, entryFor(value)));
  if (added) return added;
  throw new UnsafeEdit(`add ${JSON.stringify(value)} to ${table}.${key} by hand`);
}

/** Takes back only what `addToTomlList` put in; `undefined` if that was the whole file. */
export function removeFromTomlList(text: string, [table = "", key = ""]: string[], value: string): string | undefined {
  if (!text.includes(entryFor(value))) return text;
  const drop = (wanted: Table) => {
    const list: unknown[] = Object(wanted[table])[key] ?? [];
    list.splice(list.indexOf(value), 1);
  };
  const rest = firstMeaning(text, drop, [text.replace(entryFor(value), "")]) ?? text;
  const settings = Object(parseTomlText(rest)[table]);
  if (settings[key]?.length !== 0) return rest;

  const isLast = Object.keys(settings).length === 1;
  const unlisted = beginnings(table, key).map(([, snippet]) => rest.replace(snippet, ""));
  // Tables that were added since may need the line break that came before ours.
  const untabled = unlisted.flatMap((shorter) => ["", "\n"].map((gap) => shorter.replace(headerFor(table), gap)));
  const bare = isLast ? firstMeaning(rest, (wanted) => delete wanted[table], untabled) : undefined;
  if (bare === "" && rest.includes(headerFor(table))) return undefined;
  return bare ?? firstMeaning(rest, (wanted) => delete Object(wanted[table])[key], unlisted) ?? rest;
}

/** `text` with a table of strings and lists at `path`. @throws {UnsafeEdit} If that would change anything else. */
export function addTomlTable(text: string | undefined, [parent = "", name = ""]: string[], table: Table): string {
  const pairs = Object.entries(table).map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`);
  const add = (wanted: Table) => Object.assign(wanted, { [parent]: { ...Object(wanted[parent]), [name]: table } });
  const block = `${headerFor(`${parent}.${name}`)}${pairs.join("")}`;
  const added = firstMeaning(text ?? "", add, [`${text ?? ""}${block}`]);
  if (added) return added;
  throw new UnsafeEdit(`add ${name} = { ${pairs.map((pair) => pair.trim()).join(", ")} } to ${parent} by hand`);
}

/**
 * `text` without the table at `path`, and without the tables that its client has since put under it, which would not
 * load alone. `undefined` if nothing else is left.
 *
 * @throws {UnsafeEdit} If that would change anything else.
 */
export function removeTomlTable(text: string, [parent = "", name = ""]: string[]): string | undefined {
  const table = new RegExp(
    `\\n?^\\[${parent}\\.${name}[.\\]].*\\n?(?:^[ \\t]*[^\\s[#].*\\n?|^\\s*\\n(?=[ \\t]*[^\\s[#]))*`,
    "gm",
  );
  const shorter = ["", "\n"].map((gap) => text.replace(table, gap));
  const dropTable = (wanted: Table) => delete Object(wanted[parent])[name];
  const dropParent = (wanted: Table) =>
    dropTable(wanted) && Object.keys(Object(wanted[parent])).length === 0 && delete wanted[parent];
  const rest = firstMeaning(text, dropParent, shorter) ?? firstMeaning(text, dropTable, shorter);
  if (rest === undefined) throw new UnsafeEdit(`remove ${parent}.${name} by hand`);
  return rest || undefined;
}
