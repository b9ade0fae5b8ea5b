/** Puts our hooks into a client's settings and takes them out, with everything else left as it was. */

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { programsOf } from "../agents/election.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import { isWithin } from "../base/checkout.ts";
import { CorruptFile, Failure, ignoring } from "../base/errors.ts";
import { listDirectory, readText } from "../base/files.ts";
import { findPrograms, lastingCommand, programName, selfCommand, siblingCommand } from "../base/launch.ts";
import { check, schema } from "../base/schema.ts";
import { DEFAULT_HOST, HOSTS, hooksIn, hooksPath, isHookOf, programsOfHook } from "../clients/all.ts";
import type { Host } from "../clients/host.ts";
import {
  type HookEntry,
  type HookGroup,
  type HookGroups,
  hookGroups,
  hookLine,
  planOwnFiles,
  runnerOf,
  withStampTest,
} from "./hook-lines.ts";
import { addJson, type JsonPath, removeJson, replaceJsonValue } from "./json-text.ts";
import { type Plan, planEdit } from "./plan.ts";
import { blaming, orEmptied, parseSettings } from "./settings.ts";

/** Keeps the place of a hook that we took out, where a client trusts the hooks after it by their position. */
const VACANT_GROUP = { matcher: "crosstalk:vacant", hooks: [] };
const VACANT_ENTRY = { type: "command", command: "" };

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
    const step = (text: string | undefined, event: string) => editEvent(text, event, existing.get(event) ?? [], edit);
    const edited = blaming(path, () => events.reduce(step, original));
    return original === undefined ? edited : orEmptied(path, edited);
  };
  const isChanged = planEdit(plan, path, editAll, { ownsFolder: isShared });
  if (isChanged) plan.rewired.push(host);
  if (isChanged && host.trustNote && Object.keys(wanted).length > 0) plan.advice.push(host.trustNote);
  return isChanged;
}

/** Where a program's hooks go: into a project's settings if `project` is given, else the user's. */
export interface HookPlace {
  host: Host;
  project?: string;
}

function fileOf({ host, project }: HookPlace, env: NodeJS.ProcessEnv) {
  return { host, path: hooksPath(host, project, env), isShared: project !== undefined };
}

function launcherOf(program: string, env: NodeJS.ProcessEnv): string[] | undefined {
  const words = program === programName() ? selfCommand() : siblingCommand(program, env);
  return words && lastingCommand(words, env);
}

/** Makes one hook for `programs` the only one of ours at `place`. */
function planOneHook(
  plan: Plan,
  programs: string[],
  place: HookPlace,
  env: NodeJS.ProcessEnv,
  replaces?: (line: string) => boolean,
): boolean {
  const [file, runner] = [fileOf(place, env), runnerOf(programs)];
  const lineOf = hookLine(programs, file.isShared ? { isProjects: true } : { launcher: launcherOf(runner, env) });
  const groups = hookGroups(file.host, programs, lineOf);
  const wanted = programs.includes(FRONT_DOOR) && !file.isShared ? withStampTest(file.host, groups) : groups;
  if (file.isShared && findPrograms(runner, { PATH: `${env.PATH}:${homedir()}/.local/bin` }).length === 0) {
    plan.advice.push(`A project's hooks look for ${runner} on PATH and in ~/.local/bin, and it is in neither yet.`);
  }
  return planHooks(plan, file, wanted, (line) => programsOfHook(line).length > 0 || Boolean(replaces?.(line)));
}

/**
 * Has the hook at `place` serve `program` too, and takes out the lines that `replaces` picks. Says whether that changes anything.
 *
 * @throws {Failure} If it serves another program, and there is no front door to hold both.
 */
export function planProgramHooks(
  plan: Plan,
  program: string,
  place: HookPlace,
  env: NodeJS.ProcessEnv,
  replaces?: (line: string) => boolean,
): boolean {
  if (place.host.ownFiles) return planOwnFiles(plan, place.host, true, env);
  const file = fileOf(place, env);
  const programs = programsOf([...hooksIn(file.path).flat(), program]);
  // The front door's hook serves it already.
  if (!programs.includes(program))
    return planHooks(plan, file, {}, (line) => isHookOf(program, line) || Boolean(replaces?.(line)));
  if (programs.length > 1 && !launcherOf(FRONT_DOOR, env)) {
    const others = programs.filter((other) => other !== program).join(" and ");
    throw new Failure(
      `Cannot add ${program} to the hook of ${others} in "${file.path}": that takes ${FRONT_DOOR}; put it beside ${program} or on PATH, and run this again`,
    );
  }
  return planOneHook(plan, programs, place, env, replaces);
}

/** Takes `program` out of the hook at `place`. A file that holds nothing of it need not even parse. */
export function planProgramHooksRemoval(plan: Plan, program: string, place: HookPlace, env: NodeJS.ProcessEnv): void {
  const file = fileOf(place, env);
  const own = hooksIn(file.path).filter((programs) => programs.includes(program));
  const others = programsOf(
    hooksIn(file.path)
      .flat()
      .filter((other) => other !== program),
  );
  if (own.some((programs) => programs.length > 1)) planOneHook(plan, others, place, env);
  else if (own.length > 0) planHooks(plan, file, {}, (line) => isHookOf(program, line));
}

/** Those `among` the clients that are on PATH or have a folder with more than our `stores`, or else the default one. */
export function hostsPresent(env: NodeJS.ProcessEnv, among = HOSTS, stores: string[] = []): Host[] {
  function isInUse(folder: string): boolean {
    const [only, other] = ignoring(["ENOTDIR", "EACCES"], () => listDirectory(folder)) ?? [];
    return existsSync(folder) && !(only && !other && stores.some((store) => isWithin(store, join(folder, only))));
  }
  const present = among.filter((host) => findPrograms(host.name, env).length > 0 || isInUse(host.userFolder(env)));
  return present.length > 0 ? present : [DEFAULT_HOST];
}
