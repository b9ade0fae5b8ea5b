import { rmSync, statSync } from "node:fs";
import { basename } from "node:path";
import { eachReporting } from "../base/errors.ts";
import { removeFile, removeOld } from "../base/files.ts";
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

interface Collected {
  removed: string[];
  /** Members marked `left` because their TTL ran out. */
  expired: { channel: string; name: string }[];
  /** The months whose events were removed. */
  months: string[];
}

interface GcOptions {
  olderThanMs: number;
  /** When the command started. A log written to since then is kept, whatever its age. */
  startedAt: number;
  isDryRun: boolean;
  report(problem: string): void;
}

function lastActivity(channel: Channel, log: Log): number {
  const times = [channel.created, lastMessage(log)?.ts, ...channel.participants.map(({ lastSeen }) => lastSeen)];
  return Math.max(...times.map((time) => Date.parse(time ?? "") || 0));
}

function isWrittenSince({ path }: Log, startedAt: number): boolean {
  const modified = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return modified >= startedAt && modified <= Date.now() + 1;
}

function judge(store: Store, registry: Registry, { olderThanMs, startedAt, report }: GcOptions) {
  const inspect = (name: string) => {
    const [channel, log] = [requireChannel(registry, name), openLog(store, name)];
    const isOld = olderThanMs === 0 || lastActivity(channel, log) < startedAt - olderThanMs;
    const isQuiet = isOld && !isWrittenSince(log, startedAt);
    return {
      channel,
      log,
      isQuiet,
      expired: isQuiet ? [] : channel.participants.filter((member) => isExpired(member, startedAt)),
    };
  };
  return eachReporting(registry.entries.keys(), inspect, report);
}

function carryOut(store: Store, registry: LockedRegistry, options: GcOptions): ReturnType<typeof judge> {
  const verdicts = judge(store, registry, options);
  const changed = verdicts.filter(({ expired }) => expired.length > 0);
  const quiet = verdicts.filter(({ isQuiet }) => isQuiet);
  for (const member of changed.flatMap(({ expired }) => expired))
    Object.assign(member, { status: "left", leftBy: "gc" });
  for (const { channel } of quiet) registry.entries.delete(channel.name);
  if (quiet.length + changed.length > 0) registry.save(...changed.map(({ channel }) => channel));

  for (const verdict of quiet) {
    registry.lock.confirm();
    // catalyst-comms appends without the lock, and may have done so since the channel was judged.
    verdict.isQuiet = !isWrittenSince(verdict.log, options.startedAt);
    if (verdict.isQuiet) {
      removeFile(verdict.log.path);
      rmSync(cursorFolder(store, verdict.channel.name), { recursive: true, force: true });
    } else {
      registry.save(verdict.channel);
    }
  }
  return verdicts;
}

/** Removes the channels that have been quiet for too long and the events that are as old, and marks expired members of the others as `left`. */
export function collect(store: Store, options: GcOptions): Collected {
  const current = readRegistry(store);
  const verdicts =
    options.isDryRun || current.entries.size === 0
      ? judge(store, current, options)
      : withRegistry(store, (registry) => carryOut(store, registry, options));
  const events = oldEventFiles(store, options.startedAt - options.olderThanMs);
  if (!options.isDryRun) {
    eachReporting(events, removeFile, options.report);
    // A join whose session never fired another hook.
    removeOld(store.joins, UNCLAIMED_JOIN_MS, () => true);
  }
  return {
    months: events.map((path) => basename(path, ".jsonl")),
    removed: verdicts.filter(({ isQuiet }) => isQuiet).map(({ channel }) => channel.name),
    expired: verdicts.flatMap(({ channel, expired }) => expired.map(({ name }) => ({ channel: channel.name, name }))),
  };
}
