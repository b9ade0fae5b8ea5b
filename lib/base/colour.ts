const CODES = {
  bold: 1,
  dim: 2,
  inverse: 7,
  red: 31,
  green: 32,
  yellow: 33,
  blue: 34,
  magenta: 35,
  cyan: 36,
  alarm: "1;37;41",
};

export type Style = keyof typeof CODES;
export type Paint = (style: Style, text: string) => string;

/** Paints only for a terminal. `FORCE_COLOR` overrides that, and `NO_COLOR` turns colour off. */
export function painter(env: NodeJS.ProcessEnv): Paint {
  const isOn = env.FORCE_COLOR
    ? !["0", "false"].includes(env.FORCE_COLOR)
    : !env.NO_COLOR && env.TERM !== "dumb" && process.stdout.isTTY;
  return (style, text) => (isOn ? `\x1b[${CODES[style]}m${text}\x1b[0m` : text);
}
