/** Reads a client's settings files, and plans our entries in them other than hooks. */

import { join } from "node:path";
import { findCheckout, foldersUpFrom } from "../base/checkout.ts";
import { CorruptFile, Failure } from "../base/errors.ts";
import { linkStatAt, readText } from "../base/files.ts";
import { programsOfHook } from "../clients/all.ts";
import type { Host } from "../clients/host.ts";
import type { Setting, Setup } from "../clients/setup.ts";
import { addJson, parseJsonText, removeJson, replaceJsonValue } from "./json-text.ts";
import { type FileOptions, type Plan, planEdit, planOwnFile } from "./plan.ts";
import {
  addTomlTable,
  addToTomlList,
  parseTomlText,
  removeFromTomlList,
  removeTomlTable,
  UnsafeEdit,
} from "./toml-text.ts";

const OWN_FILE_MARK = '# Written by "crosstalk install", which overwrites it.\n';

/** Runs `work` on the text of the file at `path`, blaming the file for what does not parse. */
function blaming<T>(path: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof UnsafeEdit) throw new Failure(`Cannot edit "${path}" safely: ${error.message}`);
    throw error instanceof SyntaxError ? new CorruptFile(path, error.message) : error;
  }
}

const isToml = (path: string) => path.endsWith(".toml");

/** @throws {CorruptFile} If `text`, by default that of the file at `path`, does not parse. */
export function parseSettings(path: string, text = readText(path) ?? ""): Record<string, unknown> {
  return blaming(path, () => (isToml(path) ? parseTomlText : parseJsonText)(text));
}

function valueIn(file: string, keys: string[], text?: string): unknown {
  return keys.reduce<unknown>((value, key) => Object(value)[key], parseSettings(file, text));
}

function listIn(file: string, keys: string[], text?: string): unknown[] {
  return [valueIn(file, keys, text)].filter(Array.isArray).flat();
}

export function setupOf(host: Host, env: NodeJS.ProcessEnv): Setup {
  return host.setup?.(env, parseSettings, (line) => programsOfHook(line).length > 0) ?? {};
}

/** What the settings that `host` reads in `folder` hold under a dotted key, and where. The last word comes first. */
export function lookUp(host: Host, folder: string | undefined, key: string, env: NodeJS.ProcessEnv) {
  const { user = ["settings.json"], project = ["settings.json"], managed = [] } = setupOf(host, env).files ?? {};
  const roots = new Set(folder ? [findCheckout(folder)?.root ?? folder, folder] : []);
  const own = [
    ...user.map((name) => join(host.userFolder(env), name)),
    ...[...roots].flatMap((root) => project.map((name) => join(root, host.projectFolder, name))),
  ];
  // Only an administrator can allow none but their own.
  const files = [...(/managed/i.test(key) ? [] : own), ...managed].reverse();
  return files
    .map((file) => ({ file, value: valueIn(file, key.split(".")) }))
    .filter(({ value }) => value !== undefined);
}

/** As `planEdit`, for a settings file. A link to one, as dotfile managers keep, is emptied and never deleted. */
export function planSettingsEdit(
  plan: Plan,
  file: string,
  edit: (text?: string) => string | undefined,
  options: FileOptions,
) {
  const isLink = () => linkStatAt(file)?.isSymbolicLink();
  const emptied = (text?: string) => (text !== undefined && isLink() ? (isToml(file) ? "" : "{}\n") : undefined);
  return planEdit(plan, file, (text) => blaming(file, () => edit(text)) ?? emptied(text), options);
}

type Keyed = Extract<Setting, { key: string[] }>;

const isSame = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b);

/** Whether `present` is `value` or, where that is a table, has all of it. */
function holds(present: unknown, value: unknown): boolean {
  if (typeof value !== "object") return present === value;
  return Object.entries(Object(value)).every(([key, inner]) => isSame(Object(present)[key], inner));
}

/** Whether the key of `setting` has its value now. */
export function isSet(setting: Setting): boolean {
  return "key" in setting && holds(valueIn(setting.file, setting.key), setting.value);
}

/** Whether one of `known` is for the same key as `setting`, or is the same whole file. */
export function isAmong(setting: Setting, known: Setting[] = []): boolean {
  const placeOf = (one: Setting) => [one.file, "list" in one, "key" in one && one.key];
  return !("list" in setting) && known.some((one) => isSame(placeOf(one), placeOf(setting)));
}

