/** The report of `crosstalk doctor` and `chute doctor`, and the checks that both make. None changes anything. */

import { dirname, join } from "node:path";
import { isWithin } from "../base/checkout.ts";
import { oneLine, visible } from "../base/display.ts";
import { describeError } from "../base/errors.ts";
import { readText } from "../base/files.ts";
import { childProcess, findPrograms } from "../base/launch.ts";
import { print, printJson } from "../base/output.ts";
import type { Checked } from "../base/schema.ts";
import { isHookOf, programsOfHook } from "../clients/all.ts";
import type { Host } from "../clients/host.ts";
import { runnerOf } from "./hooks.ts";
import { isShim } from "./shims.ts";

/** One line of the report. Whatever is wrong names its fix. A note is no fault, and is not counted. */
export interface Finding {
  severity: "OK" | "SKIP" | "NOTE" | "WARN" | "BLOCKER";
  message: string;
  fix?: string;
}

export const ok = (message: string): Finding => ({ severity: "OK", message });
export const skip = (message: string): Finding => ({ severity: "SKIP", message });
export const warning = (message: string, fix: string): Finding => ({ severity: "WARN", message, fix });
export const blocker = (message: string, fix: string): Finding => ({ severity: "BLOCKER", message, fix });

/** What `read` gives, or else why it failed. */
export function tryTo<T>(read: () => T): Checked<T> {
  try {
    return { value: read() };
  } catch (error) {
    return { problem: describeError(error) };
  }
}

/** Checks by name, in the order in which they are reported. One that gives nothing does not apply. */
export type Checks = Record<string, () => Finding | Promise<Finding> | undefined>;

/**
 * Runs `checks`, prints the report, and gives the exit code: 2 if there is a blocker. A check that cannot be made is
 * itself a blocker, with `fix` as its remedy, and does not stop the rest.
 */
export async function reportChecks(checks: Checks, isJson: boolean, fix: string, heading?: object): Promise<number> {
  const findings: (Finding & { name: string })[] = [];
  for (const [name, check] of Object.entries(checks)) {
    const found = await (async () => check())().catch((error) => blocker(describeError(error), fix));
    if (found) findings.push({ name, ...found });
  }
  const count = (wanted: string) => findings.filter(({ severity }) => severity === wanted).length;
  const [blockers, warnings] = [count("BLOCKER"), count("WARN")];
  const lines = findings.flatMap(({ severity, name, message, fix }) => [
    `${severity.padEnd(8)}${name}: ${message}`,
    ...(fix?.split("\n").map((line) => `        fix: ${line}`) ?? []),
  ]);
  if (isJson) printJson({ ...heading, checks: findings, blockers, warnings });
  else print(visible(`${lines.join("\n")}\n\nBlockers: ${blockers}. Warnings: ${warnings}.`));
  return blockers ? 2 : 0;
}

export function checkOnPath(program: string, env: NodeJS.ProcessEnv): Finding {
  const [path] = findPrograms(program, env);
  return path ? ok(path) : warning(`${program} is not on PATH, and agents will run it`, "add its folder to PATH");
}

/** Runs the user's hook in `path` for `program`, so that it gives its version and serves no event. Says what is wrong. */
export function whyHookFails(path: string, program: string, env: NodeJS.ProcessEnv): string | undefined {
  // The line is a JSON string, in a settings file and in a plugin alike.
  const strings = (readText(path) ?? "").match(/"(?:[^"\\\n]|\\.)*"/g) ?? [];
  const quoted = strings.find((text) => isHookOf(program, text.slice(1, -1)));
  if (!quoted) return undefined;
  const line: string = JSON.parse(quoted);
  const asking = line.replace(/(?<= )hook(?= --host)/g, "--version");
  const { stdout, stderr, status } = childProcess().spawnSync("/bin/sh", ["-c", asking], {
    env,
    encoding: "utf8",
    timeout: 15_000,
  });
  const runner = runnerOf(programsOfHook(line));
  if (stdout?.startsWith(`${runner} `)) return undefined;
  return status === 0 && !stdout && !stderr
    ? `the hook in ${path} finds no ${runner}: it has moved, and is not on PATH`
    : `the hook in ${path} cannot start ${runner}: ${oneLine(stderr || stdout || `exit ${status}`, 200)}`;
}

/** Whether this shell would start `hosts` through their shims in `folder`, which `fix` writes. */
export function checkShims(hosts: Host[], folder: string, fix: string, env: NodeJS.ProcessEnv): Finding {
  for (const { name, title } of hosts) {
    const [first] = findPrograms(name, env);
    if (first && isShim(first) && isWithin(dirname(first), folder)) continue;
    const remedy = isShim(join(folder, name)) ? `open a new terminal, or put ${folder} first on PATH` : fix;
    return warning(`${title} started from this shell would have no shim, and could not be woken`, remedy);
  }
  return ok(`${hosts.map(({ name }) => name).join(", ")} will start on a terminal that can be typed into`);
}
