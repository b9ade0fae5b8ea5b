/** `gc`: removes what has been quiet for too long, and marks the expired members of other channels as `left`. */

import { rmSync } from "node:fs";
import { basename } from "node:path";
import { visible } from "../base/display.ts";
import { eachReporting } from "../base/errors.ts";
import { removeFile, removeOld, statAt } from "../base/files.ts";
import { warn } from "../base/output.ts";
import { DAY } from "../base/time.ts";
import { oldEventFiles } from "./events.ts";
import { type Log, lastMessage, openLog } from "./log.ts";
import {
  type Channel,
  isExpired,
  type LockedRegistry,
  type Registry,
  readRegistry,
  requireChannel,
  withRegistry,
} from "./registry.ts";
import { cursorFolder, type Store } from "./store.ts";

const UNCLAIMED_JOIN_MS = 30 * DAY;

function lastActivity(channel: Channel, log: Log): number {
  const times = [channel.created, lastMessage(log)?.ts, ...channel.participants.map(({ lastSeen }) => lastSeen)];
  return Math.max(...times.map((time) => Date.parse(time ?? "") || 0));
}

/** Whether the log has been written since this command started. It is kept then, whatever its age. */
function isJustWritten({ path }: Log): boolean {
  const modified = statAt(path)?.mtimeMs ?? 0;
  return modified >= performance.timeOrigin && modified <= Date.now() + 1;
}

/** Gives its report. */
export function collect(store: Store, olderThanMs: number, isDryRun: boolean): string {
  const cutoff = performance.timeOrigin - olderThanMs;
  const [removed, expired]: [string[], string[]] = [[], []];

  /** Only a registry that is locked is changed. */
  function sweep(registry: Registry | LockedRegistry): void {
    function judge(name: string) {
      const [channel, log] = [requireChannel(registry, name), openLog(store, name)];
      const isQuiet = (olderThanMs === 0 || lastActivity(channel, log) < cutoff) && !isJustWritten(log);
      const silent = isQuiet ? [] : channel.participants.filter((member) => isExpired(member, performance.timeOrigin));
      for (const member of silent) Object.assign(member, { status: "left", leftBy: "gc" });
      expired.push(...silent.map((member) => `${name}/${member.name}`));
      return isQuiet || silent.length > 0 ? [{ channel, log, isQuiet }] : [];
    }
    const changed = eachReporting(registry.entries.keys(), judge, warn).flat();
    const quiet = changed.filter(({ isQuiet }) => isQuiet);
    if (!("lock" in registry)) return void removed.push(...quiet.map(({ channel }) => channel.name));
    for (const { channel } of quiet) registry.entries.delete(channel.name);
    if (changed.length > 0) registry.save(...changed.flatMap(({ channel, isQuiet }) => (isQuiet ? [] : channel)));
    for (const { channel, log } of quiet) {
      registry.lock.confirm();
      // catalyst-comms appends without the lock, and may have done so since the channel was judged.
      if (isJustWritten(log)) {
        registry.save(channel);
        continue;
      }
      removeFile(log.path);
      rmSync(cursorFolder(store, channel.name), { recursive: true, force: true });
      removed.push(channel.name);
    }
  }

  const current = readRegistry(store);
  if (isDryRun || current.entries.size === 0) sweep(current);
  else withRegistry(store, sweep);
  const events = oldEventFiles(store, cutoff);
  if (!isDryRun) eachReporting(events, removeFile, warn);
  // A join whose session never fired another hook.
  if (!isDryRun) removeOld(store.joins, UNCLAIMED_JOIN_MS);
  const [remove, mark] = isDryRun ? ["would remove", "would mark"] : ["removed", "marked"];
  const lines = [
    removed.length > 0 ? `${remove}: ${removed.join(" ")}` : "no channels removed",
    expired.length > 0 && `${mark} as left: ${expired.join(" ")}`,
    events.length > 0 && `${remove} the events of ${events.map((path) => basename(path, ".jsonl")).join(" ")}`,
  ];
  return visible(lines.filter(Boolean).join("\n"));
}
