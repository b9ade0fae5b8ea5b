/** Wires the clients for the user, in one plan, and takes that back. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { isWithin } from "../../checkout.ts";
import { findPrograms, pathFolders } from "../../executables.ts";
import { makeDirectory } from "../../files.ts";
import { HOSTS, hostNamed } from "../../hosts/all.ts";
import { hooksPath, isHookOf, mentionsHookOf } from "../../hosts/hook-files.ts";
import type { Host, Setting } from "../../hosts/host.ts";
import { hostsPresent, planAppHooks, planAppHooksRemoval } from "../../install/hooks.ts";
import type { Consent, Plan } from "../../install/plan.ts";
import { carryOut, newPlan, planApart } from "../../install/plan.ts";
import { defaultProfile, planProfile, planRemoveProfile } from "../../install/profile.ts";
import { foldersOf, leftoversOf, planSlashCommands } from "../../install/program.ts";
import { planGrants, planSetting, planSettingRemoval } from "../../install/settings.ts";
import { planRemoveShim, planShim } from "../../install/shims.ts";
import { warn } from "../../output.ts";
import { FRONT_DOOR, homePath, PROGRAM_NAMES } from "../../session/home.ts";
import { keyOf, listAgents, updateAgent } from "../../session/record.ts";
import { CROSSTALK } from "../app.ts";
import type { Receipt } from "./receipt.ts";
import { planReceipt, readReceipt, shimFolder } from "./receipt.ts";

/** These run no program, and read or write no path that the caller chooses, whatever their flags. */
export const HARMLESS_COMMANDS =
  "name send inbox reply tasks cancel claim release conflicts summary lock unlock status log".split(" ");

const SHIM_WRITER = { name: FRONT_DOOR, remover: `${FRONT_DOOR} uninstall` };

export interface Choice extends Consent {
  host: string[];
}

/** The folders that the sandbox of `host` must let our commands write, and can. */
export function foldersToGrant(host: Host, env: NodeJS.ProcessEnv): string[] {
  const all = [...new Set([homePath(), ...foldersOf(CROSSTALK, env)])];
  const isInner = (folder: string) => all.some((other) => other !== folder && isWithin(folder, other));
  return host.sandbox ? all.filter((folder) => !isInner(folder) && !host.sandbox?.whyIgnored?.({}, folder)) : [];
}

function allowanceOf(host: Host, env: NodeJS.ProcessEnv): Setting[] {
  const prefixes = HARMLESS_COMMANDS.map((name) => `${FRONT_DOOR} ${name}`);
  return host.allow ? [host.allow(prefixes, env)] : [];
}

/** Only typing wakes such a client, so it is started through a shim. */
export function needsShim(host: Host): boolean {
  return !host.waking;
}

function planShims(plan: Plan, hosts: Host[], receipt: Receipt, env: NodeJS.ProcessEnv): void {
  const [folder, profile] = [shimFolder(env), defaultProfile(env)];
  for (const { name } of hosts) planShim(plan, join(folder, name), SHIM_WRITER);
  if (profile) planProfile(plan, profile, { owner: FRONT_DOOR, folder });
  if (profile) receipt.profiles = [...new Set([...receipt.profiles, profile])];
  if (pathFolders(env).includes(folder)) return;
  const step = profile ? "Open a new terminal" : `Put ${folder} first on your PATH`;
  plan.advice.push(
    `${step} before you start ${hosts.map(({ title }) => title).join(" or ")}, so that mail can wake it.`,
  );
}

