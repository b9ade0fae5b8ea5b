/** Installs one program alone: its hooks, its slash commands, and its folders in a sandbox that is on by default. */

import { dirname, join } from "node:path";
import { FRONT_DOOR } from "../agents/home.ts";
import { currentFolder, findCheckout } from "../base/checkout.ts";
import { eachReporting } from "../base/errors.ts";
import { makeDirectory } from "../base/files.ts";
import { shellCommand } from "../base/launch.ts";
import { warn } from "../base/output.ts";
import { DEFAULT_HOST, HOSTS, hooksIn, hooksPath, hostNamed } from "../clients/all.ts";
import { COMMAND_MARK, type Wiring } from "./hook-lines.ts";
import { type HookPlace, hostsPresent, planProgramHooks, planProgramHooksRemoval } from "./hooks.ts";
import { carryOut, newPlan, type Plan, planApart, planEdit } from "./plan.ts";
import { parseSettings, planGrants, planGrantsRemoval, wantsGrants } from "./settings.ts";

interface Choice {
  host: string[];
  scope: string;
  "dry-run": boolean;
}

function projectOf({ scope }: Choice): string | undefined {
  return scope === "project" ? (findCheckout(currentFolder())?.root ?? currentFolder()) : undefined;
}

/** Plans the files that make a program's slash commands known, or their removal. */
export function planSlashCommands(
  plan: Plan,
  wiring: Wiring,
  place: HookPlace,
  isWanted: boolean,
  env: NodeJS.ProcessEnv,
) {
  for (const [name, content] of Object.entries((place.host.hasSlashCommands && wiring.commandFiles) || {})) {
    const path = join(dirname(hooksPath(place.host, place.project, env)), "commands", `${name}.md`);
    const edit = (text: string | undefined) => {
      if (text === undefined || text.includes(COMMAND_MARK)) return isWanted ? content : undefined;
      if (isWanted) plan.problems.push(`Cannot install /${name}: "${path}" is not ours; move it aside`);
      return text;
    };
    planEdit(plan, path, edit, { ownsFolder: true });
  }
}

/** Plans a program's hook and slash commands at `place`, and says what the user must know of them. */
export function planWiring(plan: Plan, wiring: Wiring, place: HookPlace, env: NodeJS.ProcessEnv): void {
  const isChanged = planProgramHooks(plan, wiring.program, place, env);
  planSlashCommands(plan, wiring, place, true, env);
  if (isChanged && wiring.disclosure && place.host === DEFAULT_HOST)
    plan.steps.push({ summary: `note: ${wiring.disclosure}`, apply() {} });
  for (const { problem, fix } of leftoversOf(wiring, place, env)) warn(`${problem}; ${fix}`);
}

/** What the programs that ours replaces have left switched on in the settings of `host`, each with its remedy. */
export function leftoversOf(
  wiring: Wiring,
  place: HookPlace,
  env: NodeJS.ProcessEnv,
): { problem: string; fix: string }[] {
  const paths = [undefined, place.project ?? findCheckout(currentFolder())?.root].map((root) =>
    hooksPath(place.host, root, env),
  );
  const all = new Set([...paths, ...paths.map((path) => path.replace(/\.json$/, ".local.json"))]);
  const enabled = eachReporting(
    all,
    (path) => Object.entries(Object(parseSettings(path).enabledPlugins)),
    () => {},
  );
  const replaced = wiring.replacesPlugins ?? [];
  return enabled
    .flat()
    .filter(([id, isOn]) => isOn && replaced.includes(id.replace(/@.*/s, "")))
    .map(([id]) => ({
      problem: `the plugin ${id} is still enabled in ${place.host.title}, so agents would be told things twice`,
      fix: `run "${shellCommand([place.host.name, "plugin", "disable", id])}"`,
    }));
}

export function installProgram(
  wiring: Wiring,
  choice: Choice & { "writable-root": boolean },
  env: NodeJS.ProcessEnv,
): void {
  const hosts = choice.host.length > 0 ? choice.host.map(hostNamed) : hostsPresent(env);
  const [project, folders, plan] = [projectOf(choice), wiring.folders(env), newPlan()];
  const consent = { isAccepted: choice["writable-root"], canAsk: !choice["dry-run"] };
  const granted = hosts.filter((host) => wantsGrants(host, folders, consent, env));
  for (const host of hosts) {
    planApart(plan, () => planWiring(plan, wiring, { host, project }, env));
    if (granted.includes(host)) planApart(plan, () => planGrants(plan, host, folders, env));
  }
  if (!choice["dry-run"]) folders.forEach(makeDirectory);
  carryOut(plan, { ...choice, yes: true });
}

export function uninstallProgram(wiring: Wiring, choice: Choice, env: NodeJS.ProcessEnv): void {
  const [project, plan] = [projectOf(choice), newPlan()];
  for (const host of choice.host.length > 0 ? choice.host.map(hostNamed) : HOSTS) {
    const usersPrograms = hooksIn(hooksPath(host, undefined, env)).flat();
    planApart(plan, () => {
      if (project || !usersPrograms.includes(FRONT_DOOR))
        planSlashCommands(plan, wiring, { host, project }, false, env);
      planProgramHooksRemoval(plan, wiring.program, { host, project }, env);
    });
    const isGrantNeeded = usersPrograms.some((name) => name === FRONT_DOOR || (project && name === wiring.program));
    if (host.sandbox?.isOnByDefault && !isGrantNeeded) {
      planApart(plan, () => planGrantsRemoval(plan, host, wiring.folders(env), env));
    }
  }
  carryOut(plan, { ...choice, yes: true });
}
