/** The commands that wire a project to its agents' clients, and diagnose that wiring. */
import { delimiter, resolve } from "node:path";
import { shimCommand } from "../../agents/shim-command.ts";
import { command, DRY_RUN_FLAG, JSON_FLAG, PLAN_FLAGS, QUIET_FLAG } from "../../base/command.ts";
import { Failure } from "../../base/errors.ts";
import { replaceFile } from "../../base/files.ts";
import { writeAll } from "../../base/output.ts";
import { SECOND } from "../../base/time.ts";
import type { HookPlace } from "../../install/hooks.ts";
import { LAUNCH_FLAGS, launchFolder, POLLING_COMMANDS } from "../polling/commands.ts";
import { SERVICE_KINDS, WAKE_MODES, wrappersNamed } from "../pool/choices.ts";
import { CONTROL_REPO_FLAG, findPool, POOL_FLAGS, type PoolChoice, requirePool } from "../pool/discovery.ts";
import { checkedId } from "../pool/pool.ts";
import { applyPlan } from "./enrol-commands.ts";

const WRAPPER_FLAG = {
  type: "string",
  value: "LIST",
  default: "all",
  help: "claude-code, codex, gemini-cli, or a comma list",
} as const;
const SHIM_DIR_FLAG = { type: "string", value: "DIR", help: "Where shims go; default: ~/.agentchute/bin" } as const;
const HOOK_FLAGS = {
  wrapper: WRAPPER_FLAG,
  scope: { type: "string", choices: ["repo", "user"], default: "repo", help: "The control repo's settings, or yours" },
  "dry-run": DRY_RUN_FLAG,
  ...POOL_FLAGS,
} as const;

function hookPlaces(flags: PoolChoice & { wrapper: string; scope: string }): HookPlace[] {
  const project = flags.scope === "repo" ? requirePool(flags).controlRepo : undefined;
  return wrappersNamed(flags.wrapper).map((host) => ({ host, project }));
}

const setup = command({
  name: "setup",
  summary: "Create the pool, and hook this project's agent clients into it",
  flags: {
    wake: { type: "string", choices: WAKE_MODES, help: "How idle agents are woken; default: as before, or hooks" },
    wrappers: {
      type: "string",
      value: "LIST",
      help: "claude-code, codex, gemini-cli, all or none; default: those found",
    },
    uninstall: { type: "boolean", help: "Take back what setup did; mail stays" },
    "writable-root": { type: "boolean", help: "Let Codex's sandbox write the pool from a worktree, without asking" },
    "shim-dir": SHIM_DIR_FLAG,
    profile: {
      type: "string",
      value: "PATH",
      env: "AGENTCHUTE_PROFILE",
      help: "The shell profile that puts shims on PATH",
    },
    "no-profile": { type: "boolean", help: "Leave the shell profile alone" },
    init: { type: "boolean", help: "Go on in a folder that does not look like a project" },
    "control-repo": { ...CONTROL_REPO_FLAG, help: "Where to set up; default: the top of this repository" },
    ...PLAN_FLAGS,
  },
  example: "setup --yes",
  async run({ flags, env }) {
    const { setUp, uninstall } = await import("./setup.ts");
    await (flags.uninstall ? uninstall : setUp)(flags, env);
  },
});

