/** A host's hook settings: where they are, and how our entries go in and come out with everything else left alone. */
import { lstatSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import * as z from "zod/mini";
import { CorruptFile } from "../errors.ts";
import { readText } from "../files.ts";
import { type Change, planEdit } from "../plan.ts";
import { checkJson, type Parsed, schema } from "../schema.ts";
import { shellCommand, shellWord } from "../shell.ts";
import { HOSTS, type HostName, type Moment, type ToolKind } from "./host.ts";

/** One row of a program's table of hooks. */
export interface HookSpec {
  moment: Moment;
  /** Only for these tools. Default: all. */
  tools?: ToolKind[];
  /** Runs `hook --wait` in the background, where the host lets that wake the session. */
  waits?: true;
}

const settingsSchema = schema(() => {
  const entry = z.looseObject({ command: z.optional(z.string()) });
  const group = z.looseObject({ hooks: z.optional(z.array(entry)) });
  // Gemini CLI keeps other things beside the events, such as a list of disabled hooks.
  return z.looseObject({
    hooks: z.optional(z.record(z.string(), z.union([z.array(group), z.array(z.string()), z.boolean()]))),
  });
});
type Settings = Parsed<typeof settingsSchema>;
type Group = { matcher?: unknown; hooks?: { command?: string }[] };
export type HookGroups = Record<string, Group[]>;

const WAITER_SECONDS = 7 * 24 * 3600;

/** The folder of a host's settings for the user. */
export function userFolder(host: HostName, env: NodeJS.ProcessEnv): string {
  const moved = { claude: env.CLAUDE_CONFIG_DIR, codex: env.CODEX_HOME, gemini: undefined }[host];
  return moved || join((host === "gemini" && env.GEMINI_CLI_HOME) || homedir(), HOSTS[host].folder);
}

/** The file that holds a host's hooks: the project's if `projectRoot` is given, else the user's. */
export function hooksPath(host: HostName, projectRoot: string | undefined, env: NodeJS.ProcessEnv): string {
  return join(projectRoot ? join(projectRoot, HOSTS[host].folder) : userFolder(host, env), HOSTS[host].hooksFile);
}

function markOf(program: string): string {
  return ` # crosstalk:${program}`;
}

/** Whether `program` installed the hook whose command is `line`, wherever its binary was at the time. */
export function isHookOf(program: string, line: string): boolean {
  return line.endsWith(markOf(program));
}

/** Whether the file at `path` seems to hold a hook of `program`, whether or not it parses. */
export function mentionsHookOf(program: string, path: string): boolean {
  return readText(path)?.includes(`${markOf(program)}"`) ?? false;
}

/** Makes the shell line of a hook that runs `launcher`. Once that is gone it does nothing: exit 127 would block Gemini CLI. */
export function guardedLine(program: string, launcher: string[]): (args: string[]) => string {
  const files = launcher.filter((word) => word.startsWith("/"));
  const guards = files.map((path) => `[ ! -e ${shellWord(path)} ] || `).join("");
  return (args) => `${guards}exec ${shellCommand([...launcher, ...args])}${markOf(program)}`;
}

/** A table of hooks in the form of `host`. `lineOf` turns the arguments of one hook into its shell line. */
export function hookGroups(host: HostName, specs: HookSpec[], lineOf: (args: string[]) => string): HookGroups {
  const { events, tools, timeoutScale } = HOSTS[host];
  const groups: HookGroups = {};
  for (const spec of specs) {
    const matcher = spec.tools?.flatMap((kind) => tools[kind]).join("|");
    if (matcher === "" || (spec.waits && host !== "claude")) continue;
    const command = lineOf(["hook", "--host", host, ...(spec.waits ? ["--wait"] : [])]);
    // Codex allows 3 s at most for the hooks that run as it stops.
    const seconds = spec.moment === "end" || spec.moment === "interrupt" ? 3 : 15;
    const timing = spec.waits ? { timeout: WAITER_SECONDS, asyncRewake: true } : { timeout: seconds * timeoutScale };
    const entry = { type: "command", command, ...timing };
    for (const event of events[spec.moment]) groups[event] = [...(groups[event] ?? []), { matcher, hooks: [entry] }];
  }
  return groups;
}

function parseSettings(path: string, text: string | undefined): Settings {
  if (!text?.trim()) return {};
  const { problem } = checkJson(text, settingsSchema);
  if (problem) throw new CorruptFile(path, problem);
  // The checked copy has its keys in the schema's order, not the user's.
  return JSON.parse(text);
}

function groupsOf(settings: Settings): [event: string, groups: Group[]][] {
  const isGroups = (value: unknown) => Array.isArray(value) && value.every((item) => typeof item === "object");
  return Object.entries(settings.hooks ?? {}).filter((pair): pair is [string, Group[]] => isGroups(pair[1]));
}

/**
 * Every hook command in a settings file with the content `text`.
 *
 * @throws {CorruptFile} If it does not parse.
 */
export function hookLines(path: string, text: string | undefined): string[] {
  const groups = groupsOf(parseSettings(path, text)).flatMap(([, listed]) => listed);
  return groups.flatMap(({ hooks = [] }) => hooks.flatMap(({ command }) => command ?? []));
}

function mergeGroups(existing: Group[], wanted: Group[], isOurs: (line: string) => boolean): Group[] {
  const unplaced = [...wanted];
  const merged = existing.flatMap((group) => {
    const others = group.hooks?.filter(({ command }) => !isOurs(command ?? ""));
    if (!others || others.length === group.hooks?.length) return [group];
    // Ours is replaced where it stands, because Codex ties its trust in each hook to the hook's position.
    return others.length > 0 ? [{ ...group, hooks: others }] : unplaced.splice(0, 1);
  });
  return [...merged, ...unplaced];
}

/**
 * The change that makes `wanted` our only hooks in the file at `path`; with `{}`, that takes ours out.
 *
 * @throws {CorruptFile} If the file does not parse.
 */
export function planHooks(path: string, wanted: HookGroups, isOurs: (line: string) => boolean): Change[] {
  return planEdit(path, (text) => {
    const settings = parseSettings(path, text);
    const existing = new Map(groupsOf(settings));
    const hooks: Record<string, unknown> = { ...settings.hooks };
    for (const event of new Set([...existing.keys(), ...Object.keys(wanted)])) {
      const merged = mergeGroups(existing.get(event) ?? [], wanted[event] ?? [], isOurs);
      if (merged.length > 0) hooks[event] = merged;
      else if (existing.get(event)?.length) delete hooks[event];
    }
    if (JSON.stringify(hooks) === JSON.stringify(settings.hooks ?? {})) return text;

    const indent = /^[ \t]+(?=")/m.exec(text ?? "")?.[0] ?? "  ";
    const json = JSON.stringify(
      { ...settings, hooks: Object.keys(hooks).length > 0 ? hooks : undefined },
      null,
      indent,
    );
    if (json === "{}" && !lstatSync(path).isSymbolicLink()) return undefined;
    return text?.endsWith("}") ? json : `${json}\n`;
  });
}
