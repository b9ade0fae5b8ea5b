/** `state.json`: a relay's id and its place in the stream. If it is lost, the relay starts over and drops the repeats. */
import { hostname } from "node:os";
import { join } from "node:path";
import { readDisposableJson, replaceFile } from "../base/files.ts";
import type { Lock } from "../base/lock.ts";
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

export type State<Entry, Memory> = Omit<Parsed<typeof stateSchema>, "parked" | "memory"> & {
  parked: Arrival<Entry>[];
  memory: Memory;
};

export function loadState<Entry, Memory>(link: Link<Entry, Memory>): State<Entry, Memory> {
  const [home, scope] = [`${hostname()}:${link.directory}`, `${link.key} ${link.scope}`];
  const stored = readDisposableJson(join(link.directory, "state.json"), stateSchema);
  const parked = (stored?.parked ?? []).flatMap(({ origin, entry: data }) => {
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

export function saveState(directory: string, state: State<unknown, unknown>, lock: Lock): void {
  replaceFile(join(directory, "state.json"), JSON.stringify(state), { lock });
}
