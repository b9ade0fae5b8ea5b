/** Our hooks as a client's settings spell them: their shell lines and their entries. */

import { isAbsolute } from "node:path";
import { SCOPE_VARIABLE } from "../agents/election.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import { exitIfStampFresh } from "../agents/stamp.ts";
import { homeWord, lastingCommand, selfCommand, shellCommand, shellWord } from "../base/launch.ts";
import { markOf } from "../clients/all.ts";
import type { Host, Moment, ToolKind } from "../clients/host.ts";
import { preludeOf } from "../clients/plugin.ts";
import { setupOf } from "./settings.ts";

export type HookEntry = { command?: unknown };
export type HookGroup = { matcher?: unknown; hooks?: HookEntry[] };
export type HookGroups = Record<string, HookGroup[]>;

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
        timeout: seconds * (host.timeoutScale ?? 1),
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
  const [event = ""] = host.events.afterTool;
  const reading = host.readingTools?.concat(host.tools.shell[0] ?? []).join("|");
  const [entry] = groups[event]?.[0]?.hooks ?? [];
  if (!reading || !entry) return groups;
  const tested = { ...entry, command: exitIfStampFresh(host.name, host.shellVariable) + entry.command };
  const split = [
    { matcher: `^(?!(${reading})$).*`, hooks: [entry] },
    { matcher: reading, hooks: [tested] },
  ];
  return { ...groups, [event]: split };
}

/** The text of each file that our hooks have to themselves, such as a plugin, by its path from the user's folder. */
export function ownFilesOf(host: Host, env: NodeJS.ProcessEnv): Record<string, string> | undefined {
  const launcher = lastingCommand(selfCommand(), env);
  const groups = hookGroups(host, [FRONT_DOOR], hookLine([FRONT_DOOR], { launcher, neverFails: host.deniesOnFailure }));
  const hooks = Object.entries(groups).map(([event, list]) => [
    event,
    list.flatMap(({ matcher, hooks = [] }) => hooks.map((entry) => ({ ...entry, matcher }))),
  ]);
  const lineOf = (...flags: string[]) => hookLine([FRONT_DOOR], { launcher })(["hook", "--host", host.name, ...flags]);
  const prelude = preludeOf(FRONT_DOOR, lineOf(), lineOf("--wait"), [...host.tools.edit, ...host.tools.shell]);
  return setupOf(host, env).ownFiles?.(Object.fromEntries(hooks), prelude);
}
