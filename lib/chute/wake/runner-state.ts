/** `state/<id>/runner.json`: what an agent's runner says of itself. */
import { join } from "node:path";
import { readDisposableJson, replaceJson } from "../../base/files.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { type Pool, stateDir } from "../pool/pool.ts";

export const NEVER = "0001-01-01T00:00:00Z";

const stateSchema = schema((z) =>
  z.looseObject({
    agent_id: z.string(),
    runner_pid: z.number(),
    child_pid: z.number(),
    socket_path: z.string(),
    started_at: z.string(),
    last_poll: z.string(),
    last_injection: z.string(),
    pending_wake: z.boolean(),
    status: z.enum(["active", "offline"]),
  }),
);
export type RunnerState = Parsed<typeof stateSchema>;

const statePath = (pool: Pool, id: string) => join(stateDir(pool, id), "runner.json");

export function readRunnerState(pool: Pool, id: string): RunnerState | undefined {
  return readDisposableJson(statePath(pool, id), stateSchema);
}

export function writeRunnerState(pool: Pool, state: RunnerState): void {
  replaceJson(statePath(pool, state.agent_id), state);
}
