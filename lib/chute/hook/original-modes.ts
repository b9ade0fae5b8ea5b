/** The hook modes of `boot`, `pending` and `gate`, which the hook files of agentchute 0.3.5 call. */

import { safeJson } from "../../base/display.ts";
import { print } from "../../base/output.ts";
import type { IdentityChoice } from "../agents/identity.ts";
import { findPool, type PoolChoice } from "../pool/discovery.ts";

export function hookFlag(client: string, event: string) {
  return { type: "string", value: event, help: `Answer as a ${client} hook, with exit 0` } as const;
}

/** Whether the flags are those of the hooks that ask for plain JSON: they name a vendor, and never an id. */
export function isJsonHook({ json, vendor, as }: IdentityChoice & { json: boolean }): boolean {
  return json && Boolean(vendor) && !as;
}

/** Hooks in a user's settings fire in every folder. Outside a pool they must do and say nothing. */
export function isStrayHook(isHook: boolean, choice: PoolChoice): boolean {
  return isHook && !findPool(choice);
}

export function printHookContext(hookEventName: string, additionalContext: string): void {
  print(safeJson({ hookSpecificOutput: { additionalContext, hookEventName } }));
}
