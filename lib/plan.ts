/** Changes to files that belong to the user: worked out first, so that they can be shown before any is made. */
import { chmodSync, lstatSync, mkdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { realPath } from "./checkout.ts";
import { visible } from "./display.ts";
import { CorruptFile, ignoring } from "./errors.ts";
import { removeFile, replaceFile } from "./files.ts";
import { decodeUtf8 } from "./input.ts";

export interface Change {
  path: string;
  /** `undefined`: the file does not exist. */
  before: string | undefined;
  /** `undefined`: the file is to be deleted. */
  after: string | undefined;
  /** Permissions if the file is created. Default: 0644. */
  mode?: number;
}

const BOM = "\ufeff";

/**
 * The change that `edit` makes to the file at `path`, or none. `edit` sees LF line ends and no BOM, and the file keeps
 * whichever it had.
 */
export function planEdit(
  path: string,
  edit: (text: string | undefined) => string | undefined,
  mode?: number,
): Change[] {
  const bytes = ignoring(["ENOENT"], () => readFileSync(path));
  const decoded = bytes && decodeUtf8(bytes);
  if (bytes && decoded === undefined) throw new CorruptFile(path, "it is not UTF-8 text");
  const before = bytes?.toString();
  const isCrlf = decoded?.includes("\r\n") && !/(?<!\r)\n/.test(decoded);
  const plain = isCrlf ? decoded?.replaceAll("\r\n", "\n") : decoded;
  const edited = edit(plain);
  if (edited === plain) return [];
  const restored = isCrlf ? edited?.replaceAll("\n", "\r\n") : edited;
  return [{ path, before, after: restored !== undefined && before?.startsWith(BOM) ? BOM + restored : restored, mode }];
}

/** The path of `change`, then the lines that it takes out and puts in. */
export function describeChange({ path, before, after }: Change): string {
  const [old, next] = [before?.trimEnd().split("\n") ?? [], after?.trimEnd().split("\n") ?? []];
  // Lines that both versions start or end with are left out.
  while (old.length > 0 && old[0] === next[0]) [old.shift(), next.shift()];
  while (old.length > 0 && old.at(-1) === next.at(-1)) [old.pop(), next.pop()];
  const lines = [...old.map((line) => `  - ${line}`), ...next.map((line) => `  + ${line}`)];
  return visible([summarizeChange({ path, before, after }), ...lines].join("\n"));
}

/** What `change` does, in one line. */
export function summarizeChange({ path, before, after }: Change): string {
  return visible(`${before === undefined ? "create" : after === undefined ? "remove" : "update"} ${path}`);
}

/** Makes `change` atomically. An existing file keeps its mode, and a symlink keeps pointing where it did. */
export function applyChange({ path, after, mode = 0o644 }: Change): void {
  const isLink = lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
  const target = isLink ? realPath(resolve(realPath(dirname(path)), readlinkSync(path))) : path;
  if (after === undefined) {
    removeFile(path);
    return;
  }
  mkdirSync(dirname(target), { recursive: true });
  const kept = statSync(target, { throwIfNoEntry: false })?.mode;
  replaceFile(target, after, { mode: kept ?? mode, durable: true });
  // The umask may have narrowed it.
  if (kept !== undefined) chmodSync(target, kept);
}
