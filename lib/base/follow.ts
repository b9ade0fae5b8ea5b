import { type FSWatcher, watch } from "node:fs";
import { safeJson } from "./display.ts";
import { quietly, TimedOut } from "./errors.ts";
import { statAt } from "./files.ts";
import { print } from "./output.ts";
import { livenessOf, processTag } from "./processes.ts";
import { SECOND, timerDelay } from "./time.ts";

const UNWATCHED_RESCAN_MS = 250;

export interface FollowOptions {
  /** Ends the loop quietly when it aborts. */
  stop?: AbortSignal;
  /** Ends the loop with `TimedOut`. Default: never. */
  timeoutMs?: number;
  /** The longest time between two scans. Default: 2 s. */
  rescanMs?: number;
}

/** Changes when one of `paths` is replaced. Linux reuses an inode at once, so its birth counts too. */
function identityOf(paths: string[]): string {
  const found = paths.map((path) => quietly(() => statAt(path)));
  return found.map((stats) => `${stats?.ino} ${stats?.birthtimeMs}`).join();
}

/**
 * Yields at once, then whenever something in the `watched` paths may have changed, for the caller to scan. fs.watch is only a hint:
 * it is subscribed before the first scan so that nothing falls between the two, and a slow timer backs it up.
 */
export async function* changes(
  watched: string[] | (() => string[]),
  options: FollowOptions = {},
): AsyncGenerator<void> {
  const { stop, timeoutMs = Infinity, rescanMs = 2 * SECOND } = options;
  const deadline = performance.now() + timeoutMs;
  let watchers: FSWatcher[] = [];
  let [subscribed, identity] = ["", ""];
  let resubscribeAt = 0;
  let hasEvent = false;
  let resume = () => {};
  const onEvent = () => {
    hasEvent = true;
    resume();
  };
  stop?.addEventListener("abort", onEvent);

  try {
    while (!stop?.aborted) {
      const paths = Array.isArray(watched) ? watched : watched();
      // A watch dies silently with its directory. Only then is it renewed, since macOS loses events when one is closed.
      if (performance.now() >= resubscribeAt || paths.join("\0") !== subscribed) {
        const earlier = identity;
        [subscribed, identity] = [paths.join("\0"), identityOf(paths)];
        if (identity !== earlier) {
          for (const watcher of watchers) watcher.close();
          // The path may be missing, or the system have no watches left. Either way the timer covers it.
          watchers = paths.flatMap((path) => quietly(() => watch(path, onEvent).on("error", onEvent)) ?? []);
        }
        resubscribeAt = performance.now() + (watchers.length === paths.length ? rescanMs : UNWATCHED_RESCAN_MS);
      }
      hasEvent = false;
      yield;
      // The scan may have shown that there is more to watch.
      hasEvent ||= !Array.isArray(watched) && watched().join("\0") !== subscribed;

      if (performance.now() >= deadline) throw new TimedOut(`Gave up waiting after ${timeoutMs / SECOND}s`);
      await new Promise<void>((resolve) => {
        const dueInMs = timerDelay(Math.min(resubscribeAt, deadline) - performance.now() + 1);
        const timer = setTimeout(resolve, hasEvent ? 0 : dueInMs);
        resume = () => {
          clearTimeout(timer);
          resolve();
        };
      });
    }
  } finally {
    stop?.removeEventListener("abort", onEvent);
    for (const watcher of watchers) watcher.close();
  }
}

/** Aborts on SIGTERM, SIGHUP or SIGINT. With `withParent`, also soon after the parent process dies. */
export function stopSignal({ withParent = false } = {}): AbortSignal {
  const controller = new AbortController();
  for (const signal of ["SIGTERM", "SIGHUP", "SIGINT"]) process.on(signal, () => controller.abort());
  if (withParent) {
    const parent = processTag(process.ppid);
    setInterval(() => livenessOf(parent) === "dead" && controller.abort(), 2 * SECOND).unref();
  }
  return controller.signal;
}

// Shows a report until stopped: redrawn in place on a terminal, else printed anew whenever it changes.

interface LiveView<State> {
  paths: string[];
  read(): State | Promise<State>;
  /** Without this, each new state is one line of JSON. */
  render?(state: State): string;
}

export async function showLive<State>({ paths, read, render }: LiveView<State>): Promise<void> {
  const isScreen = render && process.stdout.isTTY;
  let shown = "";
  for await (const _ of changes(paths, { stop: stopSignal(), rescanMs: SECOND })) {
    const state = await read();
    const json = safeJson(state);
    // A screen also shows ages, which move when nothing else does.
    if (isScreen) print(`\x1b[H\x1b[J${render(state)}`);
    else if (json !== shown) print(render ? `${render(state)}\n` : json);
    shown = json;
  }
}
