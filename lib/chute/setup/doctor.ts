/** The checks of `chute doctor`, under the names that agentchute gives them. */

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { currentFolder, isWithin } from "../../base/checkout.ts";
import { counted } from "../../base/display.ts";
import { eachReporting, Failure } from "../../base/errors.ts";
import { findPrograms } from "../../base/launch.ts";
import { formatAge } from "../../base/time.ts";
import { HOSTS, hooksPath } from "../../clients/all.ts";
import type { Host } from "../../clients/host.ts";
import { blocker, type Checks, type Finding, ok, reportChecks, skip, warning } from "../../install/finding.ts";
import { whyLineFails } from "../../install/hook-lines.ts";
import { type HookPlace, hookLines } from "../../install/hooks.ts";
import { newPlan } from "../../install/plan.ts";
import { readGrant } from "../../install/settings.ts";
import { isShim } from "../../install/shims.ts";
import {
  isOnThisHost,
  listRegistrations,
  type Registration,
  readRegistration,
  readUsableRegistration,
  STALE_MS,
  unseenMs,
} from "../agents/registration.ts";
import { listInbox } from "../mail/inbox.ts";
import { owedReplies } from "../mail/owed.ts";
import { needsShim, readPoolState, readUserState, readWakeMode, wrapperOfAgent } from "../pool/choices.ts";
import { type PoolChoice, requirePool } from "../pool/discovery.ts";
import { hasInbox, type Pool, poolFolder } from "../pool/pool.ts";
import { leftoverDrafts } from "../upkeep/prune.ts";
import { livenessOfAgent, whyUnreachable } from "../wake/poke.ts";
import { hasLinkedWorktrees, isOriginalHook, isOwnHook, planInstallHooks, projectAt } from "./setup.ts";
import { shimDir } from "./shims.ts";

function allChecks(choice: PoolChoice, id: string | undefined, env: NodeJS.ProcessEnv): Checks {
  try {
    const pool = requirePool(choice);
    const project = projectAt(choice["control-repo"] ? pool.controlRepo : currentFolder(), pool.controlRepo);
    const { first, last } = installChecks(pool, project, id, env);
    const own = id
      ? agentChecks(pool, id, env)
      : { agent_specific_checks: () => skip("add --as ID to check an agent") };
    return { ...first, ...own, ...last };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return { discover: () => blocker(error.message, 'run "chute setup" in the project, or pass --control-repo') };
  }
}

export function diagnose(choice: PoolChoice & { json: boolean }, id: string | undefined, env: NodeJS.ProcessEnv) {
  const fix = 'repair that path or move it aside, then have the agent run "chute boot"';
  return reportChecks(allChecks(choice, id, env), { isJson: choice.json, fix, heading: { agent: id } });
}

// What `doctor` checks of one agent.

const RESTART = 'run "chute setup", then restart the agent\'s client';

function checkInbox(pool: Pool, id: string, boot: string): Finding {
  if (!hasInbox(pool, id)) return blocker("it has no inbox", boot);
  const { unread, misnamed, skipped } = listInbox(pool, id);
  if (unread.length + misnamed.length > 0) {
    return warning(`${unread.length} unread, ${misnamed.length} malformed`, `have it run "chute check --as ${id}"`);
  }
  return skipped[0]
    ? warning(`${skipped[0]} cannot be read as mail`, "move it out of the inbox")
    : ok("no unread mail");
}

