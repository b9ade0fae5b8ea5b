/** Hooks that have files to themselves in a client's folder, such as a plugin. */
import { join } from "node:path";
import type { App } from "../agents/part.ts";
import { Failure } from "../base/errors.ts";
import { markOf } from "../clients/hook-files.ts";
import type { Host } from "../clients/host.ts";
import { preludeOf } from "../clients/plugin.ts";
import { hookGroups, hookLine } from "./hook-lines.ts";
import { type Plan, planEdit } from "./plan.ts";

/** The text of each such file, by its path. */
export function ownFilesOf(app: App, host: Host, env: NodeJS.ProcessEnv): [path: string, text: string][] {
  const groups = hookGroups(host, app.parts, hookLine(app.name, false, host.deniesOnFailure));
  const hooks = Object.entries(groups).map(([event, list]) => [
    event,
    list.flatMap(({ matcher, hooks = [] }) => hooks.map((entry) => ({ ...entry, matcher }))),
  ]);
  const lineOf = (...flags: string[]) => hookLine(app.name, false)(["hook", "--host", host.name, ...flags]);
  const prelude = preludeOf(app.name, lineOf(), lineOf("--wait"), [...host.tools.edit, ...host.tools.shell]);
  const files = host.ownFiles?.({ hooks: Object.fromEntries(hooks), prelude }) ?? {};
  return Object.entries(files).map(([name, text]) => [join(host.userFolder(env), name), text]);
}

/** The shell lines of ours that stand as strings in `text`. */
export function hookLinesIn(text: string, program: string): string[] {
  const strings = text.split("\n").flatMap((line) => line.match(/"(?:[^"\\]|\\.)*"/g) ?? []);
  return strings.filter((quoted) => quoted.endsWith(`${markOf(program)}"`)).map((quoted) => JSON.parse(quoted));
}

/**
 * Plans those files, or their removal. Says whether that changes any.
 *
 * @throws {Failure} If a file that is not ours stands in the place of one that is wanted.
 */
export function planOwnFiles(plan: Plan, app: App, host: Host, isWanted: boolean, env: NodeJS.ProcessEnv): boolean {
  const changes = ownFilesOf(app, host, env).map(([path, content]) =>
    planEdit(plan, path, (text) => {
      if (text === undefined || text.includes(`${markOf(app.name)}"`)) return isWanted ? content : undefined;
      if (isWanted) throw new Failure(`Cannot wire ${host.title}: "${path}" is not ours; move it aside`);
      return text;
    }),
  );
  return changes.includes(true);
}
