/** Reads a client's settings files, and plans our entries in them other than hooks. */

import { lstatSync } from "node:fs";
import { foldersUpFrom } from "../base/checkout.ts";
import { CorruptFile, eachReporting, Failure } from "../base/errors.ts";
import { readText } from "../base/files.ts";
import { print } from "../base/output.ts";
import type { Host, Setting } from "../clients/host.ts";
import { addJson, parseJsonText, removeJson, replaceJsonValue } from "./json-text.ts";
import { type Plan, planEdit, saysYes } from "./plan.ts";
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
export function blaming<T>(path: string, work: () => T): T {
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

export function valueIn(settings: Record<string, unknown>, path: string[]): unknown {
  return path.reduce<unknown>((value, key) => Object(value)[key], settings);
}

function listIn(settings: Record<string, unknown>, path: string[]): unknown[] {
  const list = valueIn(settings, path);
  return Array.isArray(list) ? list : [];
}

/** A link to a file, as dotfile managers keep, is never deleted. */
export function orEmptied(path: string, text: string | undefined): string | undefined {
  const isLink = lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
  return text ?? (isLink ? (isToml(path) ? "" : "{}\n") : undefined);
}

type Keyed = Extract<Setting, { key: string[] }>;

/** Whether `present` is `value` or, where that is a table, has all of it. */
function holds(present: unknown, value: unknown): boolean {
  const same = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b);
  if (typeof value !== "object") return present === value;
  return Object.entries(Object(value)).every(([key, inner]) => same(Object(present)[key], inner));
}

/** Whether the key of `setting` has its value now. */
export function isSet(setting: Setting): boolean {
  return "key" in setting && holds(valueIn(parseSettings(setting.file), setting.key), setting.value);
}

/** Says whether the key is now ours. One that `isOurs` already is brought up to date, and keeps what the user added. */
function planKey(plan: Plan, { file, key, value, replace }: Keyed, isOurs: boolean): boolean {
  const edit = (text: string | undefined) => {
    const present = valueIn(parseSettings(file, text ?? ""), key);
    if (present === undefined || text === undefined) {
      return isToml(file) ? addTomlTable(text, key, Object(value)) : addJson(text, key, value);
    }
    if (present === replace) return replaceJsonValue(text, key, value);
    if (!isOurs || typeof value !== "object" || holds(present, value)) return text;
    const whole = { ...Object(present), ...value };
    return isToml(file)
      ? addTomlTable(removeTomlTable(text, key), key, structuredClone(whole))
      : replaceJsonValue(text, key, whole);
  };
  // The clients keep keys and tokens in some of these files.
  return planEdit(plan, file, (text) => blaming(file, () => edit(text)), { mode: 0o600 }) || isOurs;
}

/** A table of ours goes whatever was added to it. Anything else stays if the user has changed it. */
function withoutKey(text: string, { file, key, value, replace }: Keyed): string | undefined {
  const present = valueIn(parseSettings(file, text), key);
  const isUnchanged = JSON.stringify(present) === JSON.stringify(value);
  if (replace !== undefined) return isUnchanged ? replaceJsonValue(text, key, replace) : text;
  if (present === undefined || !(isUnchanged || typeof value === "object")) return text;
  return blaming(file, () => (isToml(file) ? removeTomlTable : removeJson)(text, key));
}

/** Whether two settings are for the same key, or are the same whole file. */
export function isSamePlace(one: Setting, other: Setting): boolean {
  const placeOf = (setting: Setting) => JSON.stringify([setting.file, "key" in setting && setting.key]);
  return !("list" in one || "list" in other) && placeOf(one) === placeOf(other);
}

