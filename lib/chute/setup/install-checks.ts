import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { isWithin } from "../../base/checkout.ts";
import { counted } from "../../base/display.ts";
import { eachReporting } from "../../base/errors.ts";
import { findPrograms } from "../../base/executables.ts";
import { HOSTS } from "../../clients/all.ts";
import { hooksPath } from "../../clients/hook-files.ts";
import type { Host } from "../../clients/host.ts";
import { blocker, type Checks, type Finding, ok, skip, warning } from "../../install/finding.ts";
import { missingFilesOf } from "../../install/hook-lines.ts";
import { type HookPlace, hookLines } from "../../install/hooks.ts";
import { newPlan } from "../../install/plan.ts";
import { readGrant } from "../../install/settings.ts";
import { isShim } from "../../install/shims.ts";
import { listRegistrations } from "../agents/registration.ts";
import { needsShim } from "../pool/choices.ts";
import { type Pool, poolFolder } from "../pool/pool.ts";
import { readPoolState, readUserState, readWakeMode } from "../pool/setup-state.ts";
import { wrapperOfAgent } from "../pool/vendors.ts";
import { leftoverDrafts } from "../upkeep/prune.ts";
import { isOriginalHook, isOwnHook, planInstallHooks } from "./hook-files.ts";
import { hasLinkedWorktrees } from "./projects.ts";
import { shimDir } from "./shims.ts";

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
  if (isOriginalHook(line)) return [env.AGENTCHUTE_BIN || "agentchute"].find((name) => !findPrograms(name, env)[0]);
  return isOwnHook(line) ? missingFilesOf(line)[0] : undefined;
}

function checkContent(files: HookFile[], unreadable: string[], env: NodeJS.ProcessEnv): Finding {
  if (unreadable[0]) return blocker(unreadable[0], 'correct its JSON, or run "chute hooks install --force"');
  for (const { path, lines } of files) {
    if (lines.some((line) => CONSUMES_MAIL.test(line))) {
      return blocker(
        `a hook in ${path} runs "check", which archives mail that the model may never see`,
        "remove that hook",
      );
    }
    const [missing] = lines.flatMap((line) => missingProgram(line, env) ?? []);
    if (missing) return blocker(`a hook in ${path} runs "${missing}", which is not there`, SETUP);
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
export function installChecks(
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
