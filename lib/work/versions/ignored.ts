/**
 * Files that git ignores, such as `.env`, are not followed. The small ones that a call names or cleans are held apart
 * while it runs, and enter the log only if it destroyed them.
 */

import { readdirSync, readFileSync, rmSync } from "node:fs";
import { ignoring } from "../../base/errors.ts";
import { makeDirectory, replaceFile } from "../../base/files.ts";
import { covers } from "../../base/glob.ts";
import { hashOf } from "../../base/hash.ts";
import { type GitStatus, stateIn } from "../git.ts";
import { isAtOrBelow } from "../git-calls.ts";
import type { Call } from "./calls.ts";
import { contentOf, hashOfContent, type Keeper, stampOfFile } from "./copies.ts";
import { newVersionId, type Version } from "./log.ts";
import { callsOpenAt, hasChanged, timeOfChange } from "./look.ts";
import { NOBODY, type Present } from "./present.ts";

const MAX_BYTES = 256 * 1024;
const MAX_HELD = 200;
/** An ignored folder with more in it than this is one that a tool fills. */
const MAX_FOLDER_ENTRIES = 50;

function heldFolder(folder: string, { agent, key }: Call): string {
  return `${folder}/held/${hashOf(`${agent} ${key}`)}`;
}

/** The files below the ignored `folder`, which ends in a slash, if they are few. */
function filesOfSmall(root: string, folder: string): string[] {
  const [files, folders] = [[] as string[], [folder]];
  for (const at of folders) {
    const entries =
      ignoring(["ENOENT", "ENOTDIR", "EACCES"], () => readdirSync(`${root}/${at}`, { withFileTypes: true })) ?? [];
    if (files.length + folders.length + entries.length > MAX_FOLDER_ENTRIES) return [];
    for (const entry of entries)
      entry.isDirectory() ? folders.push(`${at}${entry.name}/`) : files.push(at + entry.name);
  }
  return files;
}

/** Holds the ignored files that the `named` globs cover, for `call`. They start at the top of the checkout. */
export function holdIgnored(present: Present, folder: string, call: Call, status: GitStatus, named: string[]): void {
  const { root } = present.place;
  const isNamed = (path: string) =>
    named.some((glob) => (/[*?[{]/.test(glob) ? covers(glob, path) : isAtOrBelow(path, glob)));
  const listed = [...status.states].flatMap(([path, { kind }]) => (kind === "ignored" && isNamed(path) ? path : []));
  const direct = named.filter((path) => stateIn(status, path)?.kind === "ignored");
  const known = new Set(direct.length + listed.length > 0 ? present.files.map(({ path }) => path) : []);
  const loose = listed.filter((path) => !path.endsWith("/"));
  const inner = listed
    .filter((path) => path.endsWith("/"))
    .slice(0, MAX_HELD)
    .flatMap((path) => filesOfSmall(root, path));
  for (const path of new Set([...direct, ...loose, ...inner])) {
    const stat = stampOfFile(`${root}/${path}`);
    const bytes =
      stat.size <= MAX_BYTES &&
      !known.has(path) &&
      (call.held?.length ?? 0) < MAX_HELD &&
      contentOf(`${root}/${path}`, stat);
    if (!bytes) continue;
    const hash = hashOfContent(bytes);
    makeDirectory(heldFolder(folder, call));
    replaceFile(`${heldFolder(folder, call)}/${hash}`, bytes);
    // What lies in an ignored folder is most likely a tool's, which nobody would miss.
    const isMissed = status.states.has(path);
    call.held = [...(call.held ?? []), { ...stat, path, hash, at: timeOfChange(present, path), is_missed: isMissed }];
  }
}

/** Makes uncommitted work of what `call` has destroyed, so that the look that follows finds it gone. Gives its versions. */
export function adoptDestroyed(present: Present, folder: string, call: Call, keeper: Keeper): Version[] {
  return (call.held ?? []).flatMap(({ at, is_missed, ...held }) => {
    const file = `${present.place.root}/${held.path}`;
    if (!hasChanged(present.place.root, held) || present.files.some(({ path }) => path === held.path)) return [];
    const [bytes, now] = [
      ignoring(["ENOENT"], () => readFileSync(`${heldFolder(folder, call)}/${held.hash}`)),
      contentOf(file, stampOfFile(file)),
    ];
    // A file that only grew has lost nothing.
    if (!bytes || now?.subarray(0, bytes.length).equals(bytes) || !keeper.put(held.hash, bytes)) return [];
    const calls = callsOpenAt(present.calls, at).filter((other) => other !== call && other.kind !== "edit");
    const authors = is_missed ? [{ agent: NOBODY, name: "", at, during: calls.map(({ agent }) => agent) }] : [];
    const { stamp: _, ...facts } = held;
    const id = newVersionId();
    present.files.push({ ...held, id, authors, state: { kind: "ignored", isStaged: false } });
    return { id, at, ...facts, calls: calls.map(({ agent, name, how }) => ({ agent, name, how })) };
  });
}

export function dropHeld(folder: string, call: Call): void {
  if (call.held) rmSync(heldFolder(folder, call), { recursive: true, force: true });
  call.held = undefined;
}
