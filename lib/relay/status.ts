/** The status that a relay leaves in its folder, which is all that other commands know of it. */
import { join } from "node:path";
import { oneLine } from "../base/display.ts";
import { readDisposableJson, replaceJson } from "../base/files.ts";
import { lockHolder } from "../base/lock.ts";
import { type Parsed, schema } from "../base/schema.ts";

const statusSchema = schema((z) =>
  z.object({
    state: z.enum(["connected", "disconnected", "stopped"]),
    /** Without its credentials. */
    server: z.string(),
    /** Messages that the server does not have yet, when the relay last looked. */
    backlog: z.number(),
    warnings: z.array(z.string()),
  }),
);
export type RelayStatus = Parsed<typeof statusSchema>;

export function relayLockPath(directory: string): string {
  return join(directory, "relay.lock");
}

export function writeRelayStatus(directory: string, status: RelayStatus): void {
  replaceJson(join(directory, "status.json"), status);
}

/** The status of the relay that keeps its files in `directory`, or `undefined` if none has run there. */
export function readRelayStatus(directory: string): RelayStatus | undefined {
  const status = readDisposableJson(join(directory, "status.json"), statusSchema);
  return status && !lockHolder(relayLockPath(directory)) ? { ...status, state: "stopped" } : status;
}

export function describeRelay({ state, server, backlog, warnings }: RelayStatus): string {
  const summary = `relay: ${state} (${server}), backlog ${backlog}${state === "stopped" ? " when it stopped" : ""}`;
  return [summary, ...warnings.map((warning) => `relay warning: ${warning}`)]
    .map((line) => oneLine(line, 400))
    .join("\n");
}
