/** Puts versions back. What was in their place is a version too, so a restore can be undone. */

import { chmodSync, mkdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Caller } from "../../agents/client.ts";
import { noteInJournal } from "../../agents/journal.ts";
import { notify } from "../../agents/notices.ts";
import { type Place, teamOf } from "../../agents/place.ts";
import { liveAgent } from "../../agents/record.ts";
import { realPath } from "../../base/checkout.ts";
import { few, oneLine, visible } from "../../base/display.ts";
import { eachReporting, Failure, hasCode, type Log } from "../../base/errors.ts";
import { createFile, DRAFT_PREFIX, handOver, handOverFolders, removeFile } from "../../base/files.ts";
import { git, runGit } from "../git.ts";
import { contentOf, copyPath, hasCopy, hashOfContent, isLink, readCopy, stampOfFile, statOf } from "./copies.ts";
import { appendVersions, checkoutFolder, newVersion, newVersionId, type Version, workFolder } from "./log.ts";
import { closeLosses, type Loss } from "./losses.ts";
import { folderForGit, isRemovedCheckout, NOBODY, type Stat, updatePresent, type Work } from "./present.ts";
import { type Keeper, openKeeperAt } from "./prune.ts";

/** A version, with where it was and what became of it. */
export interface Kept {
  place: Place;
  version: Version;
  /** The version that took its place, if any has. */
  next?: Version;
  /** Set while it is on the list of losses. */
  loss?: Loss;
  /** It is or was a loss, so the edits made since are kept, however many are sent to restore it. */
  wasLost?: boolean;
}

function refusal({ version }: Kept, reason: string): Failure {
  return new Failure(`Cannot restore "${oneLine(version.path)}": ${reason}`);
}

function wayOut({ version: { id } }: Kept): string {
  return `nothing was changed. "restore ${id} --diff" shows the copy beside the file, and "restore ${id} --to FILE" writes it out`;
}

/** The file as the commit `base` has it, and as a checkout would write it. */
function committedBytes({ place, version }: Kept, base = version.base): Buffer | undefined {
  const folder = folderForGit(place);
  const shown = base && folder && runGit(folder, ["cat-file", "--filters", `${base}:${version.path}`]);
  return shown && shown.status === 0 ? shown.stdout : undefined;
}

/** The kept content, or `undefined` where there was no file. */
function bytesOf(kept: Kept): Buffer | undefined {
  const { hash, mode, kind } = kept.version;
  const bytes =
    readCopy(workFolder(kept.place), hash) ?? (kind === "committed" && mode !== 0 ? committedBytes(kept) : undefined);
  if (bytes || mode === 0) return bytes;
  if (hash) throw refusal(kept, "its copy has been deleted or damaged, or there was no room for one");
  throw refusal(kept, "no copy was kept, as for any file over 5 MiB");
}

/** The hash of `bytes`, if they are kept. */
function keep(keeper: Keeper, bytes: Buffer | undefined): string | undefined {
  const hash = bytes && hashOfContent(bytes);
  return hash && keeper.put(hash, bytes) ? hash : undefined;
}

/** The lost content with the edits that the file has had since. */
function merged(kept: Kept, keeper: Keeper, now: Stat & { hash?: string }): Buffer {
  const { place, version, next, loss } = kept;
  const work = workFolder(place);
  const isText = version.mode !== 0 && !isLink(version.mode) && !isLink(now.mode);
  // The file has been edited from what the loss left, or else was first put back as committed.
  const bases = [() => loss?.left ?? next?.hash, () => keep(keeper, committedBytes(kept, next?.base ?? version.base))];
  for (const baseOf of isText ? bases : []) {
    const base = baseOf();
    if (!hasCopy(work, base)) continue;
    const sides = [now.hash, base, version.hash].map((hash) => copyPath(work, hash));
    const { status, stdout } =
      base === now.hash ? { status: 0, stdout: bytesOf(kept) } : runGit("/", ["merge-file", "-p", "-q", ...sides]);
    if (status === 0 && stdout) return stdout;
  }
  throw refusal(kept, `it conflicts with edits made since; ${wayOut(kept)}`);
}

/** Replaces `file` whole. The draft lies in `draftFolder` if it can, so that a kill leaves nothing in the checkout. */
function write(file: string, bytes: Buffer, mode: number, draftFolder: string): void {
  const draft = join(draftFolder, `${DRAFT_PREFIX}restore-${newVersionId()}`);
  handOverFolders(mkdirSync(dirname(file), { recursive: true }), dirname(file));
  try {
    if (isLink(mode)) symlinkSync(bytes, draft);
    else writeFileSync(draft, bytes, { flag: "wx", mode: 0o600 });
    if (!isLink(mode)) chmodSync(draft, mode & 0o777);
    handOver(draft);
    renameSync(draft, file);
  } catch (error) {
    removeFile(draft);
    if (!hasCode(error, "EXDEV")) throw error;
    write(file, bytes, mode, dirname(file));
  }
}

