/** Wires the clients for the user, in one plan, and takes that back. */

import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { FRONT_DOOR, homePath } from "../agents/home.ts";
import { currentFolder, findCheckout, foldersUpFrom, isWithin } from "../base/checkout.ts";
import { table, visible } from "../base/display.ts";
import { makeDirectory, removeIfEmpty } from "../base/files.ts";
import { findPrograms, lastingCommand, launcherWords, pathFolders, selfCommand } from "../base/launch.ts";
import { print } from "../base/output.ts";
import { ALL_HOSTS, HOSTS, hooksIn, hooksPath, hostNamed } from "../clients/all.ts";
import type { Host, Setting } from "../clients/host.ts";
import { locateStore } from "../comms/store.ts";
import { planOwnFiles, type Wiring } from "../install/hook-lines.ts";
import { hostsPresent, planProgramHooksRemoval } from "../install/hooks.ts";
import { type Consent, carryOut, filesWrittenBy, newPlan, type Plan, planApart } from "../install/plan.ts";
import { planSlashCommands, planWiring } from "../install/program.ts";
import { isSamePlace, isSet, parseSettings, planGrants, planSetting, planSettingRemoval } from "../install/settings.ts";
import { defaultProfile, planProfile, planRemoveProfile, planRemoveShim, planShim } from "../install/shims.ts";
import { whyHooksOff } from "../install/switches.ts";
import { readSettings } from "../watch-hooks/settings.ts";
import { WATCH_HOOKS_WIRING } from "../watch-hooks/wiring.ts";
import { planSkill } from "./guide.ts";
import { type Installed, planInstalled, readInstalled, shimFolder } from "./installed.ts";

/** These run no program, and read or write no path that the caller chooses, whatever their flags. */
export const HARMLESS_COMMANDS =
  "name send inbox reply tasks show reassign cancel claim release conflicts summary lock unlock status log guide".split(
    " ",
  );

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
  const isInner = (folder: string) => all.some((other) => other !== folder && isWithin(folder, other));
  return host.sandbox ? all.filter((folder) => !isInner(folder) && !host.sandbox?.whyIgnored?.({}, folder)) : [];
}

export function hostsFound(env: NodeJS.ProcessEnv): Host[] {
  return hostsPresent(env, ALL_HOSTS, CROSSTALK_WIRING.folders(env));
}

function allowancesOf(host: Host, env: NodeJS.ProcessEnv): Setting[] {
  const prefixes = HARMLESS_COMMANDS.map((name) => `${FRONT_DOOR} ${name}`);
  return host.allow?.(prefixes, env, parseSettings) ?? [];
}

/** What registers our MCP server with `host`. */
export function mcpEntryOf(host: Host, env: NodeJS.ProcessEnv): Setting | undefined {
  const [command = "", ...args] = [...lastingCommand(selfCommand(), env), "mcp"];
  return host.mcpEntry?.({ name: FRONT_DOOR, command, args, variables: SERVER_VARIABLES }, env);
}

/** Only typing wakes such a client, so it is started through a shim. */
export function needsShim(host: Host): boolean {
  return !host.waking;
}

function planShims(plan: Plan, hosts: Host[], installed: Installed, env: NodeJS.ProcessEnv): void {
  const [folder, profile] = [shimFolder(env), defaultProfile(env)];
  for (const { name } of hosts) planShim(plan, join(folder, name), SHIM_WRITER);
  if (profile) planProfile(plan, profile, { owner: FRONT_DOOR, folder });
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
  function add(reason: string, work: (known: Setting[]) => Setting[]): void {
    const known = installed.hosts[host.name] ?? [];
    const isNew = (setting: Setting) => !known.some((one) => isSamePlace(one, setting));
    planApart(plan, () => (installed.hosts[host.name] = [...known, ...work(known).filter(isNew)]), reason);
  }
  add(REASONS.hooks, () => {
    planWiring(plan, CROSSTALK_WIRING, { host }, env);
    return [];
  });
  if (!installed.hosts[host.name]) return;
  installed.user_folders[host.name] = userFoldersOf(host, installed, env);
  add(REASONS.skill, () => {
    planSkill(plan, host, true, env);
    return [];
  });
  if (wants.allow)
    add(REASONS.allow, (known) => allowancesOf(host, env).flatMap((setting) => planSetting(plan, setting, known)));
  if (host.sandbox) add(REASONS.sandbox, () => planGrants(plan, host, foldersToGrant(host, env), env));
  add(REASONS.waking, () => {
    const { needs, whyOff } = host.waking ?? {};
    const [needed, snag] = [needs?.(env), whyOff?.(env, parseSettings)];
    const added = snag && needed ? planSetting(plan, needed.setting) : [];
    // The user must read this before they agree.
    if (needed && added.length > 0) plan.steps.push({ summary: needed.note, apply() {} });
    else if (snag) plan.advice.push(`Mail cannot wake ${host.title}, since ${snag.problem}; ${snag.fix}.`);
    return added;
  });
  const entry = mcpEntryOf(host, env);
  // A server that we registered follows the program when that moves.
  if (entry && (wants.mcp || installed.hosts[host.name]?.some((one) => isSamePlace(one, entry)))) {
    add(REASONS.mcp, (known) => {
      const added = planSetting(plan, entry, known);
      if (added.length === 0)
        plan.advice.push(`${host.title} has an MCP server called ${FRONT_DOOR} already, which stays.`);
      // Only our own server is known to be harmless.
      const allowance = wants.allow && added.length > 0 && host.allowMcp?.(FRONT_DOOR, env);
      return allowance ? [...added, ...planSetting(plan, allowance)] : added;
    });
  }
}

