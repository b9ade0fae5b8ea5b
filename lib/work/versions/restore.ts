/** Puts versions back. What was in their place is a version too, so a restore can be undone. */

import { chmodSync, existsSync, mkdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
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
import {
  contentOf,
  copyPath,
  hasCopy,
  hashOfContent,
  isLink,
  type Keeper,
  readCopy,
  stampOfFile,
  statOf,
} from "./copies.ts";
import { appendVersions, checkoutFolder, newVersionId, type Version, workFolder } from "./log.ts";
import { closeLosses, type Loss } from "./losses.ts";
import { openKeeperAt } from "./observe.ts";
import { isRemovedCheckout, NOBODY, type Present, type Stat, updatePresent, type Work } from "./present.ts";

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
  const folder = isRemovedCheckout(place) ? place.repository : place.root;
  const shown =
    base && folder && existsSync(folder) && runGit(folder, ["cat-file", "--filters", `${base}:${version.path}`]);
  return shown && shown.status === 0 ? shown.stdout : undefined;
}

/** The kept content, or `undefined` where there was no file. */
function bytesOf(kept: Kept): Buffer | undefined {
  const { hash, mode, kind } = kept.version;
  const bytes =
    readCopy(workFolder(kept.place), hash) ?? (kind === "committed" && mode !== 0 ? committedBytes(kept) : undefined);
  if (bytes || mode === 0) return bytes;
  throw refusal(
    kept,
    hash
      ? "its copy has been deleted or damaged, or there was no room for one"
      : "no copy was kept, as for any file over 5 MiB",
  );
}

