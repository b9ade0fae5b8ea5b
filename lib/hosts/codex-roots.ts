/** Adds a store to the folders that Codex's sandbox may write. The edit is textual, so comments and layout survive. */
import { join } from "node:path";
import { CorruptFile, describeError, Failure } from "../errors.ts";
import { readText } from "../files.ts";
import { type Change, planEdit } from "../plan.ts";
import { userFolder } from "./settings.ts";

const MARK = "# crosstalk";
const TABLE = "[sandbox_workspace_write]";
const OUR_LIST = `writable_roots = [] ${MARK}\n`;
const OUR_TABLE = `\n${TABLE} ${MARK}\n`;
const HEADER = /^[ \t]*\[[ \t]*sandbox_workspace_write[ \t]*\].*\n/m;
/** The opening of the list, in the table, as a dotted key or in an inline table. */
const LIST_OPENING =
  /^[ \t]*(?:\[[ \t]*sandbox_workspace_write[ \t]*\].*\n(?:(?![ \t]*\[).*\n)*?[ \t]*|sandbox_workspace_write(?:\.|[ \t]*=[ \t]*\{.*?))writable_roots[ \t]*=[ \t]*\[/m;

function configPath(env: NodeJS.ProcessEnv): string {
  return join(userFolder("codex", env), "config.toml");
}

function entryFor(root: string): string {
  return `\n  ${JSON.stringify(root)}, ${MARK}\n`;
}

function withList(path: string, text: string): string {
  if (LIST_OPENING.test(text)) return text;
  const ended = text === "" || text.endsWith("\n") ? text : `${text}\n`;
  if (HEADER.test(ended)) return ended.replace(HEADER, (header) => header + OUR_LIST);
  if (!/^[ \t]*"?sandbox_workspace_write\b/m.test(text)) return ended + OUR_TABLE + OUR_LIST;
  throw new Failure(`Cannot edit "${path}": add writable_roots = [] to its sandbox_workspace_write settings first`);
}

function checked(path: string, text: string): string {
  try {
    // Node has no TOML parser, so the single-file scripts go without this check there.
    globalThis.Bun?.TOML.parse(text);
    return text;
  } catch (error) {
    throw new CorruptFile(path, `it is not valid TOML (${describeError(error)})`);
  }
}

export function isWritableRoot(root: string, env: NodeJS.ProcessEnv): boolean {
  const text = readText(configPath(env))?.replaceAll("\r\n", "\n") ?? "";
  const opening = LIST_OPENING.exec(text);
  const list = opening
    ? /^(?:"(?:\\.|[^"\\])*"|'[^']*'|#.*|[^\]])*/.exec(text.slice(opening.index + opening[0].length))
    : undefined;
  const items: string[] = list?.[0].match(/"(?:\\.|[^"\\])*"|'[^']*'|#.*/g) ?? [];
  return items.includes(JSON.stringify(root)) || items.includes(`'${root}'`);
}

export function planAddRoot(root: string, env: NodeJS.ProcessEnv): Change[] {
  const path = configPath(env);
  if (isWritableRoot(root, env)) return [];
  const add = (text = "") =>
    withList(path, checked(path, text)).replace(LIST_OPENING, (opening) => opening + entryFor(root));
  return planEdit(path, (text) => checked(path, add(text)), 0o600);
}

/** Takes back only what `planAddRoot` put in. */
export function planRemoveRoot(root: string, env: NodeJS.ProcessEnv): Change[] {
  return planEdit(configPath(env), (text) => {
    if (!text?.includes(entryFor(root))) return text;
    const rest = text.replace(entryFor(root), "");
    const [before = "", after] = rest.replace(OUR_LIST, "").split(OUR_TABLE);
    // Our table stays if the user has since put keys in it.
    const isTableEmpty = after !== undefined && /^\s*(\[|$)/.test(after);
    return (isTableEmpty ? before + after : rest.replace(OUR_LIST, "")) || undefined;
  });
}
