import { visible } from "../base/display.ts";
import { describeError } from "../base/errors.ts";
import { print, printJson } from "../base/output.ts";

/** One line of `doctor`'s report. Whatever is wrong names its fix. */
export type Finding = { severity: "OK" | "SKIP"; message: string; fix?: undefined } | Problem;

interface Problem {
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

/**
 * Runs `checks`, prints the report, and gives the exit code: 2 if there is a blocker. A check that cannot be made is
 * itself a blocker, with `fix` as its remedy, and does not stop the rest.
 */
export async function reportChecks(
  checks: Checks,
  { isJson, fix, heading }: { isJson: boolean; fix: string; heading?: object },
): Promise<number> {
  const findings: (Finding & { name: string })[] = [];
  for (const [name, check] of Object.entries(checks)) {
    findings.push({ name, ...(await (async () => check())().catch((error) => blocker(describeError(error), fix))) });
  }
  const [blockers, warnings] = ["BLOCKER", "WARN"].map(
    (wanted) => findings.filter(({ severity }) => severity === wanted).length,
  );
  const lines = findings.map(
    (found) =>
      `${found.severity.padEnd(8)}${found.name}: ${found.message}${found.fix ? `\n        fix: ${found.fix}` : ""}`,
  );
  if (isJson) printJson({ ...heading, checks: findings, blockers, warnings });
  else print(visible(`${lines.join("\n")}\n\nBlockers: ${blockers}. Warnings: ${warnings}.`));
  return blockers ? 2 : 0;
}
