/**
 * Files that git ignores, such as `.env`, are not followed. The small ones that a call names or cleans are held apart
 * while it runs, and enter the log only if it destroyed them.
 */

import { readdirSync, readFileSync, rmSync } from "node:fs";
import { relative } from "node:path";
import { ignoring } from "../../base/errors.ts";
import { replaceFile } from "../../base/files.ts";
import { covers } from "../../base/glob.ts";
import { hashOf } from "../../base/hash.ts";
import { runsOf } from "../../base/shell-runs.ts";
import type { ToolCall } from "../../clients/host.ts";
import { type GitStatus, stateIn } from "../git.ts";
import { isAtOrBelow, runsGit } from "../git-calls.ts";
import { type Call, namedBy } from "./calls.ts";
import { contentOf, hasChanged, hashOfContent, stampOfFile } from "./copies.ts";
import { checkoutFolder, newVersion, type Version, witnessOf } from "./log.ts";
import { timeOfChange } from "./look.ts";
import { callsOpenAt, NOBODY, type Present } from "./present.ts";
import type { Keeper } from "./prune.ts";

const MAX_BYTES = 256 * 1024;
const MAX_HELD = 200;
/** An ignored folder with more in it than this is one that a tool fills. */
const MAX_FOLDER_ENTRIES = 50;

function heldFolder({ place }: Present, { agent, key }: Call): string {
  return `${checkoutFolder(place)}/held/${hashOf(`${agent} ${key}`)}`;
}

function isFollowed({ files }: Present, path: string): boolean {
  return files.some((work) => work.path === path);
}

/** The files below the ignored `folder`, which ends in a slash, if they are few. */
function filesOfSmall(root: string, folder: string): string[] {
  const files: string[] = [];
  const folders = [folder];
  for (const at of folders) {
    const entries =
      ignoring(["ENOENT", "ENOTDIR", "EACCES"], () => readdirSync(`${root}/${at}`, { withFileTypes: true })) ?? [];
    if (files.length + folders.length + entries.length > MAX_FOLDER_ENTRIES) return [];
    for (const entry of entries)
      entry.isDirectory() ? folders.push(`${at}${entry.name}/`) : files.push(at + entry.name);
  }
  return files;
}

/** The paths and globs at `root` whose ignored files the shell line of `tool` may destroy. An empty one covers all. */
function globsAtRisk(tool: ToolCall | undefined, root: string): string[] {
  const isCleaning = runsGit(tool, /^(clean .*-\w*[xX]|stash .*(-a\b|--all)|worktree remove)/);
  const isRemoving = runsOf(tool).runs.some(({ program }) => program === "rm");
  const named = namedBy(tool).flatMap((path) =>
    isAtOrBelow(root, path) ? (isRemoving ? "" : []) : relative(root, path),
  );
  return [...named.filter((path) => !path.startsWith("../")), ...(isCleaning ? [""] : [])];
}

/** Holds the ignored files that `call` may destroy: an edit tool's `paths`, or those within reach of a shell line. */
export function holdIgnored(
  present: Present,
  call: Call,
  status: GitStatus,
  tool: ToolCall | undefined,
  paths?: string[],
): void {
  const { root } = present.place;
  const named = paths ?? globsAtRisk(tool, root);
  const isNamed = (path: string) =>
    named.some((glob) => (/[*?[{]/.test(glob) ? covers(glob, path) : isAtOrBelow(path, glob)));
  const listed = [...status.states].flatMap(([path, { kind }]) => (kind === "ignored" && isNamed(path) ? path : []));
  const direct = named.filter((path) => stateIn(status, path)?.kind === "ignored");
  const inner = listed.filter((path) => path.endsWith("/")).slice(0, MAX_HELD);
  for (const path of new Set([...direct, ...listed, ...inner.flatMap((folder) => filesOfSmall(root, folder))])) {
    if (call.held?.length === MAX_HELD) break;
    const stat = stampOfFile(`${root}/${path}`);
    const bytes = stat.size <= MAX_BYTES && !isFollowed(present, path) && contentOf(`${root}/${path}`, stat);
    if (!bytes) continue;
    const hash = hashOfContent(bytes);
    replaceFile(`${heldFolder(present, call)}/${hash}`, bytes);
    // What lies in an ignored folder is most likely a tool's, which nobody would miss.
    const is_missed = status.states.has(path);
    call.held = [...(call.held ?? []), { ...stat, path, hash, at: timeOfChange(present, path), is_missed }];
  }
}

/** Makes uncommitted work of what `call` has destroyed, so that the look that follows finds it gone. Gives its versions. */
export function adoptDestroyed(present: Present, call: Call, keeper: Keeper): Version[] {
  return (call.held ?? []).flatMap(({ at, is_missed, ...held }) => {
    if (!hasChanged(present.place.root, held) || isFollowed(present, held.path)) return [];
    const bytes = ignoring(["ENOENT"], () => readFileSync(`${heldFolder(present, call)}/${held.hash}`));
    const now = contentOf(`${present.place.root}/${held.path}`);
    // A file that only grew has lost nothing.
    if (!bytes || now?.subarray(0, bytes.length).equals(bytes) || !keeper.put(held.hash, bytes)) return [];
    const calls = callsOpenAt(present, at).filter((other) => other !== call && other.kind !== "edit");
    const authors = is_missed ? [{ agent: NOBODY, name: "", at, during: calls.map(({ agent }) => agent) }] : [];
    const version = newVersion(held, { at, calls: calls.map(witnessOf) });
    present.files.push({ ...held, id: version.id, authors, state: { kind: "ignored", isStaged: false } });
    return version;
  });
}

export function dropHeld(present: Present, call: Call): void {
  if (call.held) rmSync(heldFolder(present, call), { recursive: true, force: true });
  call.held = undefined;
}
