/**
 * The one installer. `planWiring` gives a program its hook and slash commands at one place, or takes them back.
 *
 * `comms install` is that for each client, with an offer to Codex's sandbox. `chute setup` adds a pool and shims, and
 * `crosstalk install` the settings that it keeps a list of.
 */

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { FRONT_DOOR } from "../agents/home.ts";
import { currentFolder, findCheckout, isWithin } from "../base/checkout.ts";
import { ignoring, quietly } from "../base/errors.ts";
import { listDirectory, makeDirectory } from "../base/files.ts";
import { findPrograms, shellCommand } from "../base/launch.ts";
import { print, warn } from "../base/output.ts";
import { DEFAULT_HOST, hooksIn, hooksPath, hostNamed, SOLO_HOSTS } from "../clients/all.ts";
import type { Host } from "../clients/host.ts";
import type { Snag } from "../clients/setup.ts";
import { type HookPlace, planProgramHooks } from "./hooks.ts";
import { carryOut, newPlan, type Plan, planApart, planOwnFile, saysYes } from "./plan.ts";
import { lookUp, planGrants, planSettingRemoval, readGrant, setupOf } from "./settings.ts";

/** What a program's install puts in place beside its hook. */
export interface Wiring {
  program: string;
  /** What its commands write, and so a sandbox must be granted. */
  folders(env: NodeJS.ProcessEnv): string[];
  /** The files that make its slash commands known, by name. Each is known for ours by `commandMark`. */
  commandFiles?: Record<string, string>;
  commandMark?: string;
  /** The plugin of the original that would say everything twice. */
  replacesPlugin?: string;
  /** What the user must know before they agree. */
  disclosure?: string;
}

interface Choice {
  host: string[];
  scope: string;
  "dry-run": boolean;
}

/** Those `among` the clients that are on PATH or have a folder with more than our `stores`, or else the default one. */
export function hostsPresent(env: NodeJS.ProcessEnv, among = SOLO_HOSTS, stores: string[] = []): Host[] {
  function isInUse(folder: string): boolean {
    const [only, other] = ignoring(["ENOTDIR", "EACCES"], () => listDirectory(folder)) ?? [];
    return existsSync(folder) && !(only && !other && stores.some((store) => isWithin(store, join(folder, only))));
  }
  const isOnPath = ({ name, longName }: Host) => [name, longName].some((word) => findPrograms(word, env)[0]);
  const present = among.filter((host) => isOnPath(host) || isInUse(host.userFolder(env)));
  return present.length > 0 ? present : [DEFAULT_HOST];
}

/** Whether the user's own hook in `host` serves `program`. */
export function isHooked(host: Host, program: string, env: NodeJS.ProcessEnv): boolean {
  return hooksIn(hooksPath(host, undefined, env)).some((programs) => programs.includes(program));
}

/** Plans a program's hook and slash commands at `place`, or their removal, and says what the user must know of them. */
export function planWiring(plan: Plan, wiring: Wiring, place: HookPlace, isWanted: boolean, env: NodeJS.ProcessEnv) {
  const { host, project } = place;
  const isChanged = planProgramHooks(plan, wiring.program, place, isWanted, env);
  // The front door and watch-hooks have the same slash commands, and neither takes away the other's.
  const isSpared = !isWanted && !project && isHooked(host, FRONT_DOOR, env) !== (wiring.program === FRONT_DOOR);
  for (const [name, text] of Object.entries((host.events.slashCommand[0] && !isSpared && wiring.commandFiles) || {})) {
    const path = join(dirname(hooksPath(host, project, env)), "commands", `${name}.md`);
    planApart(plan, () => planOwnFile(plan, path, wiring.commandMark ?? text, isWanted && text, { ownsFolder: true }));
  }
  if (!isWanted) return;
  if (isChanged && wiring.disclosure && host === DEFAULT_HOST)
    plan.steps.push({ summary: `note: ${wiring.disclosure}` });
  const leftover = leftoverOf(wiring, host, env);
  if (leftover) warn(`${leftover.problem}; ${leftover.fix}`);
}

/** The plugin that `wiring` replaces, if the settings of `host` leave it switched on. */
export function leftoverOf({ replacesPlugin }: Wiring, host: Host, env: NodeJS.ProcessEnv): Snag | undefined {
  const lists = quietly(() => lookUp(host, currentFolder(), "enabledPlugins", env)) ?? [];
  const plugins = lists.flatMap(({ value }) => Object.entries(Object(value)));
  const [id] = plugins.find(([name, isOn]) => isOn && name.split("@")[0] === replacesPlugin) ?? [];
  const problem = `the plugin ${id} is still enabled in ${host.title}, so agents would be told things twice`;
  return id ? { problem, fix: `run "${shellCommand([host.name, "plugin", "disable", id])}"` } : undefined;
}

/**
 * Those of `hosts` whose sandbox is to write `folders`: by `isAccepted`, or by a question on a terminal. Call it before
 * planning, since the files may change while the question waits.
 */
export function offerGrants(
  hosts: Host[],
  folders: string[],
  isAccepted: boolean,
  canAsk: boolean,
  env: NodeJS.ProcessEnv,
) {
  return hosts.filter((host) => {
    if (!host.sandbox?.isOnByDefault) return false;
    const isLacking = (folder: string) => quietly(() => !readGrant(host, folder, env).isGranted);
    if (isAccepted || !folders.some(isLacking)) return isAccepted;
    const problem = `${host.title}'s sandbox cannot write ${folders.join(" or ")}, so it could receive but not send.`;
    if (canAsk && process.stdin.isTTY && saysYes(`${problem} Add it to the writable roots?`)) return true;
    print(`${problem} Repeat this with --writable-root to allow it.`);
    return false;
  });
}

/** Takes back what `offerGrants` led to. */
export function planGrantsRemoval(plan: Plan, host: Host, folders: string[], env: NodeJS.ProcessEnv): void {
  const grant = host.sandbox?.isOnByDefault && setupOf(host, env).grant;
  for (const setting of grant ? folders.map(grant) : []) planApart(plan, () => planSettingRemoval(plan, setting));
}

function projectOf({ scope }: Choice): string | undefined {
  return scope === "project" ? (findCheckout(currentFolder())?.root ?? currentFolder()) : undefined;
}

export function installProgram(wiring: Wiring, choice: Choice & { "writable-root": boolean }, env: NodeJS.ProcessEnv) {
  const hosts = choice.host.length > 0 ? choice.host.map(hostNamed) : hostsPresent(env);
  const [project, folders, plan] = [projectOf(choice), wiring.folders(env), newPlan()];
  const granted = offerGrants(hosts, folders, choice["writable-root"], !choice["dry-run"], env);
  for (const host of hosts) planApart(plan, () => planWiring(plan, wiring, { host, project }, true, env));
  for (const host of granted) planApart(plan, () => planGrants(plan, host, folders, env));
  if (!choice["dry-run"]) folders.forEach(makeDirectory);
  carryOut(plan, { ...choice, yes: true });
}

export function uninstallProgram(wiring: Wiring, choice: Choice, env: NodeJS.ProcessEnv): void {
  const [project, plan] = [projectOf(choice), newPlan()];
  for (const host of choice.host.length > 0 ? choice.host.map(hostNamed) : SOLO_HOSTS) {
    planApart(plan, () => planWiring(plan, wiring, { host, project }, false, env));
    const isGrantNeeded = isHooked(host, FRONT_DOOR, env) || (project && isHooked(host, wiring.program, env));
    if (!isGrantNeeded) planGrantsRemoval(plan, host, wiring.folders(env), env);
  }
  carryOut(plan, { ...choice, yes: true });
}
