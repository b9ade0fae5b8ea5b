/** What a client's hook runs. It reads the event, and loads the driver only if there may be something to do. */

import { currentFolder } from "../base/checkout.ts";
import { describeError, Failure } from "../base/errors.ts";
import { appendLog } from "../base/files.ts";
import { MIB, readUpTo } from "../base/input.ts";
import { parseEvent } from "../clients/event.ts";
import type { HookEvent, Host, ToolCall } from "../clients/host.ts";
import { isCalm } from "./calm.ts";
import { withCheckCache } from "./check-cache.ts";
import type { App } from "./part.ts";

const MAX_PAYLOAD_BYTES = 64 * MIB;
const CLOSING_BRACE = 0x7d;

export interface AppLoader {
  load(): Promise<App>;
  /** Whether no part needs to hear of `call`, unless it has news. Without this, every event is served in full. */
  isRoutine?(call: ToolCall): boolean | Promise<boolean>;
}

/** Some clients leave the pipe open after the payload. */
function isWholeJson(bytes: Buffer): boolean {
  if (bytes.subarray(-3).findLast((byte) => byte > 0x20) !== CLOSING_BRACE) return false;
  try {
    return JSON.parse(new TextDecoder().decode(bytes)) !== undefined;
  } catch {
    return false;
  }
}

function readEvent(host: Host, env: NodeJS.ProcessEnv): HookEvent | undefined {
  const bytes = readUpTo(0, MAX_PAYLOAD_BYTES, isWholeJson);
  if (!bytes) throw new Failure("Cannot use the hook payload: it is over the 64 MiB limit");
  return parseEvent(host, new TextDecoder().decode(bytes), env);
}

/** Adds a line to the log of `app`, if it has one and that can be written. */
export function loggerOf(app: App, env: NodeJS.ProcessEnv, cwd: () => string): (problem: string) => void {
  return (problem) => {
    try {
      const path = app.logPath(env, cwd());
      if (path) appendLog(path, problem);
    } catch {
      // The store itself is what is broken, and the host must not hear of it.
    }
  };
}

/** Serves the event on standard input, or with `isWaiter` waits to wake its agent. Gives the exit code for the host. */
export async function runHook(
  { load, isRoutine }: AppLoader,
  host: Host,
  isWaiter: boolean,
  env: NodeJS.ProcessEnv,
): Promise<number> {
  let event: HookEvent | undefined;
  const logIn = (app: App) => (problem: string) =>
    loggerOf(app, env, () => event?.cwd ?? currentFolder())(`hook (${host.name}): ${problem}`);
  try {
    event = readEvent(host, env);
    if (!event) return 0;
    const isQuietable = !isWaiter && event.moment.endsWith("Tool") && event.tool && (await isRoutine?.(event.tool));
    if (isQuietable && isCalm(event)) return 0;
    const [app, { drive }] = await Promise.all([load(), import("./driver.ts")]);
    const served = event;
    const work = () => drive(app, served, env, { isWaiter, mayCalm: Boolean(isQuietable), log: logIn(app) });
    return await (isWaiter ? work() : withCheckCache(`${app.name}-${host.name}-${event.sessionId}`, work));
  } catch (error) {
    logIn(await load())(describeError(error));
    return 0;
  }
}
