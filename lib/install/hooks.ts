/** Puts our hooks into a client's settings and takes them out, with everything else left as it was. */
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { FRONT_DOOR } from "../agents/home.ts";
import type { App } from "../agents/part.ts";
import { isWithin } from "../base/checkout.ts";
import { CorruptFile, ignoring } from "../base/errors.ts";
import { findPrograms } from "../base/executables.ts";
import { listDirectory, readText } from "../base/files.ts";
import { check, schema } from "../base/schema.ts";
import { DEFAULT_HOST, HOSTS } from "../clients/all.ts";
import { hooksPath, isHookOf, mentionsHookOf } from "../clients/hook-files.ts";
import type { Host } from "../clients/host.ts";
import { type HookEntry, type HookGroup, type HookGroups, hookGroups, hookLine, withCalmTest } from "./hook-lines.ts";
import { addJson, type JsonPath, removeJson, replaceJsonValue } from "./json-text.ts";
import { planOwnFiles } from "./own-files.ts";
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
  if (isChanged && host.trustNote && Object.keys(wanted).length > 0) plan.advice.push(host.trustNote);
  return isChanged;
}

/** Where a program's hooks go: into a project's settings if `project` is given, else the user's. */
export interface HookPlace {
  host: Host;
  project?: string;
}

/** Gives `place` the hooks of `app`, in place of older ones and of those that `replaces` picks out. */
export function planAppHooks(
  plan: Plan,
  app: App,
  { host, project }: HookPlace,
  env: NodeJS.ProcessEnv,
  replaces: (line: string) => boolean = () => false,
): boolean {
  if (host.ownFiles) return planOwnFiles(plan, app, host, true, env);
  const file = { host, path: hooksPath(host, project, env), isShared: project !== undefined };
  const groups = hookGroups(host, app.parts, hookLine(app.name, file.isShared));
  const wanted = app.name === FRONT_DOOR && !file.isShared ? withCalmTest(host, groups) : groups;
  const isFindable = () => findPrograms(app.name, { PATH: `${env.PATH}:${homedir()}/.local/bin` }).length > 0;
  if (file.isShared && !isFindable()) {
    plan.advice.push(`A project's hooks look for ${app.name} on PATH and in ~/.local/bin, and it is in neither yet.`);
  }
  return planHooks(plan, file, wanted, (line) => isHookOf(app.name, line) || replaces(line));
}

export function planAppHooksRemoval(plan: Plan, name: string, { host, project }: HookPlace, env: NodeJS.ProcessEnv) {
  const file = { host, path: hooksPath(host, project, env), isShared: project !== undefined };
  // A file that holds nothing of ours need not even parse.
  if (mentionsHookOf(name, file.path)) planHooks(plan, file, {}, (line) => isHookOf(name, line));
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
