/** The checks of `crosstalk doctor`. None changes anything. */

import { existsSync } from "node:fs";
import { FRONT_DOOR, homePath } from "../agents/home.ts";
import { isOffAt, isOffByVariable } from "../agents/place.ts";
import { currentFolder, findCheckout } from "../base/checkout.ts";
import { ignoring } from "../base/errors.ts";
import { isWritable, listDirectory } from "../base/files.ts";
import { ALL_HOSTS, hooksPath } from "../clients/all.ts";
import type { Host } from "../clients/host.ts";
import type { Dialogs, Setting } from "../clients/setup.ts";
import {
  blocker,
  type Checks,
  checkOnPath,
  checkShims,
  type Finding,
  ok,
  reportChecks,
  skip,
  tryTo,
  warning,
  whyHookFails,
} from "../install/doctor.ts";
import { planProgramHooks } from "../install/hooks.ts";
import { newPlan } from "../install/plan.ts";
import { isHooked, leftoverOf } from "../install/program.ts";
import { isAmong, isSet, lookUp, readGrant, setupOf } from "../install/settings.ts";
import { CROSSTALK_WIRING, foldersToGrant, hostsFound, mcpEntryOf, needsShim, whyHooksOff } from "./install.ts";
import { readInstalled, shimFolder } from "./installed.ts";

const INSTALL = `run "${FRONT_DOOR} install"`;

const QUESTIONS = {
  folder: "whether to trust this repository",
  hooks: "whether to trust our hooks",
  mode: "whether to change its default mode",
  edits: "before an edit",
  commands: "before a command",
};

function checkHooks(host: Host, env: NodeJS.ProcessEnv): Finding {
  const path = hooksPath(host, undefined, env);
  if (!isHooked(host, FRONT_DOOR, env)) return blocker(`${path} has none of our hooks`, INSTALL);
  const failure = whyHookFails(path, FRONT_DOOR, env);
  if (failure) return blocker(failure, INSTALL);
  const off = whyHooksOff(host, currentFolder(), env);
  if (off) return blocker(off.problem, off.fix);
  const offHere = setupOf(host, env).whyNoHooksIn?.(currentFolder());
  if (offHere) return warning(offHere.problem, offHere.fix);
  return planProgramHooks(newPlan(), FRONT_DOOR, { host }, true, env)
    ? warning(`the hooks in ${path} are not those that this program would write`, INSTALL)
    : ok(`in ${path}, and its line starts the program`);
}

/** What would stop an agent that nobody watches. A person who does watch wants these dialogs, so they are only a note. */
function checkUnattended(host: Host, env: NodeJS.ProcessEnv): Finding {
  const checkout = findCheckout(currentFolder());
  if (!checkout) return skip("run this in a repository to see what would stop an unattended agent there");
  const main = checkout.mainRoot ?? checkout.root;
  const valuesOf = (key: string) => lookUp(host, main, key, env).map(({ value }) => value);
  const { value: dialogs, problem = "" } = tryTo(() => setupOf(host, env).dialogs?.(main, valuesOf));
  if (!dialogs) return skip(problem);
  const open = (Object.keys(QUESTIONS) as (keyof Dialogs)[]).filter((dialog) => dialogs[dialog]);
  if (open.length === 0) return ok("its settings let an agent work here with nobody watching");
  const message = `${host.title} would stop an unattended agent, to ask ${open.map((dialog) => QUESTIONS[dialog]).join(", ")}`;
  return { severity: "NOTE", message, fix: [...new Set(open.map((dialog) => dialogs[dialog]))].join("\n") };
}

function checkSandbox(host: Host, env: NodeJS.ProcessEnv): Finding {
  for (const folder of new Set([homePath(), ...foldersToGrant(host, env)])) {
    const { isGranted, snag } = readGrant(host, folder, env);
    const problem = host.sandbox?.isOnByDefault ? blocker : warning;
    if (snag || !isGranted) return problem(`inside its sandbox, ${host.title} cannot write ${folder}`, snag ?? INSTALL);
  }
  return ok("agents can send from inside it");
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

/** The checks of one client. `added` is what `install` put in its settings. */
function checksOf(host: Host, added: Setting[] | undefined, env: NodeJS.ProcessEnv): Checks {
  const [{ whyNoWake }, entry] = [setupOf(host, env), mcpEntryOf(host, env)];
  return {
    hooks: () => checkHooks(host, env),
    sandbox: () => host.sandbox && checkSandbox(host, env),
    shim: () => (needsShim(host) ? checkShims([host], shimFolder(env), INSTALL, env) : undefined),
    waking() {
      const snag = whyNoWake?.();
      if (snag) return warning(`mail cannot wake ${host.title}: ${snag.problem}`, snag.fix);
      return whyNoWake && ok("its settings let mail wake it");
    },
    mcp() {
      if (!entry || !isAmong(entry, added)) return undefined;
      return isSet(entry)
        ? ok(`in ${entry.file}`)
        : warning(`${entry.file} starts another MCP server, or none`, INSTALL);
    },
    leftover() {
      const leftover = leftoverOf(CROSSTALK_WIRING, host, env);
      return leftover && warning(leftover.problem, leftover.fix);
    },
    unattended: () => checkUnattended(host, env),
  };
}

export function runDoctor(isJson: boolean, env: NodeJS.ProcessEnv): Promise<number> {
  const checks: Checks = {
    path: () => checkOnPath(FRONT_DOOR, env),
    store: checkStore,
    switch: () => checkSwitch(env),
  };
  const [wired, found] = [readInstalled(env).hosts, hostsFound(env)];
  for (const host of ALL_HOSTS.filter((one) => found.includes(one) || wired[one.name])) {
    // Whoever installed for some clients only has chosen to leave the others out.
    const isLeftOut = Object.keys(wired).length > 0 && !wired[host.name];
    const hooks = () => warning(`${host.title} is not wired`, `run "${FRONT_DOOR} install --host ${host.name}"`);
    const own = isLeftOut ? { hooks } : checksOf(host, wired[host.name], env);
    for (const [name, check] of Object.entries(own)) checks[`${host.name}_${name}`] = check;
  }
  return reportChecks(checks, isJson, `repair what is named, then ${INSTALL}`);
}