/** Plans `setting`, and returns as much of it as is not the user's own. `known` is what we have added before. */
export function planSetting(plan: Plan, setting: Setting, known: Setting[] = []): Setting[] {
  const { file } = setting;
  if ("content" in setting) {
    planEdit(plan, file, (text = OWN_FILE_MARK) => {
      if (text.startsWith(OWN_FILE_MARK)) return OWN_FILE_MARK + setting.content;
      throw new Failure(`Cannot write "${file}": it is not ours; move it aside`);
    });
    return [setting];
  }
  if ("key" in setting)
    return planKey(
      plan,
      setting,
      known.some((one) => isSamePlace(one, setting)),
    )
      ? [setting]
      : [];
  let values: string[] = [];
  const add = (text: string | undefined, value: string) =>
    blaming(file, () =>
      isToml(file) ? addToTomlList(text, setting.list, value) : addJson(text, [...setting.list, -1], value),
    );
  const edit = (text: string | undefined) => {
    const present = listIn(parseSettings(file, text ?? ""), setting.list);
    values = setting.values.filter((value) => !present.includes(value));
    return values.reduce(add, text);
  };
  planEdit(plan, file, edit, isToml(file) ? { mode: 0o600 } : {});
  return values.length > 0 ? [{ ...setting, values }] : [];
}

/** Takes back what `planSetting` returned. */
export function planSettingRemoval(plan: Plan, setting: Setting): void {
  const { file } = setting;
  if ("content" in setting) {
    planEdit(plan, file, (text) => (text?.startsWith(OWN_FILE_MARK) ? undefined : text), { ownsFolder: true });
    return;
  }
  if ("key" in setting) {
    planEdit(plan, file, (text) => text && orEmptied(file, withoutKey(text, setting)));
    return;
  }
  const remove = (text: string | undefined, value: string) => {
    if (text === undefined) return text;
    if (isToml(file)) return blaming(file, () => removeFromTomlList(text, setting.list, value));
    const index = listIn(parseSettings(file, text), setting.list).lastIndexOf(value);
    return index < 0 ? text : removeJson(text, [...setting.list, index]);
  };
  planEdit(plan, file, (text) => text && orEmptied(file, setting.values.reduce(remove, text)));
}

/** Whether the sandbox of `host` may write `folder` by its settings and, if they hinder a grant, how. */
export function readGrant(host: Host, folder: string, env: NodeJS.ProcessEnv): { isGranted: boolean; snag?: string } {
  const setting = host.sandbox?.grant(folder, env);
  if (!setting || !("list" in setting)) return { isGranted: true };
  const settings = parseSettings(setting.file);
  const listed = listIn(settings, setting.list);
  const snag = host.sandbox?.whyIgnored?.(settings, folder);
  return { isGranted: foldersUpFrom(folder).some((path) => listed.includes(path)), snag };
}

/** Lets the sandbox of `host` write `folders`, and returns what that adds to its settings. */
export function planGrants(plan: Plan, host: Host, folders: string[], env: NodeJS.ProcessEnv): Setting[] {
  return folders.flatMap((folder) => {
    const { snag } = readGrant(host, folder, env);
    if (snag) plan.advice.push(`${snag}.`);
    return host.sandbox ? planSetting(plan, host.sandbox.grant(folder, env)) : [];
  });
}

export function planGrantsRemoval(plan: Plan, host: Host, folders: string[], env: NodeJS.ProcessEnv): void {
  for (const folder of folders) if (host.sandbox) planSettingRemoval(plan, host.sandbox.grant(folder, env));
}

/**
 * Whether to let the sandbox of `host` write `folders`: by `isAccepted`, or by a question on a terminal. Call it before
 * planning, since the files may change while the question waits.
 */
export function wantsGrants(
  host: Host,
  folders: string[],
  { isAccepted, canAsk }: { isAccepted: boolean; canAsk: boolean },
  env: NodeJS.ProcessEnv,
): boolean {
  if (!host.sandbox?.isOnByDefault) return false;
  const isGranted = (folder: string) => readGrant(host, folder, env).isGranted;
  if (isAccepted || eachReporting(folders, isGranted, () => {}).every(Boolean)) return isAccepted;
  const problem = `${host.title}'s sandbox cannot write ${folders.join(" or ")}, so it could receive but not send.`;
  if (canAsk && process.stdin.isTTY && saysYes(`${problem} Add it to the writable roots?`)) return true;
  print(`${problem} Repeat this with --writable-root to allow it.`);
  return false;
}
