/** The pointer file, by which a folder elsewhere joins a control repo's pool. */
import { dirname, join, relative, resolve, sep } from "node:path";
import { CorruptFile } from "../../base/errors.ts";
import { readText } from "../../base/files.ts";

export function pointerPath(folder: string): string {
  return join(folder, ".agentchute-control-repo");
}

/**
 * The absolute path that the pointer at `path` names, or `undefined` if there is no such file.
 *
 * @throws {CorruptFile} Unless it holds exactly one path.
 */
export function readPointer(path: string): string | undefined {
  const lines = readText(path)?.split(/[\r\n]/);
  if (!lines) return undefined;
  const [target, ...others] = lines.map((line) => line.trim()).filter((line) => line && !line.startsWith("#"));
  if (target?.includes("\0")) throw new CorruptFile(path, "it is not UTF-8 text");
  if (!target || others.length > 0) throw new CorruptFile(path, "it must hold exactly one path");
  return resolve(dirname(path), target);
}

/** A pointer from `folder` to `controlRepo`: relative, so that the two can move together, unless they share only `/`. */
export function formatPointer(folder: string, controlRepo: string): string {
  const isNear = folder.split(sep)[1] === controlRepo.split(sep)[1];
  const path = isNear ? relative(folder, controlRepo) : controlRepo;
  return `${/^[#\s]/.test(path) ? "./" : ""}${path}\n`;
}
