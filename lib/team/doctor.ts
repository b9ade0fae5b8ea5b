/** The checks of `crosstalk doctor`. None changes anything. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { FRONT_DOOR, homePath } from "../agents/home.ts";
import { isOffAt, isOffByVariable } from "../agents/place.ts";
import { listAgents } from "../agents/record.ts";
import { currentFolder } from "../base/checkout.ts";
import { ignoring } from "../base/errors.ts";
import { isWritable, listDirectory, readText } from "../base/files.ts";
import { findPrograms } from "../base/launch.ts";
import { ALL_HOSTS, hooksPath, isHookOf } from "../clients/all.ts";
import type { Host, Setting } from "../clients/host.ts";
import { blocker, type Checks, type Finding, ok, reportChecks, skip, warning } from "../install/finding.ts";
import { hookLinesIn, whyLineFails } from "../install/hook-lines.ts";
import { hookLines, planProgramHooks } from "../install/hooks.ts";
import { newPlan } from "../install/plan.ts";
import { leftoversOf } from "../install/program.ts";
import { isSamePlace, isSet, parseSettings, readGrant } from "../install/settings.ts";
import { isShim } from "../install/shims.ts";
import { whyHooksOff } from "../install/switches.ts";
import { CROSSTALK_WIRING, foldersToGrant, hostsFound, mcpEntryOf, needsShim } from "./install.ts";
import { readInstalled, shimFolder } from "./installed.ts";

const INSTALL = `run "${FRONT_DOOR} install"`;

function checkHooks(host: Host, env: NodeJS.ProcessEnv): Finding {
  const path = hooksPath(host, undefined, env);
  const lines = host.ownFiles ? hookLinesIn(readText(path) ?? "") : hookLines(path);
  const ours = lines.filter((line) => isHookOf(FRONT_DOOR, line));
  if (!ours[0]) return blocker(`${path} has none of our hooks`, INSTALL);
  const failure = whyLineFails(ours[0], env);
  if (failure) return blocker(`the hook in ${path} ${failure}`, INSTALL);
  const off = whyHooksOff(host, currentFolder(), env);
  if (off) return off;

  if (planProgramHooks(newPlan(), FRONT_DOOR, { host }, env)) {
    return warning(`the hooks in ${path} are not those that this program would write`, INSTALL);
  }
  const hasRun = () => [...listAgents(), ...listAgents("ended")].some((agent) => agent.host === host.name);
  return host.trustNote && !hasRun()
    ? warning("the hooks are installed, and have never run", host.trustNote)
    : ok(`in ${path}, and its line starts the program`);
}

function checkSandbox(host: Host, env: NodeJS.ProcessEnv): Finding {
  for (const folder of new Set([homePath(), ...foldersToGrant(host, env)])) {
    const { isGranted, snag } = readGrant(host, folder, env);
    const problem = host.sandbox?.isOnByDefault ? blocker : warning;
    if (snag || !isGranted) return problem(`inside its sandbox, ${host.title} cannot write ${folder}`, snag ?? INSTALL);
  }
  return ok("agents can send from inside it");
}

function checkShim({ name, title }: Host, env: NodeJS.ProcessEnv): Finding {
  const [first] = findPrograms(name, env);
  if (first && isShim(first)) return ok(`${first} starts ${title} on a terminal that can be typed into`);
  const fix = isShim(join(shimFolder(env), name))
    ? `open a new terminal, or put ${shimFolder(env)} first on PATH`
    : INSTALL;
  return warning(`${title} started from this shell cannot be woken`, fix);
}

function checkWaking({ title, waking }: Host, env: NodeJS.ProcessEnv): Finding {
  const snag = waking?.whyOff?.(env, parseSettings);
  return snag ? warning(`mail cannot wake ${title}: ${snag.problem}`, snag.fix) : ok("its settings let mail wake it");
}

function checkMcp(entry: Setting): Finding {
  return isSet(entry)
    ? ok(`in ${entry.file}`)
    : warning(`${entry.file} does not start this program as its MCP server`, INSTALL);
}

function checkStore(): Finding {
  if (!existsSync(homePath())) return skip(`${homePath()} is made on first use`);
  const folders = [homePath(), ...listDirectory(homePath()).map((name) => homePath(name))];
  const shut = folders.find((path) => !ignoring(["ENOENT"], () => isWritable(path)));
  return shut ? blocker(`${shut} cannot be written`, "check its owner and mode") : ok(homePath());
}

function checkSwitch(env: NodeJS.ProcessEnv): Finding {
  if (isOffByVariable(env)) return warning("CROSSTALK is off in this shell", "unset CROSSTALK");
  return isOffAt(currentFolder())
    ? warning("the hooks are off in this repository", `run "${FRONT_DOOR} on"`)
    : ok("on here");
}

export function runDoctor(isJson: boolean, env: NodeJS.ProcessEnv): Promise<number> {
  const [program] = findPrograms(FRONT_DOOR, env);
  const checks: Checks = {
    path: () =>
      program ? ok(program) : warning(`${FRONT_DOOR} is not on PATH, and agents will run it`, "add its folder to PATH"),
    store: checkStore,
    switch: () => checkSwitch(env),
  };
  const installed = readInstalled(env);
  const wired = Object.keys(installed.hosts);
  for (const host of new Set([...hostsFound(env), ...ALL_HOSTS.filter(({ name }) => wired.includes(name))])) {
    // Whoever installed for some clients only has chosen to leave the others out.
    if (wired.length > 0 && !wired.includes(host.name)) {
      checks[`${host.name}_hooks`] = () =>
        warning(`${host.title} is not wired`, `run "${FRONT_DOOR} install --host ${host.name}"`);
      continue;
    }
    checks[`${host.name}_hooks`] = () => checkHooks(host, env);
    if (host.sandbox) checks[`${host.name}_sandbox`] = () => checkSandbox(host, env);
    if (needsShim(host)) checks[`${host.name}_shim`] = () => checkShim(host, env);
    if (host.waking?.whyOff) checks[`${host.name}_waking`] = () => checkWaking(host, env);
    const entry = mcpEntryOf(host, env);
    if (entry && installed.hosts[host.name]?.some((one) => isSamePlace(one, entry)))
      checks[`${host.name}_mcp`] = () => checkMcp(entry);
    for (const [at, { problem, fix }] of leftoversOf(CROSSTALK_WIRING, { host }, env).entries()) {
      checks[`${host.name}_leftover${at || ""}`] = () => warning(problem, fix);
    }
  }
  return reportChecks(checks, { isJson, fix: `repair what is named, then ${INSTALL}` });
}
