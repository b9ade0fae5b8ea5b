/** Which lines a text has lost with nothing like them in their place, whatever a formatter or a renaming has done. */

const MAX_SAMPLES = 300;
const MAX_CANDIDATES = 2000;

/** What formatters add, drop and swap. */
const LAYOUT = /[ \t\r\f\v;,'"`()]/g;
/** A line of nothing but brackets says nothing of whose it is. */
const TELLING = /[\w\x80-\xff]/;
/** The parts of a name count apart, so that `oldTotal` is like `newTotal`. */
const TOKEN = /[A-Z]?[a-z\x80-\xff]+|[A-Z]+|\d+|[^\w\s;,'"`]/g;

/** A line without its layout, and as it is written. */
export type Line = [bare: string, written: string];

export interface Text {
  /** The telling ones. */
  lines: Line[];
  /** All of them run together, in which a line can be found however it has been wrapped. */
  whole: string;
}

export function textOfBytes(bytes: Buffer | undefined): Text {
  const lines = (bytes?.toString("latin1") ?? "").split("\n").map((line): Line => [line.replace(LAYOUT, ""), line]);
  return { lines: lines.filter(([bare]) => TELLING.test(bare)), whole: lines.map(([bare]) => bare).join("") };
}

/** The lines that `to` has more often than `from`. */
export function addedLines(from: Text, to: Text): Line[] {
  const counts = new Map<string, number>();
  for (const [bare] of from.lines) counts.set(bare, (counts.get(bare) ?? 0) + 1);
  return to.lines.filter(([bare]) => {
    counts.set(bare, (counts.get(bare) ?? 0) - 1);
    return (counts.get(bare) ?? 0) < 0;
  });
}

/** A fair few of `lines`, so that a large file costs no more than a small one. */
export function sampleOf(lines: Line[]): Line[] {
  const step = Math.ceil(lines.length / MAX_SAMPLES);
  return lines.filter((_, at) => at % step === 0);
}

/** Those of `lines` that `text` lacks, or has only because the `base` from which the work began had them. */
export function linesMissing(text: Text, lines: Line[], base: Text): Line[] {
  const added = new Set(addedLines(base, text).map(([bare]) => bare));
  return lines.filter(([bare]) => !added.has(bare) && (!text.whole.includes(bare) || base.whole.includes(bare)));
}

/** Those of the `dropped` lines for which none of the `fresh` ones has half of their words. Each stands in for one. */
export function withoutReworded(dropped: Line[], fresh: Line[]): Line[] {
  const tokensOf = ([, written]: Line) =>
    (written.slice(0, 500).match(TOKEN) ?? []).map((token) => token.toLowerCase());
  const unused = new Set(fresh.slice(0, MAX_CANDIDATES).map((line) => new Set(tokensOf(line))));
  return dropped.filter((line) => {
    const tokens = tokensOf(line);
    for (const candidate of unused) {
      // Nearly any word is found in a line that is long enough.
      if (candidate.size > 4 * tokens.length) continue;
      if (2 * tokens.filter((token) => candidate.has(token)).length >= tokens.length) return !unused.delete(candidate);
    }
    return true;
  });
}
