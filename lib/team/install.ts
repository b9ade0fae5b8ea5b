/** Wires the clients for the user, in one plan, and takes that back. */

import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { FRONT_DOOR, homePath } from "../agents/home.ts";
import { currentFolder, findCheckout, foldersUpFrom, isWithin } from "../base/checkout.ts";
import { table, visible } from "../base/display.ts";
import { makeDirectory, removeIfEmpty } from "../base/files.ts";
import { findPrograms, lastingCommand, launcherWords, pathFolders, selfCommand } from "../base/launch.ts";
import { print } from "../base/output.ts";
import { ALL_HOSTS, hooksIn, hooksPath, hostNamed, SOLO_HOSTS } from "../clients/all.ts";
import type { Host } from "../clients/host.ts";
import type { Setting, Snag } from "../clients/setup.ts";
import { locateStore } from "../comms/store.ts";
import { type Consent, carryOut, newPlan, type Plan, planApart } from "../install/plan.ts";
import { hostsPresent, isHooked, planWiring, type Wiring } from "../install/program.ts";
import { isAmong, isSet, lookUp, planGrants, planSetting, planSettingRemoval, setupOf } from "../install/settings.ts";
import { defaultProfile, planProfile, planRemoveShim, planShim } from "../install/shims.ts";
import { readSettings } from "../watch-hooks/settings.ts";
import { WATCH_HOOKS_WIRING } from "../watch-hooks/wiring.ts";
import { planSkill } from "./guide.ts";
import { type Installed, planInstalled, readInstalled, shimFolder } from "./installed.ts";

/** These run no program, and read or write no path that the caller chooses, whatever their flags. */
export const HARMLESS_COMMANDS =
  "name send inbox reply tasks show reassign cancel claim release conflicts summary lock unlock status log guide".split(
    " ",
  );

const HARMLESS_PREFIXES = HARMLESS_COMMANDS.map((name) => `${FRONT_DOOR} ${name}`);

/** What tells the MCP server where the stores are, whether it is off, and what to call an agent of its own. */
const SERVER_VARIABLES =
  "CROSSTALK CROSSTALK_NAME CROSSTALK_NOTIFY CROSSTALK_HOME XDG_STATE_HOME CODEX_HOME MW_STATE CATALYST_COMMS_DIR CATALYST_DIR".split(
    " ",
  );

/** The headings of the plan. */
const REASONS = {
  skill: "A skill, so that an agent alone can find out how to lead a team",
  hooks: "Hooks and slash commands, which bring agents their mail and guard their work",
  allow: "Permission rules, so that agents message without asking you",
  sandbox: "Sandbox settings, so that agents can send from inside one",
  waking: "Settings that let mail wake an idle agent",
  mcp: "The MCP server, which gives agents our commands as tools",
  shims: "A shim and its place on PATH, for a client that only typing can wake",
  own: "Our own state, and the list by which uninstall takes all this back",
};

const SHIM_WRITER = { name: FRONT_DOOR, remover: `${FRONT_DOOR} uninstall` };

export const CROSSTALK_WIRING: Wiring = {
  ...WATCH_HOOKS_WIRING,
  program: FRONT_DOOR,
  folders: (env) => [homePath(), locateStore(env).root, ...WATCH_HOOKS_WIRING.folders(env)],
};

interface Choice extends Consent {
  host: string[];
}

interface Wants {
  allow: boolean;
  mcp: boolean;
}

/** The folders that the sandbox of `host` must let our commands write, and can. */
export function foldersToGrant(host: Host, env: NodeJS.ProcessEnv): string[] {
  const all = [...new Set(CROSSTALK_WIRING.folders(env))];
  const { grant, whyGrantIgnored } = setupOf(host, env);
  const isInner = (folder: string) => all.some((other) => other !== folder && isWithin(folder, other));
  return all.filter((folder) => grant && !isInner(folder) && !whyGrantIgnored?.(folder, {}));
}

export function hostsFound(env: NodeJS.ProcessEnv): Host[] {
  return hostsPresent(env, ALL_HOSTS, CROSSTALK_WIRING.folders(env));
}

/** What registers our MCP server with `host`. */
export function mcpEntryOf(host: Host, env: NodeJS.ProcessEnv): Setting | undefined {
  const [command = "", ...args] = [...lastingCommand(selfCommand(), env), "mcp"];
  return setupOf(host, env).mcpEntry?.({ name: FRONT_DOOR, command, args, variables: SERVER_VARIABLES });
}