/** Keeps what `kept` is about to replace, which is the work `before`. Gives the lines for the log, and what to write. */
function prepare(kept: Kept, before: Work | undefined, keeper: Keeper, facts: Pick<Version, "base" | "calls">) {
  const { place, version, next, loss, wasLost } = kept;
  const { path, mode, author } = version;
  const [file, whole] = [join(place.root, path), bytesOf(kept)];
  const stat = stampOfFile(file);
  if (stat.mode === 0 && statOf(file)) throw refusal(kept, `a folder is in its place; ${wayOut(kept)}`);
  if (realPath(dirname(file)) !== dirname(file)) throw refusal(kept, `its folder is now a symlink; ${wayOut(kept)}`);
  const now = { ...stat, path, hash: keep(keeper, contentOf(file, stat)) };
  if (now.mode !== 0 && !now.hash) throw refusal(kept, `what is there now cannot be kept; ${wayOut(kept)}`);

  const isExact = !wasLost || now.mode === 0 || now.hash === (loss?.left ?? next?.hash) || now.hash === version.hash;
  const bytes = isExact ? whole : merged(kept, keeper, now);
  const content = {
    path,
    mode,
    size: bytes?.length ?? 0,
    hash: keep(keeper, bytes) ?? (bytes && hashOfContent(bytes)),
  };
  const restored = newVersion(content, { ...facts, author, restores: wasLost ? version.id : undefined });
  const isLogged = before?.stamp === now.stamp && before.no_copy !== "forgotten";
  const replaced = isLogged ? undefined : newVersion(now, { at: restored.at, base: facts.base, kind: "committed" });
  const versions = content.hash === now.hash && mode === now.mode ? [] : [...(replaced ? [replaced] : []), restored];
  return { ...kept, before, file, bytes, isExact, restored, undo: (replaced ?? before)?.id, versions };
}

/** Replaces the file, enters it among the `known`, tells those whose change that takes back, and says what was done. */
function putBack(step: ReturnType<typeof prepare>, known: Map<string, Work>, caller: Caller): string {
  const { place, version, next, loss, before, file, bytes, isExact, restored, undo } = step;
  const [{ id, path, hash, mode }, name] = [restored, oneLine(restored.path)];
  if (step.versions.length === 0) return `${name} already has that work.`;
  if (bytes) write(file, bytes, mode, checkoutFolder(place));
  else removeFile(file);
  const own = loss?.authors ?? [{ agent: NOBODY, name: "", ...version.author, at: version.at }];
  const others = before?.authors.filter(({ agent }) => !own.some((author) => author.agent === agent)) ?? [];
  const authors = [...(isExact ? [] : others), ...own];
  known.set(path, { id, path, ...stampOfFile(file), hash, authors, state: before?.state, by_tool: true });
  // The agent that caused a loss has been asked to put it back itself.
  const aware = [caller.agent?.id, ...(loss?.calls.map(({ agent }) => agent) ?? [])];
  const displaced = others.filter(
    ({ agent }) => (isExact || next?.author?.agent === agent) && !aware.includes(agent) && liveAgent(agent),
  );
  const text = `${caller.agent?.name ?? "Your user"} restored ${name} to how it was before your change. Read it again; "restore ${undo} --diff" shows your version.`;
  for (const { agent } of displaced) notify(agent, { text });
  const names = few(displaced.map((author) => author.name));
  const cost = names && ` That took back a change by ${names}, who will be told.`;
  const where = isRemovedCheckout(place) ? ` as ${oneLine(file, 1000)}, though that worktree has been removed` : "";
  return `Restored ${name}${where}${isExact ? "" : ", keeping the edits made since"}.${cost} To undo that: restore ${undo}`;
}

/**
 * Puts back the `chosen` versions of one checkout, each with its mode, and gives a line for each. One that conflicts with
 * later edits, or has no copy, goes to `report` and is left as it is. All is in the log before any file changes.
 */
export function restoreVersions(place: Place, chosen: Kept[], caller: Caller, report: Log): string[] {
  return updatePresent(place, (present, folder) => {
    const known = new Map(present.files.map((work) => [work.path, work]));
    const keeper = openKeeperAt(place);
    const facts = {
      base: present.head,
      calls: [{ agent: caller.agent?.id ?? NOBODY, name: caller.name, how: "restore" }],
    };
    const steps = eachReporting(chosen, (kept) => prepare(kept, known.get(kept.version.path), keeper, facts), report);
    keeper.close();
    const versions = steps.flatMap((step) => step.versions);
    appendVersions(folder, versions);
    const done = eachReporting(steps, (step) => ({ ...step.version, line: putBack(step, known, caller) }), report);
    present.files = [...known.values()];
    const back = new Set(done.map(({ path, hash }) => `${hash} ${path}`));
    closeLosses(folder, ({ path, hash }) => back.has(`${hash} ${path}`));
    const text = few(done.map(({ path }) => path));
    if (text) noteInJournal({ kind: "restore", agent: caller.name, text, team: teamOf(place) });
    return done.map(({ line }) => line);
  });
}

/** Writes the copy to the new file `target`. */
export function writeOut(kept: Kept, target: string): void {
  const bytes = bytesOf(kept);
  if (!bytes) throw refusal(kept, "there was no such file then, so there is nothing to write");
  const mode = isLink(kept.version.mode) ? 0o600 : kept.version.mode & 0o777;
  if (statOf(target)?.isCharacterDevice() || target === "/dev/stdout") writeFileSync(target, bytes);
  else if (!createFile(target, bytes, { mode }))
    throw new Failure(`Cannot write "${target}": it exists; name a new file`);
}

/** What the copy has that the file lacks now, as a diff that is safe in a terminal. */
export function diffOfKept(kept: Kept): string {
  const { id, path } = kept.version;
  const file = join(kept.place.root, path);
  const options = ["--no-index", "--no-color", "--no-ext-diff", "--no-textconv"];
  const sides = [stampOfFile(file).mode ? file : "/dev/null", "-"];
  const diff = git("/", ["diff", ...options, "--", ...sides], { okCode: 1, input: bytesOf(kept) ?? "" });
  const at = diff.search(/^@@ /m);
  const body =
    at >= 0 ? diff.slice(at).trimEnd() : /^Binary /m.test(diff) ? "The binary contents differ." : "They are the same.";
  return visible(`--- ${oneLine(path)} (now)\n+++ ${oneLine(path)} (kept, ${id})\n${body}`);
}
