/** The checks of `chute doctor`, under the names that agentchute gives them. */

import { existsSync } from "node:fs";
import { currentFolder, findCheckout, isWithin } from "../../base/checkout.ts";
import { counted } from "../../base/display.ts";
import { quietly } from "../../base/errors.ts";
import { findPrograms } from "../../base/launch.ts";
import { formatAge } from "../../base/time.ts";
import { hooksIn, hooksPath, isHookOf, SOLO_HOSTS } from "../../clients/all.ts";
import type { Host } from "../../clients/host.ts";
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
} from "../../install/doctor.ts";
import { type HookPlace, hookLines, ORIGINAL_HOOK, planProgramHooks } from "../../install/hooks.ts";
import { newPlan } from "../../install/plan.ts";
import { readGrant } from "../../install/settings.ts";
import {
  isOnThisHost,
  listRegistrations,
  type Registration,
  readRegistration,
  readUsableRegistration,
  STALE_MS,
  unseenMs,
} from "../agents/registration.ts";
import { PART_NAME } from "../agents/sessions.ts";
import { listInbox } from "../mail/inbox.ts";
import { owedReplies } from "../mail/owed.ts";
import { needsShim, readPoolState, readUserState, readWakeMode, wrapperOfAgent } from "../pool/choices.ts";
import { type PoolChoice, requirePool } from "../pool/discovery.ts";
import { hasInbox, type Pool, poolFolder } from "../pool/pool.ts";
import { leftoverDrafts } from "../upkeep/prune.ts";
import { livenessOfAgent, whyUnreachable } from "../wake/poke.ts";
import { hasLinkedWorktrees } from "./setup.ts";
import { shimDir } from "./shims.ts";

const SETUP = 'run "chute setup"';

export function diagnose(choice: PoolChoice & { json: boolean }, id: string | undefined, env: NodeJS.ProcessEnv) {
  const { value: pool, problem = "" } = tryTo(() => requirePool(choice));
  const checks = pool
    ? poolChecks(pool, choice["control-repo"] ? pool.controlRepo : currentFolder(), id, env)
    : { discover: () => blocker(problem, `${SETUP} in the project, or pass --control-repo`) };
  const fix = 'repair that path or move it aside, then have the agent run "chute boot"';
  return reportChecks(checks, choice.json, fix, { agent: id });
}

/** In agentchute's order, with our additions last. */
function poolChecks(pool: Pool, cwd: string, id: string | undefined, env: NodeJS.ProcessEnv): Checks {
  // A worktree or a folder with a pointer has settings of its own, and its own Codex sandbox.
  const root = findCheckout(cwd)?.root;
  const project = (root ? isWithin(pool.controlRepo, root) : isWithin(cwd, pool.controlRepo))
    ? pool.controlRepo
    : (root ?? cwd);
  const files = SOLO_HOSTS.flatMap((host) =>
    [project, undefined].map((at) => ({ host, project: at, path: hooksPath(host, at, env) })),
  );
  const absent = (["agents", "inbox"] as const).map((name) => poolFolder(pool, name)).find((path) => !existsSync(path));
  const [mode, wrappers] = [readWakeMode(pool), readPoolState(pool.loopDir)?.wrappers ?? []];
  const chosen = SOLO_HOSTS.filter(({ longName }) => wrappers.includes(longName));
  const shimmed = chosen.filter((host) => mode && needsShim(mode, host));
  const hooked = files.filter(({ path }) => hooksIn(path).flat().includes(PART_NAME)).map(({ host }) => host);
  return {
    loop_dir_scaffold: () => (absent ? blocker(`${absent} is missing`, 'run "chute init"') : ok(pool.loopDir)),
    binary_on_path: () => checkBinary(env),
    hook_file_presence: () => checkPresence(files, id, env),
    hook_content_sanity: () => checkContent(files, env),
    ...(id ? agentChecks(pool, id, env) : { agent_specific_checks: () => skip("add --as ID to check an agent") }),
    codex_sandbox: () => checkSandbox(pool, project, [...chosen, ...hooked], env),
    shims_on_path: () =>
      shimmed[0]
        ? checkShims(shimmed, shimDir(readUserState(env)?.shim_dir), SETUP, env)
        : skip("no client needs a shim"),
    pool_files: () => checkPoolFiles(pool),
  };
}

