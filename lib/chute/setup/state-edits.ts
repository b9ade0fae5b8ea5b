/** Plans the files in which `setup` records what it did. */

import { checkJson, schema } from "../../base/schema.ts";
import { timestamp } from "../../base/time.ts";
import { type Plan, planEdit } from "../../install/plan.ts";
import { type PoolState, poolStatePath, type UserState, userStatePath } from "../pool/setup-state.ts";

const anyObject = schema((z) => z.looseObject({}));

function planState(plan: Plan, path: string, fields: object | undefined): void {
  const edit = (text: string | undefined) => {
    if (!fields) return undefined;
    const current = checkJson(text ?? "", anyObject).value ?? {};
    const next: Record<string, unknown> = { version: 1, ...current, ...fields };
    const isSame = Object.keys(next).every((key) => JSON.stringify(next[key]) === JSON.stringify(current[key]));
    return isSame ? text : `${JSON.stringify({ ...next, updated_at: timestamp() }, null, 2)}\n`;
  };
  planEdit(plan, path, edit, { mode: 0o600 });
}

/** Stores `state` beside any unknown fields; `undefined` removes the file. */
export function planPoolState(plan: Plan, loopDir: string, state: PoolState | undefined): void {
  planState(plan, poolStatePath(loopDir), state);
}

/** As `planPoolState`, for the user's file. */
export function planUserState(plan: Plan, env: NodeJS.ProcessEnv, state: UserState | undefined): void {
  planState(plan, userStatePath(env), state);
}
