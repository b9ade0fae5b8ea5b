/** `state.json`: a relay's id and its place in the stream. If it is lost, the relay starts over and drops the repeats. */

import { join } from "node:path";
import { oneLine } from "../base/display.ts";
import { readDisposableJson } from "../base/files.ts";
import { lockHolder } from "../base/lock.ts";
import { thisMachine } from "../base/platform.ts";
import { check, type Parsed, schema } from "../base/schema.ts";
import type { Arrival, Link } from "./link.ts";

export const STREAM_START = { cursor: "0", position: 0 };

const stateSchema = schema((z) =>
  z.object({
    machine: z.string(),
    /** Where the store was when `machine` was chosen. */
    home: z.string(),
    scope: z.string(),
    epoch: z.string(),
    /** The id of the last entry that was taken, and how many the stream had had by then. */
    cursor: z.string(),
    position: z.number(),
    missed: z.optional(z.object({ text: z.string(), at: z.number() })),
    /** Entries that were taken but could not be written yet. */
    parked: z.array(z.object({ origin: z.string(), entry: z.unknown() })),
    memory: z.unknown(),
  }),
);

export function loadState<Entry, Memory>(link: Link<Entry, Memory>) {
  const [home, scope] = [`${thisMachine().name}:${link.directory}`, `${link.key} ${link.scope}`];
  const stored = readDisposableJson(join(link.directory, "state.json"), stateSchema);
  const parked: Arrival<Entry>[] = (stored?.parked ?? []).flatMap(({ origin, entry: data }) => {
    const entry = check(data, link.entry).value;
    return entry ? [{ origin, entry }] : [];
  });
  return {
    epoch: "",
    ...stored,
    ...(stored?.scope === scope ? stored : STREAM_START),
    // A store that was copied must not go on under the id of the machine that it came from.
    machine: stored?.home === home ? stored.machine : crypto.randomUUID(),
    home,
    scope,
    parked,
    memory: check(stored?.memory, link.memory).value ?? link.memory().parse({}),
  };
}

// The status that a relay leaves in its folder, which is all that other commands know of it.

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

export const relayLockPath = (directory: string) => join(directory, "relay.lock");
export const relayStatusPath = (directory: string) => join(directory, "status.json");

/** The status of the relay that keeps its files in `directory`, or `undefined` if none has run there. */
export function readRelayStatus(directory: string): RelayStatus | undefined {
  const status = readDisposableJson(relayStatusPath(directory), statusSchema);
  return status && !lockHolder(relayLockPath(directory)) ? { ...status, state: "stopped" } : status;
}

export function describeRelay({ state, server, backlog, warnings }: RelayStatus): string {
  const summary = `relay: ${state} (${server}), backlog ${backlog}${state === "stopped" ? " when it stopped" : ""}`;
  return [summary, ...warnings.map((warning) => `relay warning: ${warning}`)]
    .map((line) => oneLine(line, 400))
    .join("\n");
}