export function install(choice: Choice & { allow: boolean }, env: NodeJS.ProcessEnv): void {
  const hosts = choice.host.length > 0 ? choice.host.map(hostNamed) : hostsPresent(env);
  const [plan, receipt] = [newPlan(), readReceipt(env)];
  const isReplaced = (line: string) => PROGRAM_NAMES.some((name) => isHookOf(name, line));
  for (const host of hosts) {
    const add = (work: () => Setting[]) =>
      planApart(plan, () => {
        const known = receipt.hosts[host.name] ?? [];
        const isNew = (setting: Setting) =>
          "content" in setting ? !known.some(({ file }) => file === setting.file) : setting.values.length > 0;
        receipt.hosts[host.name] = [...known, ...work().filter(isNew)];
      });
    add(() => {
      planAppHooks(plan, CROSSTALK, { host }, env, isReplaced);
      planSlashCommands(plan, CROSSTALK, { host }, true, env);
      return choice.allow ? allowanceOf(host, env).map((setting) => planSetting(plan, setting)) : [];
    });
    if (host.sandbox) add(() => planGrants(plan, host, foldersToGrant(host, env), env));
    for (const { problem, fix } of leftoversOf(CROSSTALK, { host }, env)) warn(`${problem}; ${fix}`);
  }
  const shimmed = hosts.filter((host) => needsShim(host) && receipt.hosts[host.name]);
  if (shimmed.length > 0) planApart(plan, () => planShims(plan, shimmed, receipt, env));
  // A sandbox can be granted only a folder that exists.
  for (const folder of new Set([homePath(), ...hosts.flatMap((host) => foldersToGrant(host, env))])) {
    if (!existsSync(folder)) plan.steps.push({ summary: `create ${folder}/`, apply: () => makeDirectory(folder) });
  }
  planReceipt(plan, receipt, env);

  if (findPrograms(FRONT_DOOR, env).length === 0)
    plan.advice.push(`Put ${FRONT_DOOR} on your PATH: agents will run it.`);
  plan.advice.push(
    `Agents that you start from now on in ${hosts.map(({ title }) => title).join(", ")} find each other.`,
  );
  if (!choice.allow && hosts.some((host) => host.allow)) {
    plan.advice.push(`To let them message without asking you each time, run: ${FRONT_DOOR} install --allow`);
  }
  carryOut(plan, choice);
}

export function uninstall(choice: Choice, env: NodeJS.ProcessEnv): void {
  const hosts = choice.host.length > 0 ? choice.host.map(hostNamed) : HOSTS;
  const [plan, receipt] = [newPlan(), readReceipt(env)];
  for (const host of hosts) {
    planApart(plan, () => {
      const isInstalled = mentionsHookOf(FRONT_DOOR, hooksPath(host, undefined, env));
      const usual = () => [
        ...foldersToGrant(host, env).flatMap((folder) => host.sandbox?.grant(folder, env) ?? []),
        ...allowanceOf(host, env),
      ];
      for (const setting of (receipt.hosts[host.name] ?? (isInstalled ? usual() : [])).toReversed())
        planSettingRemoval(plan, setting);
      if (isInstalled) planSlashCommands(plan, CROSSTALK, { host }, false, env);
      planAppHooksRemoval(plan, FRONT_DOOR, { host }, env);
      planRemoveShim(plan, join(shimFolder(env), host.name), { ownsFolder: true });
      delete receipt.hosts[host.name];
    });
  }
  if (!HOSTS.some((host) => needsShim(host) && receipt.hosts[host.name])) {
    const profiles = new Set([...receipt.profiles.splice(0), defaultProfile(env) ?? []].flat());
    for (const profile of profiles) planApart(plan, () => planRemoveProfile(plan, profile, FRONT_DOOR));
  }
  planReceipt(plan, receipt, env);
  if (plan.steps.length > 0) plan.advice.push(`Mail, claims and kept work stay in ${homePath()}.`);
  if (!carryOut(plan, choice)) return;
  // A project's own hooks stand down for as long as a record has a name.
  for (const agent of listAgents().filter(({ name, host }) => name && hosts.includes(hostNamed(host)))) {
    updateAgent(keyOf(agent), (latest) => ({ ...latest, name: undefined, run: latest.run + 1 }));
  }
}
