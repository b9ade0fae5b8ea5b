/** Our hooks as a client's settings spell them: their shell lines and their entries. */
import { existsSync } from "node:fs";
import { exitIfCalm } from "../agents/calm.ts";
import { type Part, SESSION_HOOKS, WAITER_MOMENTS } from "../agents/part.ts";
import { selfCommand } from "../base/launch.ts";
import { shellCommand, shellWord } from "../base/shell.ts";
import { markOf } from "../clients/hook-files.ts";
import type { Host } from "../clients/host.ts";

export type HookEntry = { command?: unknown };
export type HookGroup = { matcher?: unknown; hooks?: HookEntry[] };
export type HookGroups = Record<string, HookGroup[]>;

/**
 * Makes the shell line of a hook that runs `program`. Where that is absent the line does nothing, since exit 127 would
 * block some clients. A file that a team shares names no path of this machine. With `neverFails`, not even a
 * program that cannot start makes the line fail.
 */
export function hookLine(program: string, isShared: boolean, neverFails = false): (args: string[]) => string {
  const launcher = isShared ? [program] : selfCommand();
  const guard = isShared
    ? `PATH="$PATH:$HOME/.local/bin"; ! command -v ${program} >/dev/null || `
    : launcher.flatMap((word) => (word.startsWith("/") ? `[ ! -e ${shellWord(word)} ] || ` : [])).join("");
  const [before, after] = neverFails ? ["", " || true"] : ["exec ", ""];
  return (args) => `${guard}${before}${shellCommand([...launcher, ...args])}${after}${markOf(program)}`;
}

/** The files that a line from `hookLine` needs, and that are not there. */
export function missingFilesOf(line: string): string[] {
  return [...line.matchAll(/\[ ! -e ((?:'[^']*'|\\'|[^\s'])+) \]/g)]
    .map(([, word = ""]) => word.replace(/'([^']*)'|\\(')/g, "$1$2"))
    .filter((path) => !existsSync(path));
}

/** The hooks that serve `parts`, one blocking hook an event, in the form of `host`. */
export function hookGroups(host: Host, parts: Part[], lineOf: (args: string[]) => string): HookGroups {
  const needs = [...SESSION_HOOKS, ...parts.flatMap((part) => part.hooks)];
  const args = ["hook", "--host", host.name];
  const groups: HookGroups = {};
  for (const moment of new Set(needs.map((need) => need.moment))) {
    const here = needs.filter((need) => need.moment === moment);
    const names = here.flatMap(({ tools = [] }) => tools.flatMap((kind) => host.tools[kind]));
    const matcher = here.every(({ tools }) => tools) ? [...new Set(names)].join("|") : undefined;
    // Codex allows 3 s at most for the hooks that run as it stops.
    const seconds = moment === "end" || moment === "interrupt" ? 3 : 15;
    const entries: object[] = [{ type: "command", command: lineOf(args), timeout: seconds * host.timeoutScale }];
    if (host.waking?.startedBy === "client" && WAITER_MOMENTS.includes(moment)) {
      entries.push({ type: "command", command: lineOf([...args, "--wait"]), ...host.waking.hookKeys });
    }
    for (const event of matcher === "" ? [] : host.events[moment]) {
      if (!host.unsentEvents?.includes(event)) groups[event] = entries.map((entry) => ({ matcher, hooks: [entry] }));
    }
  }
  return groups;
}

/** `groups`, with the hook after a tool that only reads put behind a test by which a calm session starts no program. */
export function withCalmTest(host: Host, groups: HookGroups): HookGroups {
  const [event = "", reading] = [host.events.afterTool[0], host.readingTools?.join("|")];
  const [entry] = groups[event]?.[0]?.hooks ?? [];
  if (!reading || !entry) return groups;
  const tested = { ...entry, command: exitIfCalm(host.name, host.shellVariable) + entry.command };
  const split = [
    { matcher: `^(?!(${reading})$).*`, hooks: [entry] },
    { matcher: reading, hooks: [tested] },
  ];
  return { ...groups, [event]: split };
}
