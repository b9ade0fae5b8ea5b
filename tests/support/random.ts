const AWKWARD = [
  ..." \t\n\r\"'`\\$#:;-=|&<>(){}[]*?~%!.,/",
  "---",
  "\r\n",
  "\x1b[2J",
  "\x07",
  "\ufeff",
  "é",
  "空",
  "✅",
  "😀",
];
const PLAIN = [..."abcxyzABC0123456789"];

/** A repeatable source of test input. `SEED` replays or varies a run. */
export function seededRandom(seed = Number(process.env.SEED ?? 1)) {
  let state = BigInt(seed);
  const random = {
    /** From 0 up to, but not including, 1. */
    fraction() {
      state = BigInt.asUintN(64, state * 6364136223846793005n + 1442695040888963407n);
      return Number(state >> 33n) / 2 ** 31;
    },
    /** A whole number below `limit`. */
    below: (limit) => Math.floor(random.fraction() * limit),
    pick: (items) => items[random.below(items.length)],
    /** Up to `most` pieces, by default a mixture of letters and the characters that parsers get wrong. */
    text: (most = 20, pieces = [...AWKWARD, ...PLAIN]) =>
      Array.from({ length: random.below(most + 1) }, () => random.pick(pieces)).join(""),
  };
  return random;
}
