/**
 * An agent whose client lives but cannot work. Nothing wakes it into the same error, and it is tried again when that may be over.
 *
 * A worker meets a rate limit with no reset time, say. Its mail waits, and after a minute its waiter wakes it once. If that
 * turn fails too, the next try comes after five minutes. The first answer of its model ends the stop.
 */

import { oneLine } from "../base/display.ts";
import { withoutCredentials } from "../base/secrets.ts";
import { MINUTE, timestamp } from "../base/time.ts";
import type { Stoppage } from "../clients/host.ts";
import type { Agent } from "./record.ts";

type Stop = NonNullable<Agent["stop"]>;

/** The pause before each try. Together they outlast a five-hour limit. */
const PAUSES_MS = [1, 5, 20, 60, 240].map((minutes) => minutes * MINUTE);
/** A client that resumes by itself is woken only if it has not done so this long after the reset. */
const SELF_RESUME_MS = 5 * MINUTE;
const CAUSES = { "rate-limit": "a rate limit", context: "a full context", error: "an error" };

function retryTime(tries: number, resetsAt = 0): number | undefined {
  const pause = PAUSES_MS[tries];
  return pause && (resetsAt > Date.now() ? resetsAt : Date.now() + pause);
}

/** The record of an agent that has met `stoppage`. A try that fails goes on with the same stop. */
export function afterStoppage(agent: Agent, { cause, text, resetsAt, mender }: Stoppage): Agent {
  const { at = Date.now(), tries = 0 } = agent.stop ?? {};
  const due = mender === "person" ? undefined : retryTime(tries, resetsAt);
  const retry_at = due && due + (mender === "client" ? SELF_RESUME_MS : 0);
  const stop = { cause, text: oneLine(withoutCredentials(text), 300), at, resets_at: resetsAt, retry_at, tries };
  return { ...agent, stop, given: undefined, due_wake: undefined };
}

/** The stop once a wake has gone out to try it. */
export function afterTry(stop: Stop): Stop {
  return { ...stop, tries: stop.tries + 1, retry_at: stop.retry_at && retryTime(stop.tries + 1) };
}

/** Such as `stopped by a rate limit until 2040-01-31T09:00:00Z`. It holds none of the client's words. */
export function describeStop({ cause, resets_at = 0, retry_at, tries }: Stop): string {
  const what = `stopped by ${CAUSES[cause]}`;
  if (!retry_at) return `${what}${tries >= PAUSES_MS.length ? `, after ${tries} tries` : ""}, and needs a person`;
  return resets_at > Date.now()
    ? `${what} until ${timestamp(resets_at)}`
    : `${what}, to be tried again at ${timestamp(retry_at)}`;
}
