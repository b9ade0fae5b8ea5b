/** What a shim does when it is run. */
import { spawn } from "node:child_process";
import { constants } from "node:os";
import { isatty } from "node:tty";
import { Failure } from "../../errors.ts";
import { selfCommand } from "../../launch.ts";
import { warn } from "../../output.ts";
import { needsShim, WRAPPER_IDS } from "../pool/choices.ts";
import { choiceFromEnv, findPool } from "../pool/discovery.ts";
import type { Pool } from "../pool/pool.ts";
import { readWakeMode } from "../pool/setup-state.ts";
import { wrapperNamed } from "../pool/vendors.ts";
import { findRealProgram } from "./shims.ts";

/** Becomes `words`, or where the runtime cannot, runs them and gives their exit status. */
function become([file = "", ...args]: string[], env: NodeJS.ProcessEnv): Promise<number> {
  process.execve?.(file, [file, ...args], env);
  const child = spawn(file, args, { env, stdio: "inherit" });
  // The terminal sends Ctrl-C to the child itself.
  process.on("SIGINT", () => {});
  for (const signal of ["SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
  return new Promise((resolve, reject) => {
    child
      .on("error", reject)
      .on("exit", (code, signal) => resolve(code ?? 128 + (signal ? constants.signals[signal] : 0)));
  });
}

/** The pool whose runner should hold this session, if any. A broken pool never keeps the client from starting. */
function poolForSession(name: string, args: string[], env: NodeJS.ProcessEnv): Pool | undefined {
  const isSession = isatty(0) && isatty(1) && !/^(--version|--help|-[vVh])$/.test(args[0] ?? "");
  if (!isSession || env.AGENTCHUTE_SHIM_BYPASS === "1" || env.AGENTCHUTE_RUNNER === "1") return undefined;
  try {
    const pool = findPool(choiceFromEnv(env));
    const mode = pool && readWakeMode(pool);
    const wrapper = WRAPPER_IDS.find((id) => id === wrapperNamed(name)?.id);
    // Shims are shared, so this one may be here for another pool's sake.
    return mode && wrapper && !needsShim(mode, wrapper) ? undefined : pool;
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return void warn(`${name} is starting outside any pool. ${error.message}`);
  }
}

export function execShim(name: string, folder: string, args: string[], env: NodeJS.ProcessEnv): Promise<number> {
  const real = findRealProgram(name, folder, env);
  if (!real) throw new Failure(`Cannot start ${name}: only its shim is on PATH; install the client itself`);
  const pool = poolForSession(name, args, env);
  if (pool && !process.versions.bun) warn(`${name} will not be woken for mail: the runner needs Bun or chute's binary`);
  if (!pool || !process.versions.bun) return become([real, ...args], env);
  const place = ["--control-repo", pool.controlRepo, "--loop-dir", pool.loopDir];
  return become(
    [...selfCommand(), "run", "--vendor", wrapperNamed(name)?.vendor ?? name, ...place, "--", real, ...args],
    env,
  );
}