// What `doctor` checks of one agent.

const RESTART = `${SETUP}, then restart the agent's client`;

function checkInbox(pool: Pool, id: string, boot: string): Finding {
  if (!hasInbox(pool, id)) return blocker("it has no inbox", boot);
  const { unread, misnamed, skipped } = listInbox(pool, id);
  if (unread[0] || misnamed[0])
    return warning(`${unread.length} unread, ${misnamed.length} malformed`, `have it run "chute check --as ${id}"`);
  return skipped[0] ? warning(`${skipped[0]} is not mail`, "move it out of the inbox") : ok("no unread mail");
}

function checkLedger(pool: Pool, id: string): Finding {
  const { length } = owedReplies(pool, id);
  const message = `${counted(length, "reply", "replies")} owed`;
  return length > 0 ? warning(message, `have it run "chute pending --as ${id}", then reply or defer`) : ok(message);
}

async function checkTarget(pool: Pool, agent: Registration, env: NodeJS.ProcessEnv): Promise<Finding> {
  const { wakeMethod, wakeTarget } = agent;
  if (!isOnThisHost(agent)) return skip(`it runs on ${agent.host}`);
  if (!wakeMethod) {
    const { isLive } = await livenessOfAgent(pool, agent, env);
    return isLive ? ok("it needs no wake target") : warning("it has no wake target", RESTART);
  }
  if (wakeMethod === "tmux" && findPrograms("tmux", env).length === 0) {
    return blocker("it is woken through tmux, which is not on PATH", 'install tmux, or run "chute setup --wake hooks"');
  }
  const problem = await whyUnreachable(pool, agent, env);
  return problem
    ? warning(`it cannot be woken: ${problem}`, RESTART)
    : ok(`its ${wakeMethod} target ${wakeTarget} answers`);
}

function agentChecks(pool: Pool, id: string, env: NodeJS.ProcessEnv): Checks {
  const agent = readUsableRegistration(pool, id);
  const boot = `start its client here, or run "chute boot --as ${id} --vendor ${agent?.vendor ?? "NAME"}"`;
  const ifRegistered = (check: (agent: Registration) => Finding | Promise<Finding>) => () =>
    agent ? check(agent) : skip("it is not registered");
  return {
    self_registration: () =>
      readRegistration(pool, id) ? ok(`${id} is registered`) : blocker(`${id} is not registered`, boot),
    registration_freshness: ifRegistered(({ lastSeen }) => {
      const message = `last seen ${formatAge(unseenMs({ lastSeen }))} ago`;
      return unseenMs({ lastSeen }) > STALE_MS ? warning(message, boot) : ok(message);
    }),
    inbox_state: () => checkInbox(pool, id, boot),
    ledger_state: () => checkLedger(pool, id),
    wake_target_validity: ifRegistered((found) => checkTarget(pool, found, env)),
    recipient_liveness: ifRegistered(async (found) => {
      const { isLive, detail } = await livenessOfAgent(pool, found, env);
      if (!isLive && !isOnThisHost(found)) return blocker(detail, `run "chute doctor --as ${id}" on ${found.host}`);
      return isLive
        ? ok(detail)
        : blocker(detail, `${RESTART}; to start it unattended, run "chute poller ensure --as ${id} --launch"`);
    }),
  };
}

// What it checks of the install.