/** A key that `isOurs` already is brought up to date, and keeps what the user added. */
function withKey(text: string | undefined, { file, key, value, replace }: Keyed, isOurs: boolean) {
  const present = valueIn(file, key, text ?? "");
  if (present === undefined || !text)
    return isToml(file) ? addTomlTable(text, key, Object(value)) : addJson(text, key, value);
  if (present === replace) return replaceJsonValue(text, key, value);
  if (!isOurs || typeof value !== "object" || holds(present, value)) return text;
  const whole = structuredClone({ ...Object(present), ...value });
  return isToml(file) ? addTomlTable(removeTomlTable(text, key), key, whole) : replaceJsonValue(text, key, whole);
}

/** A table of ours goes whatever was added to it. Anything else stays if the user has changed it. */
function withoutKey(text: string, { file, key, value, replace }: Keyed): string | undefined {
  const present = valueIn(file, key, text);
  if (replace !== undefined) return isSame(present, value) ? replaceJsonValue(text, key, replace) : text;
  if (present === undefined || !(isSame(present, value) || typeof value === "object")) return text;
  return (isToml(file) ? removeTomlTable : removeJson)(text, key);
}

/** Plans `setting`, and returns as much of it as is not the user's own. `known` is what we have added before. */
export function planSetting(plan: Plan, setting: Setting, known?: Setting[]): Setting[] {
  // The clients keep keys and tokens in some of these files.
  const [{ file }, options] = [setting, { mode: 0o600 }];
  if ("content" in setting) {
    planOwnFile(plan, file, OWN_FILE_MARK, OWN_FILE_MARK + setting.content);
    return [setting];
  }
  if ("key" in setting) {
    const isOurs = isAmong(setting, known);
    return planSettingsEdit(plan, file, (text) => withKey(text, setting, isOurs), options) || isOurs ? [setting] : [];
  }
  let values: string[] = [];
  const add = (text: string | undefined, value: string) =>
    isToml(file) ? addToTomlList(text, setting.list, value) : addJson(text, [...setting.list, -1], value);
  const edit = (text?: string) => {
    values = setting.values.filter((value) => !listIn(file, setting.list, text ?? "").includes(value));
    return values.reduce(add, text);
  };
  return planSettingsEdit(plan, file, edit, options) ? [{ ...setting, values }] : [];
}

/** Takes back what `planSetting` returned. */
export function planSettingRemoval(plan: Plan, setting: Setting): boolean {
  const { file } = setting;
  if ("content" in setting) return planOwnFile(plan, file, OWN_FILE_MARK, false, { ownsFolder: true });
  if ("key" in setting) return planSettingsEdit(plan, file, (text) => text && withoutKey(text, setting), {});
  const remove = (text: string | undefined, value: string) => {
    if (!text || isToml(file)) return text && removeFromTomlList(text, setting.list, value);
    const index = listIn(file, setting.list, text).lastIndexOf(value);
    return index < 0 ? text : removeJson(text, [...setting.list, index]);
  };
  return planSettingsEdit(plan, file, (text) => setting.values.reduce(remove, text), {});
}

/** What lets the sandbox of `host` write `folder`, whether its settings have that and, if they hinder it, how. */
export function readGrant(host: Host, folder: string, env: NodeJS.ProcessEnv) {
  const { grant, whyGrantIgnored } = setupOf(host, env);
  const setting = grant?.(folder);
  if (!setting || !("list" in setting)) return { isGranted: true };
  const listed = listIn(setting.file, setting.list);
  const snag = whyGrantIgnored?.(folder, parseSettings(setting.file));
  return { setting, isGranted: foldersUpFrom(folder).some((path) => listed.includes(path)), snag };
}

/** Lets the sandbox of `host` write `folders`, and returns what that adds to its settings. */
export function planGrants(plan: Plan, host: Host, folders: string[], env: NodeJS.ProcessEnv): Setting[] {
  return folders.flatMap((folder) => {
    const { setting, snag } = readGrant(host, folder, env);
    if (snag) plan.advice.push(`${snag}.`);
    return setting ? planSetting(plan, setting) : [];
  });
}
