/** What `doctor` checks of the pool and of the clients' settings. */
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { counted } from "../../display.ts";
import { eachReporting } from "../../errors.ts";
import { findPrograms } from "../../executables.ts";
import { readText } from "../../files.ts";
import { isWritableRoot } from "../../hosts/codex-roots.ts";
import { HOST_NAMES, type HostName } from "../../hosts/host.ts";
import { hookLines, hooksPath } from "../../hosts/settings.ts";
import { blocker, type Checks, type Finding, ok, skip, warning } from "../../install/finding.ts";
import { listRegistrations } from "../agents/registration.ts";
import { leftoverDrafts } from "../mail/prune.ts";
import { needsShim, WRAPPER_HOSTS, WRAPPER_IDS } from "../pool/choices.ts";
import { type Pool, poolFolder } from "../pool/pool.ts";
import { readPoolState, readUserState, readWakeMode } from "../pool/setup-state.ts";
import { wrapperOfAgent } from "../pool/vendors.ts";
import { isOriginalHook, isOwnHook, planInstallHooks } from "./hook-files.ts";
import { hasLinkedWorktrees, isWithin } from "./projects.ts";
import { isShim, shimDir } from "./shims.ts";

const SETUP = 'run "chute setup"';
const CONSUMES_MAIL = /(?:^|[\s/;&|(-])(?:agent)?chute(?:\.\w+)?["'}]*\s+check(?![\w-])/;
/** The files that a hook of ours tests for before it runs them. */
const GUARDED_PATH = /\[ ! -e ((?:'[^']*'|\\'|[^\s'])+) \]/g;

type HookFile = { host: HostName; path: string; lines: string[] };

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

function checkPresence(files: HookFile[], id: string | undefined): Finding {
  const wired = files.filter(({ lines }) => lines.some((line) => isOwnHook(line) || isOriginalHook(line)));
  const wrapper = WRAPPER_IDS.find((known) => id && known === wrapperOfAgent(id)?.id);
  if (wrapper && !wired.some(({ host }) => host === WRAPPER_HOSTS[wrapper])) {
    return blocker(
      `${wrapper} has no chute hooks in this project`,
      `${SETUP} here, with ${wrapper} among its --wrappers`,
    );
  }
  if (wired.length === 0) return warning("no client has chute's hooks in this project", SETUP);
  const dated = wired.find(({ host, path }) => planInstallHooks(host, path).length > 0);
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
  const words = isOwnHook(line) ? [...line.matchAll(GUARDED_PATH)].map(([, word = ""]) => word) : [];
  return words.map((word) => word.replace(/'([^']*)'|\\(')/g, "$1$2")).find((path) => !existsSync(path));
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

function checkCodexSandbox(pool: Pool, project: string, files: HookFile[], env: NodeJS.ProcessEnv): Finding {
  const hasCodex = files.some(({ host, lines }) => host === "codex" && lines.some(isOwnHook));
  if (!hasCodex && !readPoolState(pool.loopDir)?.wrappers?.includes("codex")) return skip("Codex is not set up here");
  if (isWritableRoot(pool.loopDir, env)) return ok("the pool is among Codex's writable roots");
  const fix = 'run "chute setup --writable-root"';
  if (!isWithin(pool.loopDir, project)) return blocker("from this folder, Codex's sandbox cannot write the pool", fix);
  return hasLinkedWorktrees(pool.controlRepo)
    ? warning("from a linked worktree, Codex's sandbox cannot write the pool", fix)
    : ok("the pool is inside the project");
}

function checkShims(pool: Pool, env: NodeJS.ProcessEnv): Finding {
  const mode = readWakeMode(pool);
  const chosen = readPoolState(pool.loopDir)?.wrappers ?? [];
  const programs = WRAPPER_IDS.filter((id) => mode && chosen.includes(id) && needsShim(mode, id)).map(
    (id) => WRAPPER_HOSTS[id],
  );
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
  const places = HOST_NAMES.flatMap((host) =>
    [project, undefined].map((root) => ({ host, path: hooksPath(host, root, env) })),
  );
  const read = (place: Omit<HookFile, "lines">) => ({ ...place, lines: hookLines(place.path, readText(place.path)) });
  const files = eachReporting(places, read, (problem) => unreadable.push(problem));
  const absent = (["agents", "inbox"] as const).map((name) => poolFolder(pool, name)).find((path) => !existsSync(path));
  return {
    first: {
      loop_dir_scaffold: () => (absent ? blocker(`${absent} is missing`, 'run "chute init"') : ok(pool.loopDir)),
      binary_on_path: () => checkBinary(env),
      hook_file_presence: () => checkPresence(files, id),
      hook_content_sanity: () => checkContent(files, unreadable, env),
    },
    last: {
      codex_sandbox: () => checkCodexSandbox(pool, project, files, env),
      shims_on_path: () => checkShims(pool, env),
      pool_files: () => checkPoolFiles(pool),
    },
  };
}
