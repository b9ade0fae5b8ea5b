/** Puts lost work back. */
import { chmodSync, existsSync, mkdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { noteInJournal } from "../../agents/journal.ts";
import { personsName } from "../../agents/names.ts";
import { realPath } from "../../base/checkout.ts";
import { oneLine, visible } from "../../base/display.ts";
import { Failure, hasCode } from "../../base/errors.ts";
import { createFile, DRAFT_PREFIX, removeFile } from "../../base/files.ts";
import { handOver, handOverFolders } from "../../base/ownership.ts";
import { GUARD, post } from "../../watch-hooks/mailbox.ts";
import { agentOf } from "../../watch-hooks/registry.ts";
import { nameOf, placeOf, readRoster } from "../../watch-hooks/roster.ts";
import { attempt, type Settings } from "../../watch-hooks/settings.ts";
import { git, readObjects, runGit } from "../git.ts";
import { type Editor, type Inventory, nextOrder, updateInventory, type Version } from "../guards/inventory.ts";
import { copyPath, hasCopy, keptPath, readCopy } from "./copies.ts";
import { isOutOfDate, look } from "./look.ts";
import { addLoss, closeLoss, type Loss, readLoss } from "./losses.ts";
import { contentOf, isLink, type Keeper, openKeeper, statOf, versionOf } from "./versions.ts";

/** How the record of a restore, by which it can be undone, says what happened. */
export const RESTORE = "restore";

function refusal({ path }: Loss, reason: string): Failure {
  return new Failure(`Cannot restore "${oneLine(path)}": ${reason}`);
}

function wayOut({ id }: Loss): string {
  return `nothing was changed. "restore ${id} --diff" shows the copy beside the file, and "restore ${id} --to FILE" writes it out`;
}

/** The kept content, or `undefined` where the work was to delete the file. */
function keptOf(settings: Settings, loss: Loss): Buffer | undefined {
  const bytes = readCopy(settings, loss.content);
  if (bytes || loss.mode === 0) return bytes;
  throw refusal(
    loss,
    loss.content ? "its copy has been deleted or damaged" : "no copy was kept, as for any file over 5 MiB",
  );
}

/** The kept content with the edits that `now` has had since the loss. */
function merged(settings: Settings, keeper: Keeper, loss: Loss, now: Version): Buffer {
  const committed = () => {
    const bytes =
      loss.base && attempt(settings, () => readObjects(loss.checkout, [loss.base ?? ""]).get(loss.base ?? ""));
    return bytes ? keeper.put(bytes) : undefined;
  };
  // The file has been edited from what the loss left, or else was first put back as committed.
  for (const baseOf of loss.mode === 0 || isLink(loss.mode) || isLink(now.mode) ? [] : [() => loss.left, committed]) {
    const base = baseOf();
    if (!hasCopy(settings, base)) continue;
    const sides = [now.hash, base, loss.content].map((hash) => copyPath(settings, hash));
    const { status, stdout } =
      base === now.hash
        ? { status: 0, stdout: keptOf(settings, loss) }
        : runGit("/", ["merge-file", "-p", "-q", ...sides]);
    if (status === 0 && stdout) return stdout;
  }
  throw refusal(loss, `it conflicts with edits made since; ${wayOut(loss)}`);
}

/** Replaces `file` whole. The draft lies in `draftFolder` if it can, so that a kill leaves nothing in the checkout. */
function write(file: string, bytes: Buffer, mode: number, draftFolder: string): void {
  const draft = join(draftFolder, `${DRAFT_PREFIX}restore-${crypto.randomUUID()}`);
  handOverFolders(mkdirSync(dirname(file), { recursive: true }), dirname(file));
  try {
    if (isLink(mode)) symlinkSync(bytes, draft);
    else writeFileSync(draft, bytes, { flag: "wx", mode: 0o600, flush: true });
    if (!isLink(mode)) chmodSync(draft, mode & 0o777);
    handOver(draft);
    renameSync(draft, file);
  } catch (error) {
    removeFile(draft);
    if (!hasCode(error, "EXDEV")) throw error;
    write(file, bytes, mode, dirname(file));
  }
}

/** Tells the live agents among `editors`, other than the `aware` ones, that `undo` holds their version. Gives their names. */
function tellDisplaced(settings: Settings, editors: Editor[], undo: Loss, aware: (string | null)[]): string[] {
  const roster = readRoster(settings);
  return roster.flatMap((entry) => {
    const name = nameOf(agentOf(entry), roster);
    if (aware.includes(name) || !editors.some(({ agent }) => agent === agentOf(entry))) return [];
    const text = `${undo.by ?? "Your user"} restored ${oneLine(undo.path)} to how it was before your change. Read it again; "restore ${undo.id} --diff" shows your version.`;
    post(settings, entry.session_id, GUARD, text);
    return oneLine(name);
  });
}

function putBack(settings: Settings, inventory: Inventory, loss: Loss, by: string | null): string {
  const file = join(loss.checkout, loss.path);
  const name = oneLine(loss.path);
  const kept = keptOf(settings, loss);
  const now = versionOf(file);
  if (now.mode === 0 && statOf(file)) throw refusal(loss, `a folder is in its place; ${wayOut(loss)}`);
  if (realPath(dirname(file)) !== dirname(file)) throw refusal(loss, `its folder is now a symlink; ${wayOut(loss)}`);

  const keeper = openKeeper(settings, true);
  const present = contentOf(file, now);
  now.hash = present && keeper.put(present);
  if (now.mode !== 0 && !hasCopy(settings, now.hash))
    throw refusal(loss, `what is there now cannot be kept; ${wayOut(loss)}`);
  const isUntouched = now.mode === 0 || now.hash === loss.left || now.hash === loss.content;
  const bytes = isUntouched ? kept : merged(settings, keeper, loss, now);
  const hash = bytes && keeper.put(bytes);
  keeper.close();
  if (hash === now.hash && loss.mode === now.mode) return `${name} already has that work.`;

  const before = inventory.files.find(({ path }) => path === loss.path);
  const editors = before?.editors.map((editor) => ({ ...editor })) ?? [];
  const facts = {
    path: loss.path,
    checkout: loss.checkout,
    team: loss.team,
    owner: null,
    by,
    how: `${RESTORE} ${loss.id}`,
  };
  const undo = addLoss(
    settings,
    {
      ...facts,
      size: now.size,
      mode: now.mode,
      content: now.hash,
      left: hash,
      order: nextOrder(inventory),
      base: loss.base,
      editors,
    },
    "changes",
  );
  if (bytes) write(file, bytes, loss.mode, keptPath(settings));
  else removeFile(file);

  const isLater = ({ agent, at }: Editor) => !loss.editors.some((editor) => editor.agent === agent && editor.at >= at);
  const displaced = editors
    .filter(isLater)
    .filter(({ spans }) => isUntouched || spans?.some(([, to]) => to === loss.left));
  const staying = isUntouched
    ? []
    : editors.filter(({ agent }) => !loss.editors.some((editor) => editor.agent === agent));
  const work = {
    ...before,
    path: loss.path,
    editors: [...staying, ...loss.editors],
    seen: { ...versionOf(file), hash },
    by_tool: true,
  };
  inventory.files = [
    ...inventory.files.filter((other) => other !== before),
    ...(work.editors.length > 0 ? [work] : []),
  ];
  noteInJournal({ kind: "restore", agent: by ?? personsName(process.env), text: name, team: loss.team });
  // The agent that caused a loss has been asked to put it back itself.
  const aware = [by, readLoss(settings, loss.id)?.by ?? null];
  const told = attempt(settings, () => tellDisplaced(settings, displaced, undo, aware)) ?? [];
  const cost = told.length > 0 ? ` That took back a change by ${told.join(" and ")}, who will be told.` : "";
  return `Restored ${name}${isUntouched ? "" : ", keeping the edits made since"}.${cost} To undo that: restore ${undo.id}`;
}

/**
 * Puts the work back with its mode, keeping edits made since, and gives a line that says so.
 *
 * @throws {Failure} With nothing changed, if those edits conflict with it or there is no copy.
 */
export function restore(settings: Settings, loss: Loss, by: string | null): string {
  if (!existsSync(loss.checkout)) throw refusal(loss, `${oneLine(loss.checkout)} is gone; ${wayOut(loss)}`);
  const found = placeOf(loss.checkout);
  const place = found.repo_key === loss.checkout ? found : { repo_key: loss.checkout };
  const report = updateInventory(settings, place, (inventory) => {
    const file = inventory.files.filter(({ path }) => path === loss.path);
    if (isOutOfDate({ ...inventory, files: file, calls: [] })) look(settings, place, inventory, { paths: [loss.path] });
    return putBack(settings, inventory, loss, by);
  });
  closeLoss(settings, loss);
  return report;
}

/** Writes the copy to the new file `target`. */
export function writeOut(settings: Settings, loss: Loss, target: string): void {
  const bytes = keptOf(settings, loss);
  if (!bytes) throw refusal(loss, "the work was to delete it, so there is nothing to write");
  const mode = isLink(loss.mode) ? 0o600 : loss.mode & 0o777;
  if (statOf(target)?.isCharacterDevice() || target === "/dev/stdout") writeFileSync(target, bytes);
  else if (!createFile(target, bytes, { mode }))
    throw new Failure(`Cannot write "${target}": it exists; name a new file`);
}

/** What the copy has that the file lacks now, as a diff that is safe in a terminal. */
export function diffOf(settings: Settings, loss: Loss): string {
  const file = join(loss.checkout, loss.path);
  const sides = [
    versionOf(file).mode ? file : "/dev/null",
    keptOf(settings, loss) ? copyPath(settings, loss.content) : "/dev/null",
  ];
  const diff = git("/", ["diff", "--no-index", "--no-color", "--no-ext-diff", "--no-textconv", "--", ...sides], {
    okCode: 1,
  });
  const at = diff.search(/^@@ /m);
  const body =
    at >= 0 ? diff.slice(at).trimEnd() : /^Binary /m.test(diff) ? "The binary contents differ." : "They are the same.";
  return visible(`--- ${oneLine(loss.path)} (now)\n+++ ${oneLine(loss.path)} (kept, ${loss.id})\n${body}`);
}
