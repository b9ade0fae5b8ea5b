/**
 * `stamps/<host>-<session id>`: a stamp that says an agent had no news when it was written, and lists the paths whose
 * change would show some. While none is newer, a call that only reads needs no look at any store. It is a cache: without
 * it, or with a stale one, the next edit, writing command or end of turn is served in full.
 *
 * The first line is the agent's folder and the second the pids of those whose death would be news. A line of shell reads it too.
 */

import { existsSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { foldersUpFrom } from "../base/checkout.ts";
import { createFile, listDirectory, makeDirectory, removeFile, replaceFile } from "../base/files.ts";
import { hashOf } from "../base/hash.ts";
import { homeWord } from "../base/launch.ts";
import { SECOND } from "../base/time.ts";
import type { HookEvent } from "../clients/host.ts";
import { homePath } from "./home.ts";

/** Heartbeats and leases are renewed only by a full look. */
const STAMP_LIFE_MS = 20 * SECOND;
/** The times of files come from a clock that runs up to a tick behind. */
const CLOCK_TICK_MS = 12;

/** What would show that a part has news for an agent. */
export interface Signs {
  paths: string[];
  pids?: number[];
  /** It must see every call for now, so no stamp is left. */
  isUrgent?: boolean;
}

export function stampFolder(): string {
  return homePath("stamps");
}

function stampPath({ host, sessionId }: HookEvent): string {
  return join(stampFolder(), `${host.name}-${sessionId}`);
}

/** Holds a file for each open shell call whose closing hook has work to do. */
function openCallsFolder(event: HookEvent): string {
  return `${stampPath(event)}.open`;
}

/** Call it for each event that is served in full. The hook after a shell call runs only where there is no fresh stamp. */
export function voidStamp(event: HookEvent, isRoutine: boolean): void {
  const { host, moment, tool, subagent } = event;
  const folder = openCallsFolder(event);
  if (!host.readingTools) return;
  if (moment === "beforeTool" && tool?.kind === "shell") {
    if (!isRoutine) createFile(join(folder, hashOf(tool.id)), "");
    if (existsSync(stampPath(event))) removeFile(stampPath(event));
  } else if (existsSync(folder)) {
    // A call that was refused has no closing event, but none outlasts the turn.
    if (moment === "turnEnd" && !subagent) rmSync(folder, { recursive: true, force: true });
    else if (moment === "afterTool" && tool?.kind === "shell") removeFile(join(folder, hashOf(tool.id)));
  }
}

/** Throws if the stamp, a path on it or one of its processes has gone. */
export function isStampFresh(event: HookEvent): boolean {
  const stampedAt = statSync(stampPath(event)).mtimeMs;
  const age = Date.now() - stampedAt;
  const [cwd, pids = "", ...paths] = readFileSync(stampPath(event), "utf8").trimEnd().split("\n");
  if (age < 0 || age >= STAMP_LIFE_MS || cwd !== event.cwd || paths.length === 0) return false;
  for (const pid of pids.match(/\d+/g) ?? []) process.kill(Number(pid), 0);
  return paths.every((path) => statSync(path).ctimeMs < stampedAt);
}

/** Notes that the look at `event`, which began when this process did, found no news. */
export function writeStamp(event: HookEvent, ofParts: Signs[]): void {
  const open = openCallsFolder(event);
  makeDirectory(open);
  const signs: Signs[] = [...ofParts, { paths: [open], isUrgent: listDirectory(open).length > 0 }];
  // What is not there yet will show in the folder that gets it.
  const paths = signs.flatMap(({ paths }) => paths.map((path) => foldersUpFrom(path).find(existsSync) ?? path));
  const lines = [event.cwd, signs.flatMap(({ pids = [] }) => pids).join(" "), ...new Set(paths)];
  if (signs.some(({ isUrgent }) => isUrgent) || lines.some((line) => line.includes("\n"))) return;
  const lookedAt = Date.now() - performance.now() - CLOCK_TICK_MS;
  // On ext4, a rename over a file starts writing to the disk.
  removeFile(stampPath(event));
  replaceFile(stampPath(event), `${lines.join("\n")}\n`, { modifiedAt: lookedAt });
}

/** The start of a shell line that exits while the stamp of the session whose id is in `variable` is fresh. It leaves standard input alone. */
export function exitIfStampFresh(hostName: string, variable: string): string {
  const stamp = `${homeWord(join(stampFolder(), `${hostName}-`))}"$${variable}"`;
  const compare = 'while IFS= read -r p; do [ -e "$p" ] && [ "$s" -nt "$p" ] || c=; done';
  return `s=${stamp} c=1; [ -s "$s" ] && { read -r p; read -r p; ${compare}; } <"$s" && [ "$c" ] && exit; `;
}
