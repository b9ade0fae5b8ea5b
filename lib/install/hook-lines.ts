/** Our hooks as a client's settings spell them: their shell lines and their entries. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { SCOPE_VARIABLE } from "../agents/election.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import { exitIfStampFresh } from "../agents/stamp.ts";
import { Failure } from "../base/errors.ts";
import { selfCommand, shellCommand, shellWord } from "../base/launch.ts";
import { markOf } from "../clients/all.ts";
import type { Host, Moment, ToolKind } from "../clients/host.ts";
import { preludeOf } from "../clients/plugin.ts";
import { type Plan, planEdit } from "./plan.ts";

export type HookEntry = { command?: unknown };
export type HookGroup = { matcher?: unknown; hooks?: HookEntry[] };
export type HookGroups = Record<string, HookGroup[]>;

/** What a program's install puts in place beside its hook. */
export interface Wiring {
  program: string;
  /** What its commands write, and so a sandbox must be granted. */
  folders(env: NodeJS.ProcessEnv): string[];
  /** The files that make its slash commands known, by name. Each holds `COMMAND_MARK`. */
  commandFiles?: Record<string, string>;
  /** The plugins of the originals that would say everything twice. */
  replacesPlugins?: string[];
  /** What the user must know before they agree. */
  disclosure?: string;
}

export const COMMAND_MARK = "<!-- crosstalk:watch-hooks -->";

/** The moments that need a hook, each for all tools or for those listed. */
type Needs = Partial<Record<Moment, ToolKind[] | "all">>;

const SESSION_NEEDS: Needs = {
  start: "all",
  prompt: "all",
  beforeTool: ["delegate"],
  afterTool: "all",
  dialog: "all",
  turnEnd: "all",
  interrupt: "all",
  end: "all",
};
const GUARD_NEEDS: Needs = { slashCommand: "all", beforeTool: ["delegate", "edit", "shell"], subagentEnd: "all" };
/** When a client starts the waiter itself. The one from the prompt outlasts Esc, after which no hook can start one. */
const WAITER_MOMENTS: Moment[] = ["start", "prompt", "turnEnd"];

/** The program that runs the one hook of `programs`. Only the front door holds the parts of several. */
export function runnerOf(programs: string[]): string {
  return programs.length === 1 && programs[0] ? programs[0] : FRONT_DOOR;
}

/**
 * Makes the shell line of a hook for `programs`. Where its program is absent the line does nothing, since exit 127 would
 * block some clients. Without a `launcher` it looks on PATH, as a file that a team shares must. With `neverFails`, not
 * even a program that cannot start makes the line fail.
 */
export function hookLine(
  programs: string[],
  { launcher, isProjects, neverFails }: { launcher?: string[]; isProjects?: boolean; neverFails?: boolean },
): (args: string[]) => string {
  const runner = runnerOf(programs);
  const guard = launcher
    ? launcher.flatMap((word) => (word.startsWith("/") ? `[ ! -e ${shellWord(word)} ] || ` : [])).join("")
    : `PATH="$PATH:$HOME/.local/bin"; ! command -v ${runner} >/dev/null || ${isProjects ? `${SCOPE_VARIABLE}=project ` : ""}`;
  const [before, after] = neverFails ? ["", " || true"] : ["exec ", ""];
  const parts = programs.length > 1 ? ["--parts", programs.join()] : [];
  return (args) =>
    `${guard}${before}${shellCommand([...(launcher ?? [runner]), ...args, ...parts])}${after}${markOf(programs)}`;
}

/** The files that a line from `hookLine` needs, and that are not there. */
export function missingFilesOf(line: string): string[] {
  return [...line.matchAll(/\[ ! -e ((?:'[^']*'|\\'|[^\s'])+) \]/g)]
    .map(([, word = ""]) => word.replace(/'([^']*)'|\\(')/g, "$1$2"))
    .filter((path) => !existsSync(path));
}

/** The hooks that serve `programs`, one blocking hook an event, in the form of `host`. */
export function hookGroups(host: Host, programs: string[], lineOf: (args: string[]) => string): HookGroups {
  const hasGuards = programs.includes(FRONT_DOOR) || programs.includes("watch-hooks");
  const needs = Object.entries({ ...SESSION_NEEDS, ...(hasGuards && GUARD_NEEDS) }) as [Moment, ToolKind[] | "all"][];
  const args = ["hook", "--host", host.name];
  const groups: HookGroups = {};
  for (const [moment, kinds] of needs) {
    const matcher = kinds === "all" ? undefined : [...new Set(kinds.flatMap((kind) => host.tools[kind]))].join("|");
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

/** `groups`, with the hook after a tool that may only have read put behind a test by which a session with no news starts no program. */
export function withStampTest(host: Host, groups: HookGroups): HookGroups {
  const [event = "", reading] = [
    host.events.afterTool[0],
    host.readingTools?.concat(host.tools.shell[0] ?? []).join("|"),
  ];
  const [entry] = groups[event]?.[0]?.hooks ?? [];
  if (!reading || !entry) return groups;
  const tested = { ...entry, command: exitIfStampFresh(host.name, host.shellVariable) + entry.command };
  const split = [
    { matcher: `^(?!(${reading})$).*`, hooks: [entry] },
    { matcher: reading, hooks: [tested] },
  ];
  return { ...groups, [event]: split };
}

// Hooks that have files to themselves in a client's folder, such as a plugin.

/** The text of each such file, by its path. */
function ownFilesOf(host: Host, env: NodeJS.ProcessEnv): [path: string, text: string][] {
  const groups = hookGroups(
    host,
    [FRONT_DOOR],
    hookLine([FRONT_DOOR], { launcher: selfCommand(), neverFails: host.deniesOnFailure }),
  );
  const hooks = Object.entries(groups).map(([event, list]) => [
    event,
    list.flatMap(({ matcher, hooks = [] }) => hooks.map((entry) => ({ ...entry, matcher }))),
  ]);
  const lineOf = (...flags: string[]) =>
    hookLine([FRONT_DOOR], { launcher: selfCommand() })(["hook", "--host", host.name, ...flags]);
  const prelude = preludeOf(FRONT_DOOR, lineOf(), lineOf("--wait"), [...host.tools.edit, ...host.tools.shell]);
  const files = host.ownFiles?.({ hooks: Object.fromEntries(hooks), prelude }) ?? {};
  return Object.entries(files).map(([name, text]) => [join(host.userFolder(env), name), text]);
}

/** The shell lines of ours that stand as strings in `text`. */
export function hookLinesIn(text: string): string[] {
  const strings = text.split("\n").flatMap((line) => line.match(/"(?:[^"\\]|\\.)*"/g) ?? []);
  return strings.filter((quoted) => quoted.endsWith(`${markOf([FRONT_DOOR])}"`)).map((quoted) => JSON.parse(quoted));
}

/**
 * Plans those files, or their removal. Says whether that changes any.
 *
 * @throws {Failure} If a file that is not ours stands in the place of one that is wanted.
 */
export function planOwnFiles(plan: Plan, host: Host, isWanted: boolean, env: NodeJS.ProcessEnv): boolean {
  const changes = ownFilesOf(host, env).map(([path, content]) =>
    planEdit(plan, path, (text) => {
      if (text === undefined || text.includes(`${markOf([FRONT_DOOR])}"`)) return isWanted ? content : undefined;
      if (isWanted) throw new Failure(`Cannot wire ${host.title}: "${path}" is not ours; move it aside`);
      return text;
    }),
  );
  return changes.includes(true);
}