/** Why `host` would run none of our hooks if it were started in `folder`, or without one, wherever it were started. */
export function whyHooksOff(host: Host, folder: string | undefined, env: NodeJS.ProcessEnv): Snag | undefined {
  const { offVariables = [], offKeys = {}, whyNoHooks } = setupOf(host, env);
  const variable = offVariables.find((name) => /^(1|true|yes|on)$/i.test(env[name] ?? ""));
  if (variable) return { problem: `${variable} turns our hooks off in this shell`, fix: `unset ${variable}` };
  for (const [key, off] of Object.entries(offKeys)) {
    // Lists are merged, and any other value is overridden.
    const found = lookUp(host, folder, key, env).find(({ value }, rank) =>
      typeof off === "function" ? [value].flat().map(String).some(off) : rank === 0 && value === off,
    );
    if (found) return { problem: `"${key}" in ${found.file} turns our hooks off`, fix: "take that out" };
  }
  return whyNoHooks?.();
}

/** Only typing wakes such a client, so it is started through a shim. */
export function needsShim(host: Host): boolean {
  return !host.waking;
}

function planShims(plan: Plan, hosts: Host[], installed: Installed, env: NodeJS.ProcessEnv): void {
  const [folder, profile] = [shimFolder(env), defaultProfile(env)];
  for (const { name } of hosts) planShim(plan, join(folder, name), SHIM_WRITER);
  if (profile) planProfile(plan, profile, FRONT_DOOR, folder);
  if (profile) installed.profiles = [...new Set([...installed.profiles, profile])];
  if (pathFolders(env).includes(folder)) return;
  const step = profile ? "Open a new terminal" : `Put ${folder} first on your PATH`;
  plan.advice.push(
    `${step} before you start ${hosts.map(({ title }) => title).join(" or ")}, so that mail can wake it.`,
  );
}

function userFoldersOf(host: Host, installed: Installed, env: NodeJS.ProcessEnv): string[] {
  return [...new Set([...(installed.user_folders[host.name] ?? []), resolve(host.userFolder(env))])];
}

/** Plans everything for one client. Each step is planned apart, so that one bad file does not stop the rest. */
function planHost(plan: Plan, host: Host, wants: Wants, installed: Installed, env: NodeJS.ProcessEnv): void {
  if (!planApart(plan, () => planWiring(plan, CROSSTALK_WIRING, { host }, true, env), REASONS.hooks)) return;
  installed.user_folders[host.name] = userFoldersOf(host, installed, env);
  planApart(plan, () => planSkill(plan, host, true, env), REASONS.skill);

  const { allow, allowMcp, whyNoWake } = setupOf(host, env);
  const known = installed.hosts[host.name] ?? [];
  installed.hosts[host.name] = known;
  const set = (setting: Setting | undefined) => (setting ? planSetting(plan, setting, known) : []);
  const add = (reason: string, work: () => Setting[]) =>
    planApart(plan, () => known.push(...work().filter((setting) => !isAmong(setting, known))), reason);
  if (wants.allow && allow) add(REASONS.allow, () => allow(HARMLESS_PREFIXES).flatMap(set));
  add(REASONS.sandbox, () => planGrants(plan, host, foldersToGrant(host, env), env));
  add(REASONS.waking, () => {
    const snag = whyNoWake?.();
    const added = set(snag?.setting);
    // The user must read this before they agree.
    if (snag?.note && added.length > 0) plan.steps.push({ summary: snag.note });
    else if (snag) plan.advice.push(`Mail cannot wake ${host.title}, since ${snag.problem}; ${snag.fix}.`);
    return added;
  });
  const entry = mcpEntryOf(host, env);
  // A server that we registered follows the program when that moves.
  if (!entry || !(wants.mcp || isAmong(entry, known))) return;
  add(REASONS.mcp, () => {
    const added = set(entry);
    if (added.length === 0)
      plan.advice.push(`${host.title} has an MCP server called ${FRONT_DOOR} already, which stays.`);
    // Only our own server is known to be harmless.
    return wants.allow && added.length > 0 ? [...added, ...set(allowMcp?.(FRONT_DOOR))] : added;
  });
}

