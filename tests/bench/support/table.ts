/** Collects the benchmark's rows, and prints each as a line of a Markdown table. */
const HEADER = "| Work | Ours | Beside | Result | Target | Peak memory |\n| --- | --- | --- | --- | --- | --- |";

function duration(milliseconds) {
  return milliseconds < 1000 ? `${milliseconds.toFixed(1)} ms` : `${(milliseconds / 1000).toFixed(1)} s`;
}

export function createTable() {
  console.log(HEADER);
  const table = {
    misses: 0,

    /** Any row. `isMet` says whether `target` holds, if there is one. */
    row({ work, ours, beside = "", result = "", target = "", isMet = true, megabytes = undefined }) {
      if (!isMet) table.misses++;
      const memory = megabytes ? `${megabytes.toFixed(0)} MB` : "";
      console.log(`| ${[work, ours, beside, isMet ? result : `**${result}: missed**`, target, memory].join(" | ")} |`);
    },

    /** Our `ms` beside the `baseMs` of `beside`, which is `undefined` for an absent peer. The target is `atMost` or `timesFaster`. */
    ratio({ work, ms, beside, baseMs, atMost = undefined, timesFaster = undefined, megabytes = undefined }) {
      const target = atMost ? `at most ${atMost}×` : timesFaster ? `${timesFaster}× faster` : "";
      if (baseMs === undefined)
        return table.row({ work, ours: duration(ms), beside: `${beside}: absent`, target, megabytes });
      const ratio = ms / baseMs;
      const result =
        timesFaster || (ratio < 0.5 && !atMost) ? `${(1 / ratio).toFixed(1)}× faster` : `${ratio.toFixed(2)}×`;
      const isMet = ratio <= (atMost ?? 1 / (timesFaster ?? 0));
      return table.row({
        work,
        ours: duration(ms),
        beside: `${beside}: ${duration(baseMs)}`,
        result,
        target,
        isMet,
        megabytes,
      });
    },

    /** The result of `idleCost`. */
    idle(work, { percent, megabytes }, under = 0.5) {
      table.row({
        work,
        ours: `${percent.toFixed(2)}% of a core`,
        target: `under ${under}%`,
        result: percent < under ? "holds" : "over",
        isMet: percent < under,
        megabytes,
      });
    },
  };
  return table;
}