function checkLedger(pool: Pool, id: string): Finding {
  const count = owedReplies(pool, id).length;
  if (count === 0) return ok("no reply owed");
  return warning(
    `${counted(count, "reply", "replies")} owed`,
    `have it run "chute pending --as ${id}", then reply or defer`,
  );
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

const SETUP = 'run "chute setup"';
const CONSUMES_MAIL = /(?:^|[\s/;&|(-])(?:agent)?chute(?:\.\w+)?["'}]*\s+check(?![\w-])/;

type HookFile = HookPlace & { path: string; lines: string[] };

function checkBinary(env: NodeJS.ProcessEnv): Finding {
  if (env.AGENTCHUTE_BIN && findPrograms(env.AGENTCHUTE_BIN, env).length === 0) {
    return blocker(
      `AGENTCHUTE_BIN is "${env.AGENTCHUTE_BIN}", which cannot be run`,
      "set it to chute's path, or unset it",
    );
  }
  const [path] = findPrograms("chute", env);
  if (!path)
    return warning("chute is not on PATH, so agents cannot run it", "add its folder to PATH in your shell's profile");
  const isTemporary = /^(\/private)?(\/var)?\/tmp\//.test(path);
  return isTemporary ? warning(`${path} is in a temporary folder`, `move it to ~/.local/bin, then ${SETUP}`) : ok(path);
}

function checkPresence(files: HookFile[], id: string | undefined, env: NodeJS.ProcessEnv): Finding {
  const wired = files.filter(({ lines }) => lines.some((line) => isOwnHook(line) || isOriginalHook(line)));
  const wrapper = HOSTS.find((host) => id && host === wrapperOfAgent(id))?.longName;
  if (wrapper && !wired.some(({ host }) => host.longName === wrapper)) {
    return blocker(
      `${wrapper} has no chute hooks in this project`,
      `${SETUP} here, with ${wrapper} among its --wrappers`,
    );
  }
  if (wired.length === 0) return warning("no client has chute's hooks in this project", SETUP);
  const dated = wired.find((file) => planInstallHooks(newPlan(), file, env));
  if (!dated) return ok(wired.map(({ path }) => path).join(", "));
  const origin = dated.lines.some(isOriginalHook)
    ? "agentchute's, which cannot wake an idle agent"
    : "not this chute's";
  return warning(
    `the hooks in ${dated.path} are ${origin}`,
    `${SETUP}, or for user settings "chute hooks install --scope user"`,
  );
}

function missingProgram(line: string, env: NodeJS.ProcessEnv): string | undefined {
  return [env.AGENTCHUTE_BIN || "agentchute"].find((name) => isOriginalHook(line) && !findPrograms(name, env)[0]);
}

function checkContent(files: HookFile[], unreadable: string[], env: NodeJS.ProcessEnv): Finding {
  if (unreadable[0]) return blocker(unreadable[0], 'correct its JSON, or run "chute hooks install --force"');
  for (const { path, lines, project } of files) {
    if (lines.some((line) => CONSUMES_MAIL.test(line))) {
      return blocker(
        `a hook in ${path} runs "check", which archives mail that the model may never see`,
        "remove that hook",
      );
    }
    const [missing] = lines.flatMap((line) => missingProgram(line, env) ?? []);
    if (missing) return blocker(`a hook in ${path} runs "${missing}", which is not there`, SETUP);
    // A project's line is whatever its author wrote, so it is not run.
    const own = !project && lines.find(isOwnHook);
    const failure = own && whyLineFails(own, env);
    if (failure) return blocker(`a hook in ${path} ${failure}`, SETUP);
  }
  return ok("every hook can run, and none consumes mail");
}

function checkSandboxes(pool: Pool, project: string, files: HookFile[], env: NodeJS.ProcessEnv): Finding {
  const isSetUp = (host: Host) =>
    files.some((file) => file.host === host && file.lines.some(isOwnHook)) ||
    readPoolState(pool.loopDir)?.wrappers?.includes(host.longName);
  const host = HOSTS.find((candidate) => candidate.sandbox?.isOnByDefault && isSetUp(candidate));
  if (!host) return skip("no client here has a sandbox");
  const { isGranted, snag } = readGrant(host, pool.loopDir, env);
  if (isGranted && !snag) return ok(`the pool is among ${host.title}'s writable roots`);
  const [problem, fix] = [`${host.title}'s sandbox cannot write the pool`, snag ?? 'run "chute setup --writable-root"'];
  if (!isWithin(pool.loopDir, project)) return blocker(`from this folder, ${problem}`, fix);
  return hasLinkedWorktrees(pool.controlRepo)
    ? warning(`from a linked worktree, ${problem}`, fix)
    : ok("the pool is inside the project");
}

function checkShims(pool: Pool, env: NodeJS.ProcessEnv): Finding {
  const mode = readWakeMode(pool);
  const chosen = readPoolState(pool.loopDir)?.wrappers ?? [];
  const shimmed = HOSTS.filter((host) => mode && chosen.includes(host.longName) && needsShim(mode, host));
  const programs = shimmed.map(({ name }) => name);
  if (programs.length === 0) return skip("no client here needs a shim");
  const folder = shimDir(readUserState(env)?.shim_dir);
  for (const name of programs) {
    if (!isShim(join(folder, name))) return warning(`${name} has no shim in ${folder}`, SETUP);
    const [first] = findPrograms(name, env);
    if (!first || !isWithin(dirname(first), folder)) {
      return warning(`${name} would start without its shim`, `open a new terminal, or put ${folder} first on PATH`);
    }
  }
  return ok(`${programs.join(", ")} will start under the runner`);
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

/** `first` comes before an agent's own checks, as in agentchute, and our additions come `last`. */
function installChecks(
  pool: Pool,
  project: string,
  id: string | undefined,
  env: NodeJS.ProcessEnv,
): { first: Checks; last: Checks } {
  const unreadable: string[] = [];
  const places = HOSTS.flatMap((host) =>
    [project, undefined].map((root) => ({ host, project: root, path: hooksPath(host, root, env) })),
  );
  const read = (place: Omit<HookFile, "lines">) => ({ ...place, lines: hookLines(place.path) });
  const files = eachReporting(places, read, (problem) => unreadable.push(problem));
  const absent = (["agents", "inbox"] as const).map((name) => poolFolder(pool, name)).find((path) => !existsSync(path));
  return {
    first: {
      loop_dir_scaffold: () => (absent ? blocker(`${absent} is missing`, 'run "chute init"') : ok(pool.loopDir)),
      binary_on_path: () => checkBinary(env),
      hook_file_presence: () => checkPresence(files, id, env),
      hook_content_sanity: () => checkContent(files, unreadable, env),
    },
    last: {
      codex_sandbox: () => checkSandboxes(pool, project, files, env),
      shims_on_path: () => checkShims(pool, env),
      pool_files: () => checkPoolFiles(pool),
    },
  };
}
