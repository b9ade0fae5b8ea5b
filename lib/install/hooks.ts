/**
 * Our hooks in a client's settings: their shell lines, their entries, and putting those in and taking them out with
 * everything else left as it was.
 */

import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { programsOf, SCOPE_VARIABLE } from "../agents/election.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import { exitIfStampFresh } from "../agents/stamp.ts";
import { CorruptFile, Failure } from "../base/errors.ts";
import { readText } from "../base/files.ts";
import {
  findPrograms,
  homeWord,
  lastingCommand,
  programName,
  selfCommand,
  shellCommand,
  shellWord,
  siblingCommand,
} from "../base/launch.ts";
import { check, schema } from "../base/schema.ts";
import { hooksIn, hooksPath, markOf, programsOfHook } from "../clients/all.ts";
import type { Host, Moment, ToolKind } from "../clients/host.ts";
import { preludeOf } from "../clients/plugin.ts";
import { addJson, type JsonPath, removeJson, replaceJsonValue } from "./json-text.ts";
import { type Plan, planOwnFile } from "./plan.ts";
import { parseSettings, planSettingsEdit, setupOf } from "./settings.ts";

type HookEntry = { command?: unknown };
type HookGroup = { matcher?: unknown; hooks?: HookEntry[] };
type HookGroups = Record<string, HookGroup[]>;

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
function hookLine(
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
function withStampTest(host: Host, groups: HookGroups): HookGroups {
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
function ownFilesOf(host: Host, env: NodeJS.ProcessEnv): Record<string, string> | undefined {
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

/** Keeps the place of a hook that we took out, where a client trusts the hooks after it by their position. */
const VACANT_GROUP = { matcher: "crosstalk:vacant", hooks: [] };
const VACANT_ENTRY = { type: "command", command: "" };

/** The hooks that agentchute installs, which chute's replace. */
export const ORIGINAL_HOOK =
  /^\$\{AGENTCHUTE_BIN:-agentchute\} (self-check|poller ensure|boot|pending|gate|guard|turn-end) --[\w -]+$/;

const settingsSchema = schema((z) => {
  const group = z.looseObject({ hooks: z.optional(z.array(z.looseObject({ command: z.optional(z.string()) }))) });
  // Gemini CLI keeps other things beside the events, such as a list of disabled hooks.
  return z.looseObject({
    hooks: z.optional(z.record(z.string(), z.union([z.array(group), z.array(z.string()), z.boolean()]))),
  });
});

function groupsIn(path: string, text: string | undefined): Map<string, HookGroup[]> {
  const { value, problem } = check(parseSettings(path, text ?? ""), settingsSchema);
  if (!value) throw new CorruptFile(path, problem);
  const isGroups = (groups: unknown) => Array.isArray(groups) && groups.every((item) => typeof item === "object");
  return new Map(Object.entries(value.hooks ?? {}).filter((pair): pair is [string, []] => isGroups(pair[1])));
}

/**
 * Every hook command in the settings file at `path`.
 *
 * @throws {CorruptFile} If it does not parse.
 */
export function hookLines(path: string): string[] {
  const groups = [...groupsIn(path, readText(path)).values()].flat();
  return groups.flatMap(({ hooks = [] }) => hooks.map(({ command }) => String(command ?? "")));
}

interface HookEdit {
  wanted: HookGroups;
  isOurs(line: string): boolean;
  keepsPlaces: boolean;
}

/** `text` with the wanted groups as our only ones for `event`. Ours are replaced where they stand. */
function editEvent(start: string | undefined, event: string, groups: HookGroup[], edit: HookEdit): string | undefined {
  const isOurs = ({ command }: HookEntry) => edit.isOurs(String(command ?? ""));
  const isVacant = (group: HookGroup) => group.matcher === VACANT_GROUP.matcher;
  const isWhollyOurs = ({ hooks = [] }: HookGroup) => hooks.length > 0 && hooks.every(isOurs);
  const wanted = edit.wanted[event] ?? [];
  const owned = groups.filter(isWhollyOurs);
  // Our own places come first, since moving to a vacant one would cost us our trust.
  const places = [...owned, ...groups.filter(isVacant)].slice(0, wanted.length);
  let text = start;
  for (const group of wanted.slice(places.length)) text = addJson(text, ["hooks", event, -1], group);

  /** Going backwards, whether a hook that stays has been passed. */
  let isFollowed = wanted.length > places.length;
  const takeOut = (path: JsonPath, filler: object | undefined) => {
    text = text && (filler ? replaceJsonValue(text, path, filler) : removeJson(text, path));
  };
  for (const [at, group] of [...groups.entries()].reverse()) {
    const path = ["hooks", event, at];
    const successor = wanted[places.indexOf(group)];
    const mustFill = isFollowed && edit.keepsPlaces;
    if (successor) {
      if (!isDeepStrictEqual(JSON.parse(JSON.stringify(successor)), group)) takeOut(path, successor);
    } else if (isWhollyOurs(group) || isVacant(group)) {
      if (!(mustFill && isVacant(group))) takeOut(path, mustFill ? VACANT_GROUP : undefined);
      continue;
    } else {
      const entries = group.hooks ?? [];
      const lastKept = edit.keepsPlaces ? entries.findLastIndex((entry) => !isOurs(entry)) : -1;
      for (const [index, entry] of [...entries.entries()].reverse()) {
        if (isOurs(entry)) takeOut([...path, "hooks", index], index < lastKept ? VACANT_ENTRY : undefined);
      }
    }
    isFollowed = true;
  }
  return text;
}

/**
 * Makes `wanted` our only hooks in the file at `path`; with `{}`, takes ours out. Says whether that changes the file.
 *
 * @throws {CorruptFile} If the file does not parse.
 */
export function planHooks(
  plan: Plan,
  { host, path, isShared = false }: { host: Host; path: string; isShared?: boolean },
  wanted: HookGroups,
  isOurs: (line: string) => boolean,
): boolean {
  const edit = { wanted, isOurs, keepsPlaces: host.trustNote !== undefined };
  const editAll = (original: string | undefined) => {
    const existing = groupsIn(path, original);
    // New events go in first, so that the file is never emptied on the way.
    const events = [...new Set([...Object.keys(wanted), ...existing.keys()])];
    return events.reduce((text, event) => editEvent(text, event, existing.get(event) ?? [], edit), original);
  };
  const isChanged = planSettingsEdit(plan, path, editAll, { ownsFolder: isShared });
  if (isChanged) plan.rewired.push(host);
  if (isChanged && host.trustNote && Object.keys(wanted).length > 0) plan.advice.push(host.trustNote);
  return isChanged;
}

/** Where a program's hooks go: into a project's settings if `project` is given, else the user's. */
export interface HookPlace {
  host: Host;
  project?: string;
}

function launcherOf(program: string, env: NodeJS.ProcessEnv): string[] | undefined {
  const words = program === programName() ? selfCommand() : siblingCommand(program, env);
  return words && lastingCommand(words, env);
}

/** The one hook that serves `programs` at a place. */
function groupsFor(plan: Plan, programs: string[], { host, project }: HookPlace, env: NodeJS.ProcessEnv): HookGroups {
  const runner = runnerOf(programs);
  if (project && findPrograms(runner, { PATH: `${env.PATH}:${homedir()}/.local/bin` }).length === 0)
    plan.advice.push(`A project's hooks look for ${runner} on PATH and in ~/.local/bin, and it is in neither yet.`);
  const lineOf = hookLine(programs, project ? { isProjects: true } : { launcher: launcherOf(runner, env) });
  const groups = hookGroups(host, programs, lineOf);
  return programs.includes(FRONT_DOOR) && !project ? withStampTest(host, groups) : groups;
}

/** Has the hook at `place` serve `program` too, or no longer. Says whether that changes anything. */
export function planProgramHooks(
  plan: Plan,
  program: string,
  place: HookPlace,
  isWanted: boolean,
  env: NodeJS.ProcessEnv,
) {
  const { host, project } = place;
  const changes = Object.entries(ownFilesOf(host, env) ?? {}).map(([name, text]) =>
    planOwnFile(plan, join(host.userFolder(env), name), `${markOf([FRONT_DOOR])}"`, isWanted && text),
  );
  if (changes.length > 0) return changes.includes(true);

  const path = hooksPath(host, project, env);
  const present = hooksIn(path);
  const own = present.filter((programs) => programs.includes(program));
  // A file that holds nothing of it need not even parse.
  if (!isWanted && own.length === 0) return false;
  const others = present.flat().filter((other) => other !== program);
  const programs = programsOf(isWanted ? [...others, program] : others);
  if (isWanted && programs.length > 1 && !launcherOf(FRONT_DOOR, env)) {
    const remedy = `that takes ${FRONT_DOOR}; put it beside ${program} or on PATH, and run this again`;
    throw new Failure(
      `Cannot add ${program} to the hook of ${programsOf(others).join(" and ")} in "${path}": ${remedy}`,
    );
  }
  // The front door's hook serves it as it stands, and a hook that does not serve it has no need to change.
  const isRewritten = isWanted ? programs.includes(program) : own.some((served) => served.length > 1);
  const isReplaced = (line: string) =>
    programsOfHook(line).some((served) => isRewritten || served === program) ||
    (isWanted && program === "chute" && ORIGINAL_HOOK.test(line));
  const wanted = isRewritten ? groupsFor(plan, programs, place, env) : {};
  return planHooks(plan, { host, path, isShared: project !== undefined }, wanted, isReplaced);
}