export function install(choice: Choice & Wants, env: NodeJS.ProcessEnv): void {
  const hosts = choice.host.length > 0 ? choice.host.map(hostNamed) : hostsFound(env);
  const [plan, installed] = [newPlan(), readInstalled(env)];
  const mentionsAllow = !choice.allow && hosts.some((host) => setupOf(host, env).allow && !installed.hosts[host.name]);
  for (const host of hosts) planHost(plan, host, choice, installed, env);
  const shimmed = hosts.filter((host) => needsShim(host) && installed.hosts[host.name]);
  if (shimmed.length > 0) planApart(plan, () => planShims(plan, shimmed, installed, env), REASONS.shims);
  // A sandbox writes a granted folder only once it exists. That of the channels is in plain sight, so a hook makes it when it is needed.
  const granted = hosts.flatMap((host) => foldersToGrant(host, env));
  const stores = [...new Set([homePath(), ...granted.filter((folder) => folder !== locateStore(env).root)])];
  for (const folder of stores.filter((path) => !existsSync(path)))
    plan.steps.push({ summary: `create ${folder}/`, reasons: [REASONS.own], apply: () => makeDirectory(folder) });
  const written = plan.steps.flatMap(({ change }) => (change ? dirname(change.path) : []));
  const made = [...written, ...stores].flatMap(foldersUpFrom).filter((folder) => !existsSync(folder));
  installed.folders = [...new Set([...installed.folders, ...made])];
  planApart(plan, () => planInstalled(plan, installed, env), REASONS.own);

  if (findPrograms(FRONT_DOOR, env).length === 0)
    plan.advice.push(`Put ${FRONT_DOOR} on your PATH: agents will run it.`);
  if (!carryOut(plan, choice)) return;
  const served = hosts.filter((host) => {
    const off = whyHooksOff(host, undefined, env);
    if (off) print(visible(`${host.title} will run no hooks, since ${off.problem}; ${off.fix}.`));
    return !off;
  });
  const titles = served.map(({ title }) => title).join(", ");
  if (titles) print(`Agents that you start from now on in ${titles} find each other.`);
  if (mentionsAllow) print(`To let them message without asking you each time, run: ${FRONT_DOOR} install --allow`);
}

/** What `install` would have added to the settings of `host`, for when the list of that is lost. */
function usualSettings(host: Host, env: NodeJS.ProcessEnv): Setting[] {
  const { grant, allow } = setupOf(host, env);
  const grants = grant ? foldersToGrant(host, env).map(grant) : [];
  return [...grants, ...(allow?.(HARMLESS_PREFIXES) ?? []), ...[mcpEntryOf(host, env) ?? []].flat().filter(isSet)];
}

export function uninstall(choice: Choice, env: NodeJS.ProcessEnv): void {
  const hosts = choice.host.length > 0 ? choice.host.map(hostNamed) : ALL_HOSTS;
  const [plan, installed] = [newPlan(), readInstalled(env)];
  for (const host of hosts) {
    planApart(plan, () => {
      const added = installed.hosts[host.name] ?? (isHooked(host, FRONT_DOOR, env) ? usualSettings(host, env) : []);
      for (const setting of added.toReversed()) planSettingRemoval(plan, setting);
      for (const folder of userFoldersOf(host, installed, env)) {
        const account = { ...host, userFolder: () => folder };
        planWiring(plan, CROSSTALK_WIRING, { host: account }, false, env);
        planSkill(plan, account, false, env);
      }
      planRemoveShim(plan, join(shimFolder(env), host.name), { ownsFolder: true });
      delete installed.hosts[host.name];
      delete installed.user_folders[host.name];
    });
  }
  if (!ALL_HOSTS.some((host) => needsShim(host) && installed.hosts[host.name])) {
    const profiles = new Set([...installed.profiles.splice(0), defaultProfile(env) ?? []].flat());
    for (const profile of profiles) planApart(plan, () => planProfile(plan, profile, FRONT_DOOR));
  }
  planInstalled(plan, installed, env);
  if (!carryOut(plan, choice)) return;
  // Inner folders first. One that has come to be used is not empty, and a sandbox's must exist for as long as it is granted.
  const granted = ALL_HOSTS.flatMap((host) => (installed.hosts[host.name] ? foldersToGrant(host, env) : []));
  for (const folder of installed.folders.toSorted().reverse()) if (!granted.includes(folder)) removeIfEmpty(folder);
  if (Object.keys(installed.hosts).length === 0) print(visible(`Left in place:\n${table(leftBehind(env), "  ")}`));
}

/** What `uninstall` does not take away, each beside what it is. */
function leftBehind(env: NodeJS.ProcessEnv): string[][] {
  const { root } = findCheckout(currentFolder()) ?? {};
  const hookFiles = SOLO_HOSTS.flatMap((host) => [...new Set([undefined, root].map((at) => hooksPath(host, at, env)))]);
  const rows = [
    [homePath(), "mail, claims, locks and kept work"],
    [locateStore(env).root, "channels"],
    [readSettings(env).state, "the roster"],
    ...hookFiles.flatMap((path) => (hooksIn(path).length > 0 ? [[path, `hooks of ${hooksIn(path).join()}`]] : [])),
    [launcherWords().at(-1) ?? "", "the program; remove it the way that it came"],
  ];
  return rows.filter(([path = ""]) => existsSync(path));
}
