/** `bun run torture` sets `TORTURE`. Without it the same tests run at a size that suits CI. */
export const IS_LONG = Boolean(process.env.TORTURE);

/** Kills that must hit a live process, for each program. */
export const KILLS = IS_LONG ? 3500 : 80;

/** How many of a command's (system call, fault) pairs are tried. */
export const SWEEP_POINTS = IS_LONG ? Infinity : 14;

/** Prints the figures of one test, for the reliability page. */
export function report(name, figures) {
  console.log(`figures: ${name}: ${JSON.stringify(figures)}`);
}
