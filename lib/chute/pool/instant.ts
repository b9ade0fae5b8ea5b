const RFC_3339 = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|UTC|[+-]\d\d:?\d\d)$/i;

/** Epoch milliseconds of a real RFC 3339 time. One with no zone is ambiguous, and gives `undefined` as any other text does. */
export function parseInstant(text: string): number | undefined {
  const [, date = "", time, zone = ""] = RFC_3339.exec(text.trim()) ?? [];
  const instant = Date.parse(`${date}T${time}${/^[zu]/i.test(zone) ? "Z" : `${zone.slice(0, 3)}:${zone.slice(-2)}`}`);
  // Date.parse rolls 30 February over into March.
  return !Number.isNaN(instant) && new Date(date).getUTCDate() === Number(date.slice(8)) ? instant : undefined;
}
