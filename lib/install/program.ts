/** Installs one program alone: its hooks, its slash commands, and its folders in a sandbox that is on by default. */
import { dirname, join } from "node:path";
import { isWired } from "../agents/client.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import type { App, Part } from "../agents/part.ts";
import { currentFolder, findCheckout } from "../base/checkout.ts";
import { eachReporting } from "../base/errors.ts";
import { makeDirectory } from "../base/files.ts";
import { warn } from "../base/output.ts";
import { shellCommand } from "../base/shell.ts";
import { HOSTS, hostNamed } from "../clients/all.ts";
import { hooksPath, mentionsHookOf } from "../clients/hook-files.ts";
import { type HookPlace, hostsPresent, planAppHooks, planAppHooksRemoval } from "./hooks.ts";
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

/** The folders that the commands of `app` write. */
export function foldersOf(app: App, env: NodeJS.ProcessEnv): string[] {
  return app.parts.flatMap((part) => part.folders?.(env) ?? []);
}

/** Plans the files that make the slash commands of `app` known, or their removal. */
export function planSlashCommands(plan: Plan, app: App, place: HookPlace, isWanted: boolean, env: NodeJS.ProcessEnv) {
  for (const part of place.host.hasSlashCommands ? app.parts : []) {
    for (const [name, content] of Object.entries(slashCommandFiles(part))) {
      const path = join(dirname(hooksPath(place.host, place.project, env)), "commands", `${name}.md`);
      const edit = (text: string | undefined) => {
        if (text === undefined || text.includes(slashMarkOf(part))) return isWanted ? content : undefined;
        if (isWanted) plan.problems.push(`Cannot install /${name}: "${path}" is not ours; move it aside`);
        return text;
      };
      planEdit(plan, path, edit, { ownsFolder: true });
    }
  }
}

function slashMarkOf({ name }: Part): string {
  return `<!-- crosstalk:${name} -->`;
}

/** A file only makes a name known. A hook gets the arguments as JSON and answers, so no shell or model sees them. */
export function slashCommandFiles(part: Part): Record<string, string> {
  const files = (part.slashCommands ?? []).map(({ name, description, hint }) => [
    name,
    `---
name: ${name}
description: ${description}
argument-hint: "${hint}"
disable-model-invocation: true
---
${slashMarkOf(part)}
A ${part.name} hook answers this command, and it did not run. Tell the user so, and that installing again repairs it. Do nothing else.
`,
  ]);
  return Object.fromEntries(files);
}

/** What the programs that `app` replaces have left switched on in the settings of `host`, each with its remedy. */
export function leftoversOf(app: App, place: HookPlace, env: NodeJS.ProcessEnv): { problem: string; fix: string }[] {
  const paths = [undefined, place.project ?? findCheckout(currentFolder())?.root].map((root) =>
    hooksPath(place.host, root, env),
  );
  const all = new Set([...paths, ...paths.map((path) => path.replace(/\.json$/, ".local.json"))]);
  const enabled = eachReporting(
    all,
    (path) => Object.entries(Object(parseSettings(path).enabledPlugins)),
    () => {},
  );
  const replaced = app.parts.flatMap((part) => part.replacesPlugins ?? []);
  return enabled
    .flat()
    .filter(([id, isOn]) => isOn && replaced.includes(id.replace(/@.*/s, "")))
    .map(([id]) => ({
      problem: `the plugin ${id} is still enabled in ${place.host.title}, so agents would be told things twice`,
      fix: `run "${shellCommand([place.host.name, "plugin", "disable", id])}"`,
    }));
}

export function installProgram(app: App, choice: Choice & { "writable-root": boolean }, env: NodeJS.ProcessEnv): void {
  const hosts = choice.host.length > 0 ? choice.host.map(hostNamed) : hostsPresent(env);
  const [project, folders, plan] = [projectOf(choice), foldersOf(app, env), newPlan()];
  const consent = { isAccepted: choice["writable-root"], canAsk: !choice["dry-run"] };
  const granted = hosts.filter((host) => wantsGrants(host, folders, consent, env));
  for (const host of hosts) {
    planApart(plan, () => {
      planAppHooks(plan, app, { host, project }, env);
      planSlashCommands(plan, app, { host, project }, true, env);
    });
    if (granted.includes(host)) planApart(plan, () => planGrants(plan, host, folders, env));
    for (const { problem, fix } of leftoversOf(app, { host, project }, env)) warn(`${problem}; ${fix}`);
  }
  if (!choice["dry-run"]) folders.forEach(makeDirectory);
  carryOut(plan, { ...choice, yes: true });
}

export function uninstallProgram(app: App, choice: Choice, env: NodeJS.ProcessEnv): void {
  const [project, plan] = [projectOf(choice), newPlan()];
  for (const host of choice.host.length > 0 ? choice.host.map(hostNamed) : HOSTS) {
    planApart(plan, () => {
      if (project || !isWired(host, env)) planSlashCommands(plan, app, { host, project }, false, env);
      planAppHooksRemoval(plan, app.name, { host, project }, env);
    });
    const users = [FRONT_DOOR, ...(project ? [app.name] : [])];
    const isGrantNeeded = users.some((name) => mentionsHookOf(name, hooksPath(host, undefined, env)));
    if (host.sandbox?.isOnByDefault && !isGrantNeeded) {
      planApart(plan, () => planGrantsRemoval(plan, host, foldersOf(app, env), env));
    }
  }
  carryOut(plan, { ...choice, yes: true });
}