/** The lost content with the edits that the file has had since. */
function merged(kept: Kept, keeper: Keeper, now: Stat & { hash?: string }): Buffer {
  const { place, version, next, loss } = kept;
  const work = workFolder(place);
  function committed(): string | undefined {
    const bytes = committedBytes(kept, next?.base ?? version.base);
    return bytes && keeper.put(hashOfContent(bytes), bytes) ? hashOfContent(bytes) : undefined;
  }
  // The file has been edited from what the loss left, or else was first put back as committed.
  for (const baseOf of version.mode === 0 || isLink(version.mode) || isLink(now.mode)
    ? []
    : [() => loss?.left ?? next?.hash, committed]) {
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

/** Keeps and logs what `kept` is about to replace, and gives the step that replaces it and reports that. */
function prepare(
  kept: Kept,
  present: Present,
  known: Map<string, Work>,
  keeper: Keeper,
  caller: Caller,
  log: Version[],
): () => string {
  const { place, version, next, loss } = kept;
  const { path, mode } = version;
  const [file, name, whole] = [join(place.root, path), oneLine(path), bytesOf(kept)];
  const stat = stampOfFile(file);
  if (stat.mode === 0 && statOf(file)) throw refusal(kept, `a folder is in its place; ${wayOut(kept)}`);
  if (realPath(dirname(file)) !== dirname(file)) throw refusal(kept, `its folder is now a symlink; ${wayOut(kept)}`);
  const there = contentOf(file, stat);
  const now = { ...stat, hash: there && hashOfContent(there) };
  if (stat.mode !== 0 && !(there && keeper.put(hashOfContent(there), there)))
    throw refusal(kept, `what is there now cannot be kept; ${wayOut(kept)}`);

  const isExact =
    !kept.wasLost || now.mode === 0 || now.hash === (loss?.left ?? next?.hash) || now.hash === version.hash;
  const bytes = isExact ? whole : merged(kept, keeper, now);
  const hash = bytes && hashOfContent(bytes);
  if (hash === now.hash && mode === now.mode) return () => `${name} already has that work.`;
  if (bytes && hash) keeper.put(hash, bytes);
  const before = known.get(path);
  const facts = { at: Date.now(), path, base: present.head };
  const undo = before?.stamp === now.stamp && before.no_copy !== "forgotten" ? before.id : newVersionId();
  if (undo !== before?.id)
    log.push({ ...facts, id: undo, hash: now.hash, mode: now.mode, size: now.size, calls: [], kind: "committed" });
  const calls = [{ agent: caller.agent?.id ?? NOBODY, name: caller.name, how: "restore" }];
  const restored = {
    ...facts,
    id: newVersionId(),
    hash,
    mode,
    size: bytes?.length ?? 0,
    calls,
    author: version.author,
    restores: kept.wasLost ? version.id : undefined,
  };
  log.push(restored);

  return () => {
    if (bytes) write(file, bytes, mode, checkoutFolder(place));
    else removeFile(file);
    const own = loss?.authors ?? [{ agent: NOBODY, name: "", ...version.author, at: version.at }];
    const others = before?.authors.filter(({ agent }) => !own.some((author) => author.agent === agent)) ?? [];
    const authors = [...(isExact ? [] : others), ...own];
    known.set(path, {
      id: restored.id,
      path,
      ...stampOfFile(file),
      hash,
      authors,
      state: before?.state,
      by_tool: true,
    });
    // The agent that caused a loss has been asked to put it back itself.
    const aware = [caller.agent?.id, ...(loss?.calls.map(({ agent }) => agent) ?? [])];
    const displaced = others.filter(
      ({ agent }) => (isExact || next?.author?.agent === agent) && !aware.includes(agent) && liveAgent(agent),
    );
    const text = `${caller.agent?.name ?? "Your user"} restored ${name} to how it was before your change. Read it again; "restore ${undo} --diff" shows your version.`;
    for (const { agent } of displaced) notify(agent, { text });
    const cost =
      displaced.length > 0
        ? ` That took back a change by ${few(displaced.map((author) => author.name))}, who will be told.`
        : "";
    const where = isRemovedCheckout(place) ? ` as ${oneLine(file, 1000)}, though that worktree has been removed` : "";
    return `Restored ${name}${where}${isExact ? "" : ", keeping the edits made since"}.${cost} To undo that: restore ${undo}`;
  };
}

/**
 * Puts back the `chosen` versions of one checkout, each with its mode, and gives a line for each. One that conflicts with
 * later edits, or has no copy, goes to `report` and is left as it is.
 */
export function restoreVersions(place: Place, chosen: Kept[], caller: Caller, report: Log): string[] {
  return updatePresent(place, (present, folder) => {
    const [known, keeper, log] = [
      new Map(present.files.map((work) => [work.path, work])),
      openKeeperAt(place),
      [] as Version[],
    ];
    const steps = eachReporting(
      chosen,
      (kept) => ({ kept, apply: prepare(kept, present, known, keeper, caller, log) }),
      report,
    );
    keeper.close();
    appendVersions(folder, log);
    const done = eachReporting(steps, ({ kept, apply }) => ({ ...kept.version, line: apply() }), report);
    present.files = [...known.values()];
    const back = new Set(done.map(({ path, hash }) => `${hash} ${path}`));
    closeLosses(folder, ({ path, hash }) => back.has(`${hash} ${path}`));
    if (done.length > 0)
      noteInJournal({
        kind: "restore",
        agent: caller.name,
        text: few(done.map(({ path }) => path)),
        team: teamOf(place),
      });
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
  const sides = [stampOfFile(file).mode ? file : "/dev/null", "-"];
  const diff = git("/", ["diff", "--no-index", "--no-color", "--no-ext-diff", "--no-textconv", "--", ...sides], {
    okCode: 1,
    input: bytesOf(kept) ?? "",
  });
  const at = diff.search(/^@@ /m);
  const body =
    at >= 0 ? diff.slice(at).trimEnd() : /^Binary /m.test(diff) ? "The binary contents differ." : "They are the same.";
  return visible(`--- ${oneLine(path)} (now)\n+++ ${oneLine(path)} (kept, ${id})\n${body}`);
}
