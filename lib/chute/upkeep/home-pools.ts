/** Keeps the pools in our own folder within bounds. Nobody will run `gc` there, so hooks do. */
import { rmdirSync, rmSync, statSync } from "node:fs";
import { eachReporting, succeeds } from "../../base/errors.ts";
import { listDirectory } from "../../base/files.ts";
import { MIB } from "../../base/input.ts";
import { DAY, SECOND } from "../../base/time.ts";
import { listHomePools } from "../pool/home-pool.ts";
import { POOL_FOLDERS, type Pool, poolFolder } from "../pool/pool.ts";
import { prune, type Retention } from "./prune.ts";

const RETENTION: Retention = { olderThanMs: 30 * DAY, absenceMs: 90 * DAY, cap: { files: 20_000, bytes: 256 * MIB } };
/** An agent is waiting for the hook. The pools that are left get their turn another time. */
const BUDGET_MS = SECOND;

function removeIfDeserted(pool: Pool): void {
  const folders = POOL_FOLDERS.map((name) => poolFolder(pool, name));
  const changedAt = statSync(poolFolder(pool, "agents"), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (Date.now() - changedAt < RETENTION.olderThanMs || folders.some((folder) => listDirectory(folder).length > 0))
    return;
  // This fails if an agent has just arrived.
  const isEmpty = succeeds(["ENOTEMPTY", "EEXIST", "ENOENT"], () => rmdirSync(poolFolder(pool, "inbox")));
  if (isEmpty) rmSync(pool.controlRepo, { recursive: true, force: true });
}

/** Prunes `own` and then, as time allows, the others. */
export function pruneHomePools(own: Pool, report: (problem: string) => void): void {
  const deadline = performance.now() + BUDGET_MS;
  const others = listHomePools().filter(({ loopDir }) => loopDir !== own.loopDir);
  const first = Math.floor(Math.random() * others.length);
  function attend(pool: Pool): void {
    if (performance.now() > deadline) return;
    prune(pool, RETENTION, false, report);
    removeIfDeserted(pool);
  }
  eachReporting([own, ...others.slice(first), ...others.slice(0, first)], attend, report);
}
