/**
 * What was destroyed, as one file each in `kept/losses/`. Whatever can be restored but needs nobody's attention, such as
 * a lighter change or a loss that has been made good, lies in `kept/changes/`.
 */
import { renameSync } from "node:fs";
import { join } from "node:path";
import { ignoring } from "../../base/errors.ts";
import {
  ageOfFile,
  listDirectory,
  makeDirectory,
  readDisposableJson,
  removeFile,
  replaceJson,
} from "../../base/files.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { DAY, timestamp } from "../../base/time.ts";
import type { Settings } from "../../watch-hooks/settings.ts";

export const KEEP_MS = 7 * DAY;
const ID = /^[a-z\d]{6}$/;

const lossSchema = schema((z) => {
  const [text, number] = [z.string(), z.number()];
  const hash = z.optional(text.check(z.regex(/^[\da-f]+$/)));
  return z.object({
    id: text.check(z.regex(ID)),
    path: text,
    checkout: text,
    /** The git folder that the checkout's worktrees share, or outside git the checkout. */
    team: text,
    /** Names, where an agent is known to have made the work and to have destroyed it. */
    owner: z.nullable(text),
    by: z.nullable(text),
    how: text,
    at: number,
    /** Says which of two is the later. */
    order: number,
    size: number,
    /** The file's type and permissions. 0 means that the work was to delete it. */
    mode: number,
    /** The hashes of the work, of what took its place, and in git of the committed file. */
    content: hash,
    left: hash,
    base: hash,
    /** Those who get the file back with it. An empty id is nobody's. */
    editors: z.array(z.looseObject({ agent: text, at: number })),
  });
});
export type Loss = Parsed<typeof lossSchema>;

type Folder = "losses" | "changes";

export function lossesFolder({ own }: Settings, folder: Folder = "losses"): string {
  return join(own, "kept", folder);
}

function pathOf(settings: Settings, id: string, folder: Folder): string {
  return join(lossesFolder(settings, folder), `${id}.json`);
}

export function readLoss(settings: Settings, id: string, folder: Folder = "losses"): Loss | undefined {
  return ID.test(id) ? readDisposableJson(pathOf(settings, id, folder), lossSchema) : undefined;
}

/** The losses of one `team`, or of all, newest first. */
export function listLosses(settings: Settings, team?: string, folder: Folder = "losses"): Loss[] {
  return listDirectory(lossesFolder(settings, folder))
    .flatMap((name) => readLoss(settings, name.replace(/\.json$/, ""), folder) ?? [])
    .filter((loss) => (team ?? loss.team) === loss.team)
    .sort((a, b) => b.order - a.order || (a.path < b.path ? -1 : 1));
}

/** Everything that can be restored, the losses first. */
export function listRestorable(settings: Settings, team?: string): Loss[] {
  return [...listLosses(settings, team), ...listLosses(settings, team, "changes")];
}

export function addLoss(settings: Settings, fields: Omit<Loss, "id" | "at">, folder: Folder): Loss {
  const id = Math.random().toString(36).slice(2, 8).padEnd(6, "0");
  const loss = { id, at: Date.now(), ...fields };
  makeDirectory(lossesFolder(settings, folder));
  replaceJson(pathOf(settings, id, folder), loss);
  return loss;
}

/** Says that `left` is what took the place of the work in the end. */
export function amendLoss(settings: Settings, loss: Loss, left: string | undefined): void {
  replaceJson(pathOf(settings, loss.id, "losses"), { ...loss, left });
}

/** Takes a loss off the list, once the work is back. */
export function closeLoss(settings: Settings, { id }: Loss): void {
  makeDirectory(lossesFolder(settings, "changes"));
  ignoring(["ENOENT"], () => renameSync(pathOf(settings, id, "losses"), pathOf(settings, id, "changes")));
}

export function removeLoss(settings: Settings, { id }: Loss): void {
  for (const folder of ["losses", "changes"] as const) removeFile(pathOf(settings, id, folder));
}

export function hasExpired(settings: Settings, { id, at }: Loss): boolean {
  const age = ageOfFile(pathOf(settings, id, "losses")) ?? ageOfFile(pathOf(settings, id, "changes")) ?? 0;
  return Math.max(age, Date.now() - at) > KEEP_MS;
}

export function lossJson({ id, path, checkout, owner, by, how, at, size }: Loss): object {
  return { id, path, checkout, owner, by, how, at: timestamp(at), size };
}
