/** Who touched what, and whether it is still uncommitted. */
import { statSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import { realPath } from "../../checkout.ts";
import type { HookEvent } from "../../hosts/host.ts";
import { type Place, placeOf } from "../roster.ts";
import type { Settings } from "../settings.ts";
import type { FileState } from "./git.ts";
import {
  type Edit,
  type FileRecord,
  listOpenRecords,
  listRecords,
  updateRecord,
  type WorkRecords,
  workRecordsOf,
} from "./work-records.ts";

const MAX_PATH_LENGTH = 4096;

/** A file by its checkout and its path from the top of that. */
export interface Target {
  place: Place;
  work: WorkRecords;
  path: string;
}

/** An uncommitted edit. */
export type OpenEdit = Edit & FileState & { path: string };

/** The files that an edit tool's call changes. One that is in no repository counts only under the session's folder. */
export function targetsOf(settings: Settings, { tool, cwd }: HookEvent): Target[] {
  return (tool?.paths ?? []).flatMap((name) => {
    if (name.length > MAX_PATH_LENGTH || name.includes("\0")) return [];
    const file = realPath(resolve(cwd, name));
    const around = placeOf(dirname(file));
    const place = around.repository ? around : { repo_key: realPath(cwd) };
    const path = relative(place.repo_key, file);
    return /^(\.\.|\.git)?(\/|$)/.test(path) ? [] : [{ place, work: workRecordsOf(settings, place), path }];
  });
}

export function recordEdit({ work, place, path }: Target, agent: string): FileRecord {
  const edit = { agent, root: place.repo_key, at: Date.now(), is_settled: false };
  return updateRecord(work, path, ({ edits }) => ({
    edits: [...edits.filter((other) => other.agent !== agent || other.root !== edit.root), edit],
  }));
}

/** The edits in `records` that were made in the checkout `root` and are not known to be committed or restored. */
export function unsettledEdits(records: FileRecord[], root: string): (Edit & { path: string })[] {
  return records.flatMap(({ path, edits }) =>
    edits.filter((edit) => edit.root === root && !edit.is_settled).map((edit) => ({ ...edit, path })),
  );
}

/** Those of `edits` that git says are uncommitted in the checkout at `place`. Outside git, that is all of them. */
export async function stillOpen(place: Place, edits: (Edit & { path: string })[]): Promise<OpenEdit[]> {
  if (edits.length === 0 || !statSync(place.repo_key, { throwIfNoEntry: false })) return [];
  if (!place.repository) return edits.map((edit) => ({ ...edit, kind: "untracked", isStaged: false }));
  const { uncommitted } = await import("./git.ts");
  const states = uncommitted(place.repo_key, [...new Set(edits.map(({ path }) => path))]);
  return edits.flatMap((edit) => {
    const state = states.get(edit.path);
    return state ? [{ ...edit, ...state }] : [];
  });
}

/**
 * As `stillOpen`, and notes the others as settled, which also ends the pauses for their files.
 * `edits` defaults to all in the checkout. `afterStash` says that a stash is what took them away.
 */
export async function settle(
  work: WorkRecords,
  place: Place,
  { edits, afterStash }: { edits?: (Edit & { path: string })[]; afterStash?: boolean },
): Promise<OpenEdit[]> {
  const candidates = edits ?? unsettledEdits(listOpenRecords(work), place.repo_key);
  const askedAt = Date.now();
  const open = await stillOpen(place, candidates);
  const openPaths = new Set(open.map(({ path }) => path));
  // An edit made while git was looking is not covered by its answer.
  const isCovered = ({ root, at }: { root: string; at: number }) => root === place.repo_key && at < askedAt;
  const settled = (edit: Edit) =>
    isCovered(edit) && !edit.is_settled ? { ...edit, is_settled: true, is_stashed: afterStash || undefined } : edit;
  for (const path of new Set(candidates.map((edit) => edit.path).filter((path) => !openPaths.has(path)))) {
    updateRecord(work, path, (record) => ({
      edits: record.edits.map(settled),
      pauses: record.pauses.filter((pause) => !isCovered(pause)),
    }));
  }
  return open;
}

/** After a `stash pop` or `reset` by `agent`, counts its settled edits and anyone's stashed ones again, if they are back. */
export async function reopen(work: WorkRecords, place: Place, agent: string): Promise<void> {
  const root = place.repo_key;
  // A file with anyone's open edit is uncommitted for that reason.
  const unowned = listRecords(work).filter((record) => unsettledEdits([record], root).length === 0);
  const mayBeBack = (edit: Edit) => edit.root === root && (edit.agent === agent || edit.is_stashed);
  const settled = unowned.flatMap(({ path, edits }) => edits.filter(mayBeBack).map((edit) => ({ ...edit, path })));
  for (const edit of await stillOpen(place, settled)) recordEdit({ work, place, path: edit.path }, edit.agent);
}
