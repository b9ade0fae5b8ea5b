/** Takes over the records of earlier releases, and forgets those of agents that are long gone. */
import { rmSync } from "node:fs";
import { ageOfFile, listDirectory, readDisposableJson, removeIfEmpty, removeOldDrafts } from "../../base/files.ts";
import { schema } from "../../base/schema.ts";
import { DAY } from "../../base/time.ts";
import { personOf } from "../../watch-hooks/person.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import { conflictKey, readDeeds, updateDeeds } from "./deeds.ts";
import type { Editor } from "./inventory.ts";
import { type Inventory, inventoryPath, listInventories, NOBODY, updateInventoryAt, withEditors } from "./inventory.ts";
import { listWorkRecords, locked, moveReleasedWork, pathIn, updateClaims, type WorkRecords } from "./work-records.ts";

/** How long an agent that has gone still owns its uncommitted work, and an unused inventory stays. */
const ORPHAN_MS = 7 * DAY;

/** One of the records, one for each edited file, that came before the inventories. */
const releasedSchema = schema((z) =>
  z.object({
    path: z.string(),
    edits: z.array(z.object({ agent: z.string(), root: z.string(), at: z.number(), is_settled: z.boolean() })),
    conflicts: z.array(z.array(z.string())),
  }),
);

function enterReleased(work: WorkRecords): void {
  const names = listDirectory(pathIn(work, "files")).filter((name) => name.endsWith(".json"));
  if (names.length === 0) return;
  const records = names.flatMap((name) => readDisposableJson(pathIn(work, "files", name), releasedSchema) ?? []);
  for (const root of new Set(records.flatMap(({ edits }) => edits.map((edit) => edit.root)))) {
    updateInventoryAt(work, root, (inventory) => {
      const known = new Set(inventory.files.map(({ path }) => path));
      for (const { path, edits } of records.filter((record) => !known.has(record.path))) {
        for (const list of [inventory.files, inventory.settled]) {
          const own = edits.filter((edit) => edit.root === root && edit.is_settled === (list === inventory.settled));
          if (own.length > 0) list.push({ path, editors: own.map(({ agent, at }) => ({ agent, at })), by_tool: true });
        }
      }
    });
  }
  const told = records.flatMap(({ path, conflicts }) =>
    conflicts.map((pair) => ({ what: conflictKey(path, pair), agent: pair[0] ?? "", at: Date.now() })),
  );
  updateDeeds(work, (deeds) => [...deeds, ...told]);
  for (const folder of ["open", "files"]) rmSync(pathIn(work, folder), { recursive: true, force: true });
}

export function adoptReleasedWork(settings: Settings): void {
  moveReleasedWork(settings);
  listWorkRecords(settings).forEach(enterReleased);
}

/** Forgets, in every repository, what agents other than the `known` ones did before `knownAt`. */
export function forgetOldWork(settings: Settings, known: Set<string>, knownAt: number): void {
  const isKept = ({ agent, at }: { agent: string; at: number }) => known.has(agent) || at >= knownAt;
  for (const work of listWorkRecords(settings)) {
    for (const stored of listInventories(work)) {
      const isUsed = (ageOfFile(inventoryPath(work, stored.root)) ?? 0) < ORPHAN_MS;
      const isOwned = (editor: Editor) =>
        isKept(editor) || (isUsed && (editor.agent === NOBODY || Date.now() - editor.at < ORPHAN_MS));
      const tidied = (inventory: Inventory) => ({
        is_watched: (isUsed && inventory.is_watched) || undefined,
        files: withEditors(inventory.files, isOwned),
        settled: withEditors(inventory.settled, isKept),
        calls: inventory.calls.filter((call) => isKept({ ...call, at: call.started_at })),
        pauses: inventory.pauses.filter(isKept),
      });
      if (JSON.stringify({ ...stored, ...tidied(stored) }) === JSON.stringify(stored)) continue;
      updateInventoryAt(work, stored.root, (inventory) => Object.assign(inventory, tidied(inventory)));
    }
    if (!readDeeds(work).every(isKept)) updateDeeds(work, (deeds) => deeds.filter(isKept));
    removeOldDrafts(pathIn(work, "checkouts"));
    if (listDirectory(pathIn(work, "checkouts")).length > 0) continue;
    updateClaims(work, (claims) => claims.filter((claim) => personOf(claim.agent) || isKept(claim)));
    locked(work, () => [pathIn(work, "checkouts"), pathIn(work)].forEach(removeIfEmpty));
  }
}