const CONSUMES_MAIL = /(?:^|[\s/;&|(-])(?:agent)?chute(?:\.\w+)?["'}]*\s+check(?![\w-])/;

type HookFile = HookPlace & { path: string };

function checkBinary(env: NodeJS.ProcessEnv): Finding {
  const named = env.AGENTCHUTE_BIN;
  if (named && !findPrograms(named, env)[0])
    return blocker(`AGENTCHUTE_BIN is "${named}", which cannot be run`, "set it to chute's path, or unset it");
  const [path = ""] = findPrograms("chute", env);
  if (!/^(\/private)?(\/var)?\/tmp\//.test(path)) return checkOnPath("chute", env);
  return warning(`${path} is in a temporary folder`, `move it to ~/.local/bin, then ${SETUP}`);
}

function checkPresence(files: HookFile[], id: string | undefined, env: NodeJS.ProcessEnv): Finding {
  const isChutes = (line: string) => isHookOf(PART_NAME, line) || ORIGINAL_HOOK.test(line);
  // A file that does not parse is the next check's to report.
  const wired = files.filter(({ path }) => quietly(() => hookLines(path).some(isChutes)));
  const own = SOLO_HOSTS.find((host) => id && host === wrapperOfAgent(id));
  if (own && !wired.some(({ host }) => host === own))
    return blocker(`${own.title} has no chute hooks here`, `${SETUP}, with ${own.longName} among its --wrappers`);
  if (wired.length === 0) return warning("no client has chute's hooks in this project", SETUP);
  const dated = wired.find((file) => planProgramHooks(newPlan(), PART_NAME, file, true, env));
  if (!dated) return ok(wired.map(({ path }) => path).join(", "));
  const fix = dated.project ? SETUP : 'run "chute hooks install --scope user"';
  return warning(`the hooks in ${dated.path} are agentchute's, which cannot wake an agent, or out of date`, fix);
}

function checkContent(files: HookFile[], env: NodeJS.ProcessEnv): Finding {
  const original = env.AGENTCHUTE_BIN || "agentchute";
  for (const { path, project } of files) {
    const { value: lines, problem = "" } = tryTo(() => hookLines(path));
    if (!lines) return blocker(problem, 'correct its JSON, or run "chute hooks install --force"');
    if (lines.some((line) => CONSUMES_MAIL.test(line)))
      return blocker(`a hook in ${path} runs "check", which archives mail that the model may never see`, "remove it");
    if (lines.some((line) => ORIGINAL_HOOK.test(line)) && !findPrograms(original, env)[0])
      return blocker(`a hook in ${path} runs "${original}", which is not there`, SETUP);
    // A project's line is whatever its author wrote, so it is not run.
    const failure = !project && whyHookFails(path, PART_NAME, env);
    if (failure) return blocker(failure, SETUP);
  }
  return ok("every hook can run, and none consumes mail");
}

function checkSandbox(pool: Pool, project: string, hosts: Host[], env: NodeJS.ProcessEnv): Finding {
  const host = hosts.find(({ sandbox }) => sandbox?.isOnByDefault);
  if (!host) return skip("no client here has a sandbox");
  const { isGranted, snag } = readGrant(host, pool.loopDir, env);
  if (isGranted && !snag) return ok(`the pool is among ${host.title}'s writable roots`);
  const problem = `${host.title}'s sandbox cannot write the pool`;
  const fix = snag ?? 'run "chute setup --writable-root"';
  if (!isWithin(pool.loopDir, project)) return blocker(`from this folder, ${problem}`, fix);
  return hasLinkedWorktrees(pool.controlRepo)
    ? warning(`from a linked worktree, ${problem}`, fix)
    : ok("the pool is inside the project");
}

function checkPoolFiles(pool: Pool): Finding {
  const problems: string[] = [];
  listRegistrations(pool, (problem) => problems.push(problem));
  if (problems[0]) return warning(problems[0], 'have that agent run "chute boot" with its --vendor');
  const drafts = leftoverDrafts(pool).length;
  return drafts > 0
    ? warning(`${counted(drafts, "temporary file")} left by killed writers`, 'run "chute gc"')
    : ok("nothing is damaged or left over");
}
