/**
 * Edits the lists in a JSON settings file as text, so that taking out what was put in gives back the same bytes.
 *
 * A list or an object that our last item leaves empty goes with it, unless it was there and empty before we came. That
 * is remembered in the file itself, by a run of white space that no formatter writes.
 */
// The package's main file finds its parts at run time, which a bundle cannot.
import {
  createScanner,
  getNodeValue,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from "jsonc-parser/lib/esm/main.js";

const WAS_EMPTY = " \t";
/** After the outermost object: the file was there, with nothing in it but white space or comments. */
const WAS_BLANK = "\t \t";

/** The keys and indexes that lead to a value. */
export type JsonPath = (string | number)[];

function treeOf(text: string): Node | undefined {
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  const [error] = errors;
  if (error) {
    const line = text.slice(0, error.offset).split("\n").length;
    throw new SyntaxError(`it is not valid JSON (${printParseErrorCode(error.error)} in line ${line})`);
  }
  if (root && root.type !== "object") throw new SyntaxError("it does not hold a JSON object");
  return root;
}

/** @throws {SyntaxError} If `text` is not a JSON object. Comments and trailing commas are allowed. */
export function parseJsonText(text: string): Record<string, unknown> {
  const root = treeOf(text);
  return root ? getNodeValue(root) : {};
}

/** Where a key stands twice, clients take the last. */
function childOf(parent: Node, key: string | number): Node | undefined {
  if (typeof key === "number") return parent.children?.[key];
  if (parent.type !== "object") throw new SyntaxError(`what should hold "${key}" is not an object`);
  return parent.children?.findLast((property) => property.children?.[0]?.value === key)?.children?.[1];
}

function nodeAt(text: string, path: JsonPath): Node | undefined {
  return path.reduce<Node | undefined>((node, key) => node && childOf(node, key), treeOf(text));
}

const endOf = (node: Node) => node.offset + node.length;
const splice = (text: string, from: number, to: number, put = "") => text.slice(0, from) + put + text.slice(to);

function layout(text: string, value: unknown, depth: number): { item: string; indent(depth: number): string } {
  const unit = /^(\t| +)(?=")/m.exec(text)?.[0] ?? "  ";
  const indent = (level: number) => `\n${unit.repeat(level)}`;
  return { item: JSON.stringify(value, null, unit).replaceAll("\n", indent(depth)), indent };
}

function insert(text: string, parent: Node, depth: number, label: string, value: unknown): string {
  const { item, indent } = layout(text, value, depth + 1);
  const line = indent(depth + 1) + label + item;
  const last = parent.children?.at(-1);
  if (last) return splice(text, endOf(last), endOf(last), `,${line}`);
  return splice(text, parent.offset + 1, parent.offset + 1, line + indent(depth) + WAS_EMPTY);
}

/** `text` with `value` at `path`, whose last step is a new key, or -1 for the end of a list. Missing parents are made. */
export function addJson(text: string | undefined, path: JsonPath, value: unknown): string {
  const [parentPath, key] = [path.slice(0, -1), path.at(-1)];
  if (key === undefined) return `${JSON.stringify(value, null, 2)}${text === undefined ? "\n" : WAS_BLANK + text}`;
  const parent = nodeAt(text ?? "", parentPath);
  const isItem = typeof key === "number";
  if (!parent || text === undefined) return addJson(text, parentPath, isItem ? [value] : { [key]: value });
  if (parent.type !== (isItem ? "array" : "object")) {
    throw new SyntaxError(`"${parentPath.join(".")}" is not ${isItem ? "a list" : "an object"}`);
  }
  return insert(text, parent, parentPath.length, isItem ? "" : `${JSON.stringify(key)}: `, value);
}

export function replaceJsonValue(text: string, path: JsonPath, value: unknown): string {
  const node = nodeAt(text, path);
  return node ? splice(text, node.offset, endOf(node), layout(text, value, path.length).item) : text;
}

/** The offset of the comma that is the next token from `offset` on, if it is one. */
function commaAfter(text: string, offset: number): number | undefined {
  const scanner = createScanner(text, true);
  scanner.setPosition(offset);
  scanner.scan();
  return text[scanner.getTokenOffset()] === "," ? scanner.getTokenOffset() : undefined;
}

/** `text` without `item`, the white space before it, and the comma at `comma`. The user's comments stay. */
function without(text: string, item: Node, comma: number | undefined): string {
  const before = text.slice(0, item.offset);
  // The line break that ends a comment must stay.
  const start = /\/\/[^\n"]*$/.test(before.trimEnd()) ? item.offset : before.trimEnd().length;
  const rest = splice(text, start, endOf(item));
  if (comma === undefined) return rest;
  const at = comma < start ? comma : comma - (endOf(item) - start);
  return splice(rest, at, at + 1);
}

/** `text` without the value at `path`, and without the parents that were made for it; `undefined` if so was the file. */
export function removeJson(text: string, path: JsonPath): string | undefined {
  const node = nodeAt(text, path);
  if (!node) return text;
  const item = node.parent?.type === "property" ? node.parent : node;
  const { parent } = item;
  if (!parent) {
    if (text.startsWith(WAS_BLANK, endOf(node))) return splice(text, node.offset, endOf(node) + WAS_BLANK.length);
    const rest = splice(text, node.offset, endOf(node));
    return rest.trim() === "" ? undefined : splice(text, node.offset, endOf(node), "{}");
  }
  const siblings = parent.children ?? [];
  const previous = siblings[siblings.indexOf(item) - 1];
  const rest = without(text, item, commaAfter(text, endOf(previous ?? item)));
  if (siblings.length > 1) return rest;

  const inside = rest.slice(parent.offset + 1, endOf(parent) - 1 - (text.length - rest.length));
  const mark = new RegExp(`^\\s*?${WAS_EMPTY}`).exec(inside)?.[0];
  if (mark) return splice(rest, parent.offset + 1, parent.offset + 1 + mark.length);
  return inside.trim() === "" ? removeJson(rest, path.slice(0, -1)) : rest;
}
