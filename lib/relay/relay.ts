/**
 * Keeps a local store and one stream in step. Both directions are at least once: news is marked as sent only when the
 * server has it, and our place in the stream moves only after the local write. Each program's mapping drops repeats.
 */
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod/mini";
import { describeError, Failure, hasCode } from "../errors.ts";
import { makeDirectory, readDisposableJson, replaceFile, replaceJson } from "../files.ts";
import { changes, stopSignal } from "../follow.ts";
import { type Lock, lockHolder, tryLock } from "../lock.ts";
import { printDiagnostic } from "../output.ts";
import { pidOf } from "../processes.ts";
import { checkJson, type Schema } from "../schema.ts";
import { SECOND, timestamp } from "../time.ts";
import type { RelayOptions } from "./flags.ts";
import { type RelayStatus, relayLockPath, writeRelayStatus } from "./status.ts";
import { type Server, type Stream, type StreamEntry, serverAt } from "./stream.ts";

const SURVEY_EVERY_MS = 4 * SECOND;
const LONGEST_BACK_OFF_MS = 10 * SECOND;

/** What one program adds: how its files become entries, and entries become files. */
export interface Mapping<Entry> {
  /** The folders in which local news appears. */
  paths(): string[];
  /** The next batch of local news. */
  outgoing(): { entries: Entry[]; markSent(): void };
  /** How many messages the server does not have yet. */
  backlog(): number;
  /** Writes entries of other relays. If it throws, they are offered again later. */
  store(entries: (Entry & { origin: string })[]): void | Promise<void>;
  /** Puts this machine's agents among the news again and, `withMessages`, all that it has sent. */
  repeat(withMessages: boolean): void;
  /** What a person should know. */
  warnings(): string[];
}

export interface Link<Entry, Memory> {
  key: string;
  /** Where the relay keeps its own files. */
  directory: string;
  /** Names the part of the stream that is kept. When it changes, the stream is read again from its start. */
  scope: string;
  entry: Schema<Entry>;
  /** What the mapping remembers between runs. It must accept `{}`. */
  memory: Schema<Memory>;
  /** The mapping changes `memory` in place, and it is saved along with our place in the stream. */
  open(memory: Memory): Mapping<Entry>;
}

const START = { cursor: "0", position: 0 };

function loadState<Entry, Memory>(link: Link<Entry, Memory>) {
  const shape = z.object({
    machine: z.string(),
    home: z.string(),
    scope: z.string(),
    epoch: z.string(),
    /** The id of the last entry that was stored, and how many the stream had had by then. */
    cursor: z.string(),
    position: z.number(),
    repeatedAt: z.number(),
    missed: z.optional(z.object({ text: z.string(), at: z.number() })),
    memory: link.memory(),
  });
  const [home, scope] = [`${hostname()}:${link.directory}`, `${link.key} ${link.scope}`];
  const stored = readDisposableJson(join(link.directory, "state.json"), () => shape) as z.infer<typeof shape> & {
    memory: Memory;
  };
  const fresh = { machine: crypto.randomUUID(), home, scope, epoch: "", ...START, repeatedAt: 0 };
  // A store that was copied must not go on under the id of the machine that it came from.
  const machine = stored?.home === home ? stored.machine : fresh.machine;
  const state = { ...fresh, ...stored, machine, home, memory: stored?.memory ?? link.memory().parse({}) };
  return state.scope === scope ? state : { ...state, ...START, scope };
}

function report(text: string): void {
  printDiagnostic(`${timestamp()} ${text}`);
}