const doctor = command({
  name: "doctor",
  summary: "Check the pool, the hooks and an agent, and name the fix for each fault",
  flags: {
    as: { type: "string", value: "ID", env: "AGENTCHUTE_AGENT_ID", help: "The agent to check as well" },
    json: JSON_FLAG,
    "generate-service": {
      type: "string",
      value: "KIND",
      choices: SERVICE_KINDS,
      help: "Print a scheduler's file instead",
    },
    out: { type: "string", value: "PATH", help: "Write the scheduler's file here" },
    vendor: { type: "string", value: "NAME", help: "Whose client the scheduler starts" },
    ...LAUNCH_FLAGS,
    ...POOL_FLAGS,
  },
  exits: { 0: "No blocker, though there may be warnings", 1: "Failed", 2: "There is a blocker" },
  example: "doctor --as reviewer",
  async run({ flags, env }) {
    const id = flags.as ? checkedId(flags.as) : undefined;
    const kind = flags["generate-service"];
    if (!kind) {
      const { diagnose } = await import("./doctor.ts");
      return diagnose(flags, id, env);
    }
    if (!id) throw new Failure("Missing --as: a service polls for one agent");
    const { launchCommand } = await import("../polling/launch-command.ts");
    const { pathFolders } = await import("../../base/executables.ts");
    const { serviceText } = await import("./service.ts");
    const repo = launchFolder(flags.repo);
    const pool = findPool(flags) ?? findPool({}, repo);
    const [seconds, searchPath] = [Math.ceil(flags.interval / SECOND), pathFolders(env).join(delimiter)];
    const text = serviceText(kind, { id, pool, repo, command: launchCommand(pool, id, flags), seconds, searchPath });
    if (flags.out) replaceFile(resolve(flags.out), text, { mode: kind === "script" ? 0o700 : 0o600 });
    else writeAll(1, text);
    return 0;
  },
});

const hooksInstall = command({
  name: "hooks install",
  summary: "Merge chute's hooks into the clients' settings",
  flags: { ...HOOK_FLAGS, force: { type: "boolean", help: "Back up and replace a settings file that does not parse" } },
  example: "hooks install --wrapper codex --scope user",
  async run({ flags, env }) {
    const { planForceHooks, planInstallHooks } = await import("./hook-files.ts");
    const { planApart } = await import("../../install/plan.ts");
    const install = flags.force ? planForceHooks : planInstallHooks;
    await applyPlan({ ...flags, yes: true }, (plan) => {
      for (const place of hookPlaces(flags)) planApart(plan, () => install(plan, place, env));
    });
  },
});

const hooksUninstall = command({
  name: "hooks uninstall",
  summary: "Take chute's hooks out of the clients' settings",
  flags: HOOK_FLAGS,
  example: "hooks uninstall --scope user",
  async run({ flags, env }) {
    const { planAppHooksRemoval } = await import("../../install/hooks.ts");
    const { planApart } = await import("../../install/plan.ts");
    await applyPlan({ ...flags, yes: true }, (plan) => {
      for (const place of hookPlaces(flags)) planApart(plan, () => planAppHooksRemoval(plan, "chute", place, env));
    });
  },
});

async function changeShims(
  flags: { dir?: string; wrapper: string; quiet: boolean; force?: boolean },
  isInstalling: boolean,
) {
  const { planChuteShim, shimDir, shimPaths } = await import("./shims.ts");
  const { planRemoveShim } = await import("../../install/shims.ts");
  const folder = shimDir(flags.dir);
  await applyPlan({ ...flags, yes: true }, (plan) => {
    for (const path of shimPaths(folder, wrappersNamed(flags.wrapper))) {
      if (isInstalling) planChuteShim(plan, path, flags.force ?? false);
      else planRemoveShim(plan, path);
    }
    if (isInstalling) plan.advice.push(`The shims work once ${folder} is first on PATH.`);
  });
}

const shimsInstall = command({
  name: "shims install",
  summary: "Write scripts that start each client under the runner when inside a pool",
  flags: {
    dir: SHIM_DIR_FLAG,
    wrapper: WRAPPER_FLAG,
    force: { type: "boolean", help: "Overwrite a script that is not a shim" },
    quiet: QUIET_FLAG,
  },
  example: "shims install --wrapper gemini",
  run: ({ flags }) => changeShims(flags, true),
});

const shimsUninstall = command({
  name: "shims uninstall",
  summary: "Remove the shims, agentchute's included",
  flags: { dir: SHIM_DIR_FLAG, wrapper: WRAPPER_FLAG, quiet: QUIET_FLAG },
  example: "shims uninstall",
  run: ({ flags }) => changeShims(flags, false),
});

const shimsExec = shimCommand(async () => (await import("./shim-exec.ts")).execShim);

export const SETUP_COMMANDS = [
  setup,
  doctor,
  hooksInstall,
  hooksUninstall,
  shimsInstall,
  shimsUninstall,
  shimsExec,
  ...POLLING_COMMANDS,
];
