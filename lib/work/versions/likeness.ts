/** Measures how much of someone's lines a text still has, whatever a formatter has done to them. */
const MAX_SAMPLES = 200;
/** What formatters add, drop and swap. */
const LAYOUT = /[ \t\r\f\v;,'"`()]/g;
/** A line of nothing but brackets says nothing of whose it is. */
const TELLING = /[\w\x80-\xff]/;

export interface Text {
  lines: string[];
  /** All of them run together, in which a line can be found however it has been wrapped. */
  whole: string;
}

export function textOf(bytes: Buffer | undefined): Text {
  const lines = (bytes?.toString("latin1") ?? "").replace(LAYOUT, "").split("\n");
  return { lines: lines.filter((line) => TELLING.test(line)), whole: lines.join("") };
}

function countsOf(lines: string[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const line of lines) counts.set(line, (counts.get(line) ?? 0) + 1);
  return counts;
}

/** The lines that `to` has more often than `from`. */
export function addedLines(from: Text, to: Text): string[] {
  const counts = countsOf(from.lines);
  return to.lines.filter((line) => {
    counts.set(line, (counts.get(line) ?? 0) - 1);
    return (counts.get(line) ?? 0) < 0;
  });
}

/** A fair few of `lines`, so that a large file costs no more than a small one. */
export function sampleOf(lines: string[]): string[] {
  const step = Math.ceil(lines.length / MAX_SAMPLES);
  return lines.filter((_, at) => at % step === 0);
}

/** Those of `lines` that are in `text`, and not just because they were in the `base` from which the work began. */
export function linesIn(text: Text, lines: string[], base: Text): string[] {
  const added = new Set(addedLines(base, text));
  return lines.filter((line) => added.has(line) || (text.whole.includes(line) && !base.whole.includes(line)));
}
