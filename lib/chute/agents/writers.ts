/** The locks that give an agent's terminal one writer: its runner, or the typist of its tmux pane. */
import { join } from "node:path";
import { makeDirectory } from "../../base/files.ts";
import { selfCommand, startDetached } from "../../base/launch.ts";
import { type Lock, lockHolder, tryLock } from "../../base/lock.ts";
import { type Pool, stateDir } from "../pool/pool.ts";
import { actorFlags } from "./routes.ts";

type Writer = "runner" | "typist";

const lockPath = (pool: Pool, id: string, writer: Writer) => join(stateDir(pool, id), `${writer}.lock`);

/** Makes this process the `writer` of `id`, unless it has one. */
export function lockWriter(pool: Pool, id: string, writer: Writer): Lock | undefined {
  makeDirectory(stateDir(pool, id));
  return tryLock(lockPath(pool, id, writer));
}

/** Whether a runner of ours serves `id`. It goes by pid and start time, so a killed one does not count. */
export function hasLiveRunner(pool: Pool, id: string): boolean {
  return lockHolder(lockPath(pool, id, "runner")) !== undefined;
}

export function hasPaneTypist(pool: Pool, id: string): boolean {
  return lockHolder(lockPath(pool, id, "typist")) !== undefined;
}

/** Starts the pane's typist in the background unless it runs. Says whether there is one. */
export async function ensurePaneTypist(pool: Pool, id: string, env: NodeJS.ProcessEnv): Promise<boolean> {
  return hasPaneTypist(pool, id) || startDetached([...selfCommand(), "cue-pane", ...actorFlags(pool, id)], env);
}
