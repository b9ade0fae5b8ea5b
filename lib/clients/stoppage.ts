/** Makes sense of the error with which a turn ended. Clients pass on their providers' words, so one reading serves all. */

import { DAY, MINUTE, parseDuration } from "../base/time.ts";
import type { Stoppage } from "./host.ts";

/** The first that matches decides. Any other error, such as an overloaded server's, may pass by itself. */
const KINDS: [RegExp, Stoppage["cause"], Stoppage["mender"]][] = [
  [/context.?(window|length|overflow|limit)|prompt is too long|token count.*exceeds/i, "context", "person"],
  [/billing_error|insufficient_quota|credit balance|budget_exceeded|authenticat|unauthorized/i, "error", "person"],
  [/(rate|usage).?limit|quota|\b429\b|hit your .*limit/i, "rate-limit", "wake"],
  [/invalid.?(request|api.key)|bad.?request|loop_detected|\b40[0-4]\b/i, "error", "person"],
];

const DELAY = /\b(?:again|retry|resets?) (?:in|after) ((?:[\d.]+ ?[a-z]+,? ?)+)/i;
const CLOCK = /\b(?:resets|again)(?: at)? (?:([a-z]{3} \d+)\w*,? (?:\d{4},? |at )?)?(\d\d?)(?::(\d\d))? ?([ap])m\b/i;

/** The time in `try again in 2 hours`, `resets 3pm` or `try again at Jan 2nd, 2027 3:05 PM`. Clients give local times. */
export function resetTimeIn(text: string, now = Date.now()): number | undefined {
  const parts = DELAY.exec(text)?.[1]?.match(/[\d.]+ ?(ms|[dhms])/gi);
  if (parts) return now + (parseDuration(parts.join("")) ?? 0);
  const [, day, hour, minute = 0, half = ""] = CLOCK.exec(text) ?? [];
  const time = new Date(day ? `${day} ${new Date(now).getFullYear()}` : now);
  time.setHours((Number(hour) % 12) + (half.toLowerCase() === "p" ? 12 : 0), Number(minute), 0, 0);
  // A time that has only just passed was rounded down.
  if (now - time.getTime() < 10 * MINUTE) return time.getTime();
  return (day ? time.setFullYear(time.getFullYear() + 1) : time.getTime() + DAY) || undefined;
}

/** `code` is whatever names the error, and `resetsAt` the time that the client gave outside its `text`. */
export function stoppageOf(code: string, whole: string, resetsAt?: number): Stoppage {
  const text = whole.slice(0, 2000);
  const [, cause = "error", mender = "wake"] = KINDS.find(([pattern]) => pattern.test(`${code} ${text}`)) ?? [];
  return { cause, mender, text: text || code, resetsAt: resetsAt || resetTimeIn(text) };
}
