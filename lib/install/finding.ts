/** One line of `doctor`'s report. Whatever is wrong names its fix. */
export type Finding = { severity: "OK" | "SKIP"; message: string; fix?: undefined } | Problem;

export interface Problem {
  severity: "WARN" | "BLOCKER";
  message: string;
  fix: string;
}

export const ok = (message: string): Finding => ({ severity: "OK", message });
export const skip = (message: string): Finding => ({ severity: "SKIP", message });
export const warning = (message: string, fix: string): Problem => ({ severity: "WARN", message, fix });
export const blocker = (message: string, fix: string): Problem => ({ severity: "BLOCKER", message, fix });

/** The checks of one family by name, in the order in which they are reported. */
export type Checks = Record<string, () => Finding | Promise<Finding>>;
