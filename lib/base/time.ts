import { Failure } from "./errors.ts";
export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS = { w: 7 * DAY, d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1, us: 1e-3, µs: 1e-3, ns: 1e-6 };
export type TimeUnit = keyof typeof UNITS;

/**
 * Milliseconds in a duration such as `90s`, `1h30m` or `7d`, or `undefined` if `text` is none.
 * A bare number counts in `bareUnit`.
 */
export function parseDuration(text: string, bareUnit: TimeUnit = "s"): number | undefined {
  const compact = text.trim().toLowerCase();
  const spelled = /^[\d.]+$/.test(compact) ? compact + bareUnit : compact;
  const parts = [...spelled.matchAll(/(\d+(?:\.\d+)?|\.\d+) ?([nuµm]s|[wdhms]) ?/gy)];
  if (parts.length === 0 || parts.map(([whole]) => whole).join("") !== spelled) return undefined;
  const total = parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * UNITS[unit as TimeUnit], 0);
  return total <= Number.MAX_SAFE_INTEGER ? total : undefined;
}

/** A length of time in its largest whole unit, such as `42s` or `3h`. */
export function formatAge(milliseconds: number): string {
  const unit = (["d", "h", "m"] as const).find((name) => milliseconds >= UNITS[name]) ?? "s";
  return `${Math.max(0, Math.floor(milliseconds / UNITS[unit]))}${unit}`;
}

/** UTC in whole seconds, as every stored time is written: jq's `fromdate` rejects fractions. */
export function timestamp(epochMs: number = Date.now()): string {
  return `${new Date(epochMs).toISOString().slice(0, 19)}Z`;
}

/** Blocks the thread. Only for short waits inside code that must stay synchronous. */
export function pause(milliseconds: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
}

/** `milliseconds` as a timer can take it. Outside this range it would print a warning and fire at once. */
export function timerDelay(milliseconds: number): number {
  return Math.min(Math.max(0, milliseconds), 2 ** 31 - 1);
}

const RFC_3339 = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|UTC|[+-]\d\d:?\d\d)$/i;

/** Epoch milliseconds of a real RFC 3339 time. One with no zone is ambiguous, and gives `undefined` as any other text does. */
export function parseInstant(text: string): number | undefined {
  const [, date = "", time, zone = ""] = RFC_3339.exec(text.trim()) ?? [];
  const instant = Date.parse(`${date}T${time}${/^[zu]/i.test(zone) ? "Z" : `${zone.slice(0, 3)}:${zone.slice(-2)}`}`);
  // Date.parse rolls 30 February over into March.
  return !Number.isNaN(instant) && new Date(date).getUTCDate() === Number(date.slice(8)) ? instant : undefined;
}

/** The value of `flag`: an age such as `10m`, `yesterday`, `14:30`, or a date with or without a time. Without a zone it is local. */
export function pastTime(typed: string, flag: string): number {
  const word = typed.trim().toLowerCase();
  const daysAgo = ["today", "yesterday"].indexOf(word);
  if (daysAgo >= 0) return new Date().setHours(-24 * daysAgo, 0, 0, 0);
  const age = parseDuration(word.replace(/ ago$/, ""));
  if (age !== undefined) return Date.now() - age;
  const today = timestamp(Date.now() - new Date().getTimezoneOffset() * MINUTE).slice(0, 10);
  const text = word
    .toUpperCase()
    .replace(/(?<=^|[T ])(?=\d:)/, "0")
    .replace(/^(?=\d\d:)/, `${today}T`)
    .replace(/^[\d-]+$/, "$&T00:00");
  const instant = parseInstant(text) ?? (parseInstant(`${text}Z`) && Date.parse(text.replace(" ", "T")));
  if (instant) return instant;
  const expected = "an age such as 2h, a time such as 14:30, a date such as 2040-01-31, or yesterday";
  throw new Failure(`Cannot use "${typed.slice(0, 200)}" for ${flag}: expected ${expected}`);
}