export function install(choice: Choice & Wants, env: NodeJS.ProcessEnv): void {
  const hosts = choice.host.length > 0 ? choice.host.map(hostNamed) : hostsFound(env);
  const [plan, installed] = [newPlan(), readInstalled(env)];
  const mentionsAllow = !choice.allow && hosts.some((host) => host.allow && !installed.hosts[host.name]);
  for (const host of hosts) planHost(plan, host, choice, installed, env);
  const shimmed = hosts.filter((host) => needsShim(host) && installed.hosts[host.name]);
  if (shimmed.length > 0) planApart(plan, () => planShims(plan, shimmed, installed, env), REASONS.shims);
  // A sandbox writes a granted folder only once it exists. That of the channels is in plain sight, so a hook makes it when it is needed.
  const granted = hosts.flatMap((host) => foldersToGrant(host, env));
  const stores = [...new Set([homePath(), ...granted.filter((folder) => folder !== locateStore(env).root)])];
  for (const folder of stores.filter((path) => !existsSync(path)))
    plan.steps.push({ summary: `create ${folder}/`, reasons: [REASONS.own], apply: () => makeDirectory(folder) });
  const made = [...filesWrittenBy(plan).map(dirname), ...stores]
    .flatMap(foldersUpFrom)
    .filter((folder) => !existsSync(folder));
  installed.folders = [...new Set([...installed.folders, ...made])];
  planApart(plan, () => planInstalled(plan, installed, env), REASONS.own);

  if (findPrograms(FRONT_DOOR, env).length === 0)
    plan.advice.push(`Put ${FRONT_DOOR} on your PATH: agents will run it.`);
  if (!carryOut(plan, choice)) return;
  const served = hosts.filter((host) => {
    const off = whyHooksOff(host, undefined, env);
    if (off) print(visible(`${host.title} will run no hooks, since ${off.message}; ${off.fix}.`));
    return !off;
  });
  const titles = served.map(({ title }) => title).join(", ");
  if (titles) print(`Agents that you start from now on in ${titles} find each other.`);
  if (mentionsAllow) print(`To let them message without asking you each time, run: ${FRONT_DOOR} install --allow`);
}

function hasOwnHook(host: Host, env: NodeJS.ProcessEnv): boolean {
  return hooksIn(hooksPath(host, undefined, env))
    .flat()
    .includes(FRONT_DOOR);
}

function planHooksRemoval(plan: Plan, host: Host, env: NodeJS.ProcessEnv): void {
  if (hasOwnHook(host, env)) planSlashCommands(plan, CROSSTALK_WIRING, { host }, false, env);
  planSkill(plan, host, false, env);
  if (host.ownFiles) planOwnFiles(plan, host, false, env);
  else planProgramHooksRemoval(plan, FRONT_DOOR, { host }, env);
}

export function uninstall(choice: Choice, env: NodeJS.ProcessEnv): void {
  const hosts = choice.host.length > 0 ? choice.host.map(hostNamed) : ALL_HOSTS;
  const [plan, installed] = [newPlan(), readInstalled(env)];
  for (const host of hosts) {
    planApart(plan, () => {
      const usual = () => [
        ...foldersToGrant(host, env).flatMap((folder) => host.sandbox?.grant(folder, env) ?? []),
        ...allowancesOf(host, env),
        ...[mcpEntryOf(host, env) ?? []].flat().filter(isSet),
      ];
      for (const setting of (installed.hosts[host.name] ?? (hasOwnHook(host, env) ? usual() : [])).toReversed())
        planSettingRemoval(plan, setting);
      for (const folder of userFoldersOf(host, installed, env))
        planHooksRemoval(plan, { ...host, userFolder: () => folder }, env);
      planRemoveShim(plan, join(shimFolder(env), host.name), { ownsFolder: true });
      delete installed.hosts[host.name];
      delete installed.user_folders[host.name];
    });
  }
  if (!ALL_HOSTS.some((host) => needsShim(host) && installed.hosts[host.name])) {
    const profiles = new Set([...installed.profiles.splice(0), defaultProfile(env) ?? []].flat());
    for (const profile of profiles) planApart(plan, () => planRemoveProfile(plan, profile, FRONT_DOOR));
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
  const hookFiles = HOSTS.flatMap((host) => [...new Set([undefined, root].map((at) => hooksPath(host, at, env)))]);
  const rows = [
    [homePath(), "mail, claims, locks and kept work"],
    [locateStore(env).root, "channels"],
    [readSettings(env).state, "the roster"],
    ...hookFiles.flatMap((path) => (hooksIn(path).length > 0 ? [[path, `hooks of ${hooksIn(path).join()}`]] : [])),
    [launcherWords().at(-1) ?? "", "the program; remove it the way that it came"],
  ];
  return rows.filter(([path = ""]) => existsSync(path));
}
