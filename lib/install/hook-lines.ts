/** Our hooks as a client's settings spell them: their shell lines and their entries. */

import { isAbsolute, join } from "node:path";
import { SCOPE_VARIABLE } from "../agents/election.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import { exitIfStampFresh } from "../agents/stamp.ts";
import { oneLine } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { homeWord, lastingCommand, selfCommand, shellCommand, shellWord } from "../base/launch.ts";
import { markOf, programsOfHook } from "../clients/all.ts";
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
 * Shell code that becomes the program `name` on PATH or in ~/.local/bin, with `args`, and else goes on. It passes over
 * relative folders and those in the repository, whose author could have put anything there. The home folder may be a
 * repository itself. Gemini CLI would replace a plain `$PATH` or `$PWD` in its settings by unquoted text.
 */
export function execFromPath(name: string, args: string): string {
  const findTop = `r=$(pwd -P) t=//; while [ "$r" ]; do [ ! -e "$r/.git" ] || [ "$r" -ef ~ ] || t=$r; r=\${r%/*}; done`;
  const tryFolder = `[ ! -x "$d/${name}" ] || case $(cd -P "$d" && pwd)/ in "$t"/*) ;; *) exec "$d/${name}" ${args};; esac`;
  return `${findTop}; set -f; IFS=:; for d in \${PATH-} ~/.local/bin; do case $d in /*) ${tryFolder};; esac; done`;
}

/** Shell code that becomes `launcher` with `args` if its files are all there, and else goes on. */
export function execIfPresent(launcher: string[], args: string): string {
  const tests = launcher.filter(isAbsolute).map((path) => `[ ! -e ${homeWord(path)} ] || `);
  return `${tests.join("")}exec ${launcher.map(homeWord).join(" ")} ${args}`;
}

/**
 * Makes the shell line of a hook for `programs`. It runs `launcher`, or once that has moved, the program on PATH. A
 * project's file is shared, so its line has no `launcher`. Where there is no program the line does nothing, since exit 127
 * would block some clients. With `neverFails`, not even a program that cannot start makes the line fail.
 */
export function hookLine(
  programs: string[],
  { launcher, isProjects, neverFails }: { launcher?: string[]; isProjects?: boolean; neverFails?: boolean },
): (args: string[]) => string {
  const parts = programs.length > 1 ? ["--parts", programs.join()] : [];
  const scope = isProjects ? `export ${SCOPE_VARIABLE}=project; ` : "";
  return (words) => {
    const args = shellCommand([...words, ...parts]);
    // The client's shell may be zsh or fish.
    const search = `exec /bin/sh -c ${shellWord(scope + execFromPath(runnerOf(programs), args))}`;
    const line = launcher ? `${execIfPresent(launcher, args)}; ${search}` : search;
    return `${neverFails ? `(${line}) || true` : line}${markOf(programs)}`;
  };
}

/** Runs a hook's `line` so that its program gives its version and serves no event. Says what is wrong, if anything. */
export function whyLineFails(line: string, env: NodeJS.ProcessEnv): string | undefined {
  const { spawnSync }: typeof import("node:child_process") = require("node:child_process");
  const asking = line.replace(/(?<= )hook(?= --host)/g, "--version");
  const { stdout, stderr, status } = spawnSync("/bin/sh", ["-c", asking], { env, encoding: "utf8", timeout: 15_000 });
  const runner = runnerOf(programsOfHook(line));
  if (stdout?.startsWith(`${runner} `)) return undefined;
  return status === 0 && !stdout && !stderr
    ? `finds no ${runner}: it has moved, and is not on PATH`
    : `cannot start ${runner}: ${oneLine(stderr || stdout || `exit ${status}`, 200)}`;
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
    const entries: object[] = [
      {
        ...(host.namesHooks && { name: runnerOf(programs) }),
        type: "command",
        command: lineOf(args),
        timeout: seconds * host.timeoutScale,
      },
    ];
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
  const launcher = lastingCommand(selfCommand(), env);
  const groups = hookGroups(host, [FRONT_DOOR], hookLine([FRONT_DOOR], { launcher, neverFails: host.deniesOnFailure }));
  const hooks = Object.entries(groups).map(([event, list]) => [
    event,
    list.flatMap(({ matcher, hooks = [] }) => hooks.map((entry) => ({ ...entry, matcher }))),
  ]);
  const lineOf = (...flags: string[]) => hookLine([FRONT_DOOR], { launcher })(["hook", "--host", host.name, ...flags]);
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
