/** The `install` and `uninstall` commands of a program that has hooks. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { findCheckout } from "../checkout.ts";
import { type Command, command, DRY_RUN_FLAG } from "../command.ts";
import { findPrograms } from "../executables.ts";
import { makeDirectory } from "../files.ts";
import { confirm } from "../input.ts";
import { selfCommand } from "../launch.ts";
import { print } from "../output.ts";
import { applyChange, type Change, describeChange, summarizeChange } from "../plan.ts";
import { isWritableRoot, planAddRoot, planRemoveRoot } from "./codex-roots.ts";
import { HOST_NAMES, HOSTS, type HostName } from "./host.ts";
import {
  guardedLine,
  type HookSpec,
  hookGroups,
  hooksPath,
  isHookOf,
  mentionsHookOf,
  planHooks,
  userFolder,
} from "./settings.ts";

export interface Installable {
  program: string;
  hooks: HookSpec[];
  /** The folder that the program's commands write, which Codex's sandbox must allow. */
  store(env: NodeJS.ProcessEnv): string;
  /** Changes to other files of ours in a host's settings `folder`, such as slash commands. */
  planExtras?(host: HostName, folder: string, isInstalling: boolean): Change[];
}

export const CODEX_TRUST_NOTE =
  "Codex runs a hook only once you trust it: start codex and accept its review of the new hooks.";
const WRITABLE_ROOT_FLAG = {
  type: "boolean",
  help: "Add the store to Codex's writable roots without asking",
} as const;

const TARGET_FLAGS = {
  host: { type: "list", choices: HOST_NAMES, help: "The clients to change; default: those on this machine" },
  scope: { type: "string", choices: ["user", "project"], default: "user", help: "Whose settings to change" },
  "dry-run": DRY_RUN_FLAG,
} as const;

/** The hosts that are on PATH or have settings, or else Claude Code. */
export function hostsPresent(env: NodeJS.ProcessEnv): HostName[] {
  const present = HOST_NAMES.filter((host) => findPrograms(host, env).length > 0 || existsSync(userFolder(host, env)));
  return present.length > 0 ? present : ["claude"];
}

/** Offers to let Codex's sandbox write `store`: by a question on a terminal, else by naming the flag. */
export function offerWritableRoot(
  store: string,
  isAccepted: boolean,
  canAsk: boolean,
  env: NodeJS.ProcessEnv,
): Change[] {
  if (isWritableRoot(store, env)) return [];
  const problem = `Codex's sandbox cannot write ${store}, so Codex could receive but not send.`;
  if (isAccepted || (canAsk && process.stdin.isTTY && confirm(`${problem} Add it to the writable roots?`))) {
    return planAddRoot(store, env);
  }
  print(`${problem} Repeat this with --writable-root to allow it.`);
  return [];
}

function planHosts(
  target: Installable,
  hosts: HostName[],
  scope: string,
  isInstalling: boolean,
  env: NodeJS.ProcessEnv,
): Change[] {
  const projectRoot = scope === "project" ? (findCheckout(process.cwd())?.root ?? process.cwd()) : undefined;
  return hosts.flatMap((host) => {
    const path = hooksPath(host, projectRoot, env);
    const wanted = isInstalling ? hookGroups(host, target.hooks, guardedLine(target.program, selfCommand())) : {};
    const extras = target.planExtras?.(host, join(path, ".."), isInstalling) ?? [];
    // A file that holds nothing of ours need not even parse.
    if (!isInstalling && !mentionsHookOf(target.program, path)) return extras;
    return [...planHooks(path, wanted, (line) => isHookOf(target.program, line)), ...extras];
  });
}

function carryOut(changes: Change[], isDryRun: boolean): void {
  for (const change of changes) {
    if (!isDryRun) applyChange(change);
    print(isDryRun ? `would ${describeChange(change)}` : summarizeChange(change));
  }
  if (changes.length === 0) print("Nothing to change.");
}

export function installCommands(target: Installable): Command[] {
  const install = command({
    name: "install",
    summary: `Add our hooks to the settings of ${Object.values(HOSTS)
      .map(({ title }) => title)
      .join(", ")}`,
    flags: { ...TARGET_FLAGS, "writable-root": WRITABLE_ROOT_FLAG },
    example: "install --host claude,codex --dry-run",
    run({ flags, env }) {
      const hosts = flags.host.length > 0 ? flags.host : hostsPresent(env);
      // Every file is planned before any is written, so one that does not parse leaves them all untouched.
      const changes = planHosts(target, hosts, flags.scope, true, env);
      const hasCodex = hosts.includes("codex");
      const store = target.store(env);
      if (hasCodex) changes.push(...offerWritableRoot(store, flags["writable-root"], !flags["dry-run"], env));
      if (!flags["dry-run"]) makeDirectory(store);
      carryOut(changes, flags["dry-run"]);
      if (hasCodex) print(CODEX_TRUST_NOTE);
    },
  });
  const uninstall = command({
    name: "uninstall",
    summary: "Take our entries out of the hosts' settings; stored messages stay",
    flags: TARGET_FLAGS,
    example: "uninstall --scope project",
    run({ flags, env }) {
      const hosts = flags.host.length > 0 ? flags.host : [...HOST_NAMES];
      const isRootNeeded =
        flags.scope === "project" && mentionsHookOf(target.program, hooksPath("codex", undefined, env));
      const root = hosts.includes("codex") && !isRootNeeded ? planRemoveRoot(target.store(env), env) : [];
      carryOut([...planHosts(target, hosts, flags.scope, false, env), ...root], flags["dry-run"]);
    },
  });
  return [install, uninstall];
}