/** The steps of a relay that holds `lock`. */
function openRelay<Entry, Memory>(link: Link<Entry, Memory>, server: Server, retentionMs: number, lock: Lock) {
  const state = loadState(link);
  const mapping = link.open(state.memory);
  const save = () => replaceFile(join(link.directory, "state.json"), JSON.stringify(state), { lock });
  let shown: RelayStatus | undefined;
  let surveyedAt = 0;

  function accept({ id, origin, data }: StreamEntry): (Entry & { origin: string })[] {
    if (origin === state.machine) return [];
    const { value, problem = "it names no relay" } = checkJson(data, link.entry);
    if (value && /^[\w-]{1,64}$/.test(origin)) return [{ ...value, origin }];
    const path = join(link.directory, "rejected", `${id.replace(/\D/g, "-")}.json`);
    makeDirectory(join(path, ".."));
    replaceJson(path, { problem, origin, data });
    report(`set an entry aside as ${path}: ${problem}`);
    return [];
  }

  async function survey(stream: Stream): Promise<void> {
    const { epoch, added, trimmed, firstId } = await stream.survey(retentionMs);
    const before = JSON.stringify(state);
    const isNewStream = epoch !== state.epoch || added < state.position;
    if (isNewStream && state.epoch)
      report("the server has lost entries, or is another server: sending everything again");
    if (isNewStream) Object.assign(state, START, { epoch });
    // Agents are announced again before their last entries are trimmed, for machines that join later.
    if (isNewStream || Date.now() - state.repeatedAt > retentionMs / 2) {
      mapping.repeat(isNewStream);
      state.repeatedAt = Date.now();
    }
    if (trimmed > state.position) {
      const [from, to] = [state.cursor, firstId].map((id) => timestamp(Number.parseInt(id, 10)));
      const period = state.cursor === "0" ? `before ${to}` : `between ${from} and ${to}`;
      state.missed = {
        text: `missed ${trimmed - state.position} entries ${period}: the server had trimmed them`,
        at: Date.now(),
      };
      state.position = trimmed;
    }
    if (JSON.stringify(state) !== before) save();
    surveyedAt = Date.now();
  }

  return {
    paths: mapping.paths,
    survey,

    /** Stores the next entries of the stream, and says whether there were any. */
    async pull(stream: Stream, shouldWait: boolean): Promise<boolean> {
      if (Date.now() - surveyedAt > SURVEY_EVERY_MS) await survey(stream);
      const entries = await stream.readAfter(state.cursor, shouldWait);
      const last = entries.at(-1);
      if (!last) return false;
      await mapping.store(entries.flatMap(accept));
      Object.assign(state, { cursor: last.id, position: state.position + entries.length });
      save();
      return true;
    },

    /** Sends all local news. */
    async push(stream: Stream): Promise<void> {
      for (;;) {
        const { epoch } = state;
        const { entries, markSent } = mapping.outgoing();
        if (entries.length > 0) await stream.append(state.machine, entries);
        if (epoch === state.epoch) markSent();
        if (entries.length === 0) return;
        save();
      }
    },

    /** Leaves the status for `status` to show, and reports what is new in it. */
    show(connection: RelayStatus["state"], problem?: string): void {
      const missed =
        state.missed && Date.now() - state.missed.at < Math.max(retentionMs, 3600 * SECOND) ? [state.missed.text] : [];
      const warnings = [...(problem ? [problem] : []), ...missed, ...mapping.warnings()];
      const status = { state: connection, server: server.label, backlog: mapping.backlog(), warnings };
      if (connection !== shown?.state) report(`${connection}: ${server.label}`);
      for (const warning of warnings) if (!shown?.warnings.includes(warning)) report(warning);
      if (JSON.stringify(status) !== JSON.stringify(shown)) writeRelayStatus(link.directory, status);
      shown = status;
    },
  };
}

type Relay = ReturnType<typeof openRelay>;

/** Moves news in both directions until `stop` aborts or either direction fails. */
async function exchange(relay: Relay, stream: Stream, stop: AbortSignal): Promise<void> {
  const failed = new AbortController();
  const over = AbortSignal.any([stop, failed.signal]);
  over.addEventListener("abort", () => stream.close());
  const pullAll = async () => {
    while (!over.aborted) await relay.pull(stream, true);
  };
  const pushAll = async () => {
    while (!over.aborted) {
      const paths = relay.paths();
      for await (const _ of changes(paths, { stop: over })) {
        await relay.push(stream);
        relay.show("connected");
        if (relay.paths().join() !== paths.join()) break;
      }
    }
  };
  // Both must have ended before either runs again on a new connection.
  await Promise.all([pullAll, pushAll].map((direction) => direction().catch((error) => failed.abort(error))));
  if (!stop.aborted) throw failed.signal.reason;
}

/**
 * Runs the relay until a signal, reconnecting as needed, or with `once` until it has caught up.
 *
 * @throws {Failure} If the store has a relay already, the server refuses the password, or `once` meets any failure.
 */
export async function runRelay<Entry, Memory>(link: Link<Entry, Memory>, options: RelayOptions): Promise<void> {
  const server = serverAt(options.url, options.ca);
  makeDirectory(link.directory);
  const lock = tryLock(relayLockPath(link.directory));
  if (!lock) {
    const holder = lockHolder(relayLockPath(link.directory));
    throw new Failure(`Cannot start a second relay on this store${holder ? `: process ${pidOf(holder)} is one` : ""}`);
  }
  const lost = new AbortController();
  const stop = AbortSignal.any([lost.signal, ...(options.once ? [] : [stopSignal()])]);
  const renewal = setInterval(
    () =>
      Promise.resolve()
        .then(lock.confirm)
        .catch((error) => lost.abort(error)),
    2 * SECOND,
  );

  try {
    const relay = openRelay(link, server, options.retention, lock);
    for (let backOffMs = 100; !stop.aborted; backOffMs = Math.min(2 * backOffMs, LONGEST_BACK_OFF_MS)) {
      let stream: Stream | undefined;
      try {
        stream = await server.connect(link.key);
        await relay.survey(stream);
        // Reading comes first, so that nothing stale is announced over what others have since said.
        while (!stop.aborted && (await relay.pull(stream, false)));
        await relay.push(stream);
        relay.show("connected");
        if (options.once) return;
        backOffMs = 100;
        await exchange(relay, stream, stop);
      } catch (error) {
        const problem = describeError(error);
        if (options.once || hasCode(error, "ERR_REDIS_AUTHENTICATION_FAILED")) {
          throw new Failure(`Cannot relay through ${server.label}: ${problem}`);
        }
        relay.show("disconnected", problem);
        await sleep(backOffMs * (0.5 + Math.random() / 2), undefined, { signal: stop }).catch(() => {});
      } finally {
        stream?.close();
      }
    }
    lost.signal.throwIfAborted();
  } finally {
    clearInterval(renewal);
    lock.release();
  }
}
