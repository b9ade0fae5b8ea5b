/** The cheap ways to notice that an overview is out of date. */
import { existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hasNoTerminalLeft, listKeys, readAgent, recordPath, recordsFolder } from "../../agents/record.ts";
import { trueStateOf } from "../../agents/state.ts";
import { ignoring } from "../../base/errors.ts";
import { changes } from "../../base/follow.ts";
import { livenessOf, pidOf } from "../../base/processes.ts";
import { SECOND } from "../../base/time.ts";
import { hostNamed } from "../../clients/all.ts";
import type { Overview } from "../overview.ts";

const RESCAN_MS = 30 * SECOND;
/** The rest after a reading, in which a burst of changes gathers into one. */
const REST_MS = 250;

export function stampOf(path: string): string {
  const stats = ignoring(["ENOTDIR", "EACCES"], () => statSync(path, { throwIfNoEntry: false }));
  return `${stats?.ino} ${stats?.mtimeMs} ${stats?.size}`;
}

/** Makes a function that says whether a session record has changed since its last call, in more than its heartbeat. */
export function recordsFeeler(): () => boolean {
  let [folderStamp, known] = ["", new Map<string, { stamp: string; essence: string }>()];
  return () => {
    const [before, folderBefore] = [known, folderStamp];
    folderStamp = stampOf(recordsFolder());
    if (folderStamp === folderBefore) return false;
    known = new Map(
      listKeys().map((key) => {
        const [stamp, last] = [stampOf(recordPath(key)), before.get(key)];
        return [
          key,
          last?.stamp === stamp ? last : { stamp, essence: JSON.stringify({ ...readAgent(key), seen_at: 0 }) },
        ];
      }),
    );
    return known.size !== before.size || [...known].some(([key, { essence }]) => before.get(key)?.essence !== essence);
  };
}

export function hasChangedState({ rows, scope }: Overview): boolean {
  return rows.some(({ agent, state }) => {
    if (!agent || state === "ended") return false;
    if (state === "needs-you") return trueStateOf(agent, scope.env).state !== state;
    // On Linux this link is there until the process dies, and looking for it costs a fraction of a proof.
    const seemsAlive = existsSync(`/proc/${pidOf(agent.client)}/root`);
    return (!seemsAlive && livenessOf(agent.client) === "dead") || hasNoTerminalLeft(agent);
  });
}

export function essenceOf({ rows, attention }: Overview): string {
  return JSON.stringify([rows.map((row) => ({ ...row, agent: undefined })), attention.map(({ text }) => text)]);
}

/** The folders to watch for `overview`, and those that are not there yet and whose coming no watch would tell. */
export function foldersOf({ paths, rows, scope }: Overview): { present: string[]; missing: string[] } {
  const hosts = [...new Set(rows.flatMap(({ agent }) => agent?.host ?? []))];
  const all = new Set([...paths, ...hosts.flatMap((host) => hostNamed(host).ownReportFolder?.(scope.env) ?? [])]);
  const present = new Set([...all].filter((path) => existsSync(path)));
  return { present: [...present], missing: [...all].filter((path) => !present.has(path) && !all.has(dirname(path))) };
}

/** Use with `using`. Calls `onChange` when a folder may have changed, and when it begins to watch other folders. */
export function openWatch(onChange: () => void) {
  let current = { folders: undefined as string[] | undefined, watching: new AbortController() };
  async function watch(folders: string[], stop: AbortSignal): Promise<void> {
    for await (const _ of changes(folders, { stop, rescanMs: RESCAN_MS })) {
      onChange();
      await sleep(REST_MS);
    }
  }
  return {
    keepTo(folders: string[]): void {
      if (folders === current.folders || folders.join("\0") === current.folders?.join("\0")) return;
      current.watching.abort();
      current = { folders, watching: new AbortController() };
      void watch(folders, current.watching.signal);
    },
    [Symbol.dispose]: () => current.watching.abort(),
  };
}
