/**
 * The life of a relay: one for each store, connecting and reconnecting until it is stopped.
 *
 * A message for another machine is found by the store's `Link`, and added to the server's stream. The relay there
 * reads it from the stream, and its own link stores it.
 */

import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt, describeError, Failure, hasCode, quietly } from "../base/errors.ts";
import { listDirectory, removeFile, replaceFile, replaceJson } from "../base/files.ts";
import { changes, stopSignal } from "../base/follow.ts";
import { type Lock, lockHolder, tryLock } from "../base/lock.ts";
import { printDiagnostic } from "../base/output.ts";
import { pidOf } from "../base/processes.ts";
import { checkJson } from "../base/schema.ts";
import { HOUR, SECOND, timestamp } from "../base/time.ts";
import type { Arrival, Link, RelayOptions } from "./link.ts";
import { loadState, type RelayStatus, relayLockPath, relayStatusPath, STREAM_START } from "./state.ts";
import { type Stream, type StreamEntry, serverAt } from "./stream.ts";

const BACK_OFF_MS = { first: 100, longest: 10 * SECOND };

/** Moves news in both directions until `stop` aborts or either direction fails. */
async function exchange(transfer: Transfer, stream: Stream, stop: AbortSignal): Promise<void> {
  const failed = new AbortController();
  const over = AbortSignal.any([stop, failed.signal]);
  over.addEventListener("abort", () => stream.close());
  const pullAll = async () => {
    while (!over.aborted) await transfer.pull(stream, true);
  };
  const pushAll = async () => {
    for await (const _ of changes(transfer.paths, { stop: over })) {
      await transfer.push(stream);
      transfer.show("connected");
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
  const server = serverAt(options.url, options.ca, link.key);
  using lock = tryLock(relayLockPath(link.directory));
  const rival = () => pidOf(lockHolder(relayLockPath(link.directory)) ?? "0");
  if (!lock) throw new Failure(`Cannot start a second relay on this store: process ${rival()} is one`);
  const stop = options.once ? new AbortController().signal : stopSignal();
  // Others must see it held while the server is away, too. Its loss is dealt with below.
  const renewal = setInterval(() => quietly(lock.confirm), 2 * SECOND);
  try {
    const transfer = openTransfer(link, server.label, options.retention, lock);
    for (let backOffMs = BACK_OFF_MS.first; !stop.aborted; backOffMs = Math.min(2 * backOffMs, BACK_OFF_MS.longest)) {
      const stream = server.open();
      try {
        await stream.connect();
        const isSent = await transfer.catchUp(stream, stop);
        if (options.once && !isSent) throw new Failure("it is over its maxmemory");
        if (options.once) return;
        backOffMs = BACK_OFF_MS.first;
        await exchange(transfer, stream, stop);
      } catch (error) {
        lock.confirm();
        const problem = describeError(error);
        if (options.once || hasCode(error, "ERR_REDIS_AUTHENTICATION_FAILED")) {
          throw new Failure(`Cannot relay through ${server.label}: ${problem}`);
        }
        transfer.show("disconnected", problem);
        await sleep(backOffMs * (0.5 + Math.random() / 2), undefined, { signal: stop }).catch(() => {});
      } finally {
        stream.close();
      }
    }
  } finally {
    clearInterval(renewal);
  }
}

// Moves entries between a store and its stream. Both directions are at least once: news is marked as sent only when the
// server has it, and our place in the stream moves only after the local write. Each program's mapping drops repeats.

const SURVEY_EVERY_MS = 4 * SECOND;
const REJECTED_KEPT = 100;
const SERVER_FULL = "the server is over its maxmemory, so news waits here; raise that, or shorten --retention";

type Transfer = ReturnType<typeof openTransfer>;

function report(text: string): void {
  printDiagnostic(`${timestamp()} ${text}`);
}

/** What comes from the server is input. An entry that is not valid is saved for a person to look at, and left out. */
function accept<Entry>(link: Link<Entry, unknown>, { id, origin, data }: StreamEntry): Arrival<Entry>[] {
  const { value: entry, problem = "it names no relay" } = checkJson(data, link.entry);
  if (entry && /^[\w-]{1,64}$/.test(origin)) return [{ origin, entry }];
  const path = join(link.directory, "rejected", `${id.replace(/\D/g, "-")}.json`);
  for (const old of listDirectory(dirname(path)).sort().slice(0, -REJECTED_KEPT)) removeFile(join(dirname(path), old));
  replaceJson(path, { problem, origin, data });
  report(`set an entry aside as ${path}: ${problem}`);
  return [];
}

function describeGap(count: number, lastSeenId: string, firstKeptId: string): string {
  const [from, to] = [lastSeenId, firstKeptId].map((id) => timestamp(Number.parseInt(id, 10)));
  const period = lastSeenId === STREAM_START.cursor ? `before ${to}` : `between ${from} and ${to}`;
  return `missed ${count} entries ${period}: the server had trimmed them`;
}

/** `server` is its label, and `lock` the one that makes this the store's only relay. */
function openTransfer<Entry, Memory>(link: Link<Entry, Memory>, server: string, retentionMs: number, lock: Lock) {
  const state = loadState(link);
  const mapping = link.open(state.memory);
  const save = () => replaceFile(join(link.directory, "state.json"), JSON.stringify(state), { lock });
  let shown: RelayStatus | undefined;
  let isServerFull = false;
  let obstacles: string[] = [];
  let [surveyedAt, repeatedAt] = [0, 0];

  /** Finds out what became of the stream while we were not looking. */
  async function survey(stream: Stream): Promise<void> {
    const { epoch, added, trimmed, firstId } = await stream.survey(retentionMs);
    const isNewStream = epoch !== state.epoch || added < state.position;
    if (isNewStream && state.epoch)
      report("the server has lost entries, or is another server: sending everything again");
    if (isNewStream) Object.assign(state, STREAM_START, { epoch });
    const hasMissed = trimmed > state.position;
    if (hasMissed)
      state.missed = { text: describeGap(trimmed - state.position, state.cursor, firstId), at: Date.now() };
    state.position = Math.max(state.position, trimmed);
    surveyedAt = Date.now();
    // Agents are announced again before their last entries are trimmed, for machines that join later.
    if (!isNewStream && !hasMissed && Math.abs(surveyedAt - repeatedAt) < retentionMs / 2) return;
    mapping.repeat(isNewStream);
    repeatedAt = surveyedAt;
    save();
  }

  /** Stores the next entries of the stream, and says whether there were any. */
  async function pull(stream: Stream, shouldWait: boolean): Promise<boolean> {
    if (Math.abs(Date.now() - surveyedAt) > SURVEY_EVERY_MS) await survey(stream);
    const entries = await stream.readAfter(state.cursor, shouldWait);
    if (entries.length + state.parked.length === 0) return false;

    const foreign = entries.filter(({ origin }) => origin !== state.machine).flatMap((entry) => accept(link, entry));
    const bySubject = Map.groupBy([...state.parked, ...foreign], ({ entry }) => mapping.subjectOf(entry));
    obstacles = [];
    for (const [subject, arrivals] of bySubject) {
      const note = (problem: string) => obstacles.push(`entries for "${subject}" are waiting: ${problem}`);
      await attempt(note, async () => {
        await mapping.store(subject, arrivals);
        bySubject.delete(subject);
      });
    }
    state.parked = [...bySubject.values()].flat();
    state.cursor = entries.at(-1)?.id ?? state.cursor;
    state.position += entries.length;
    save();
    return entries.length > 0;
  }

  /** Sends all local news. Says whether the server had room for it. */
  async function push(stream: Stream): Promise<boolean> {
    for (;;) {
      lock.confirm();
      const { epoch } = state;
      const { entries, markSent } = mapping.outgoing();
      isServerFull = entries.length > 0 && !(await stream.append(state.machine, entries, state));
      if (isServerFull) return false;
      if (epoch === state.epoch) markSent();
      if (entries.length === 0) return true;
      save();
    }
  }

  /** Leaves the status for `status` to show, and reports what is new in it. */
  function show(connection: RelayStatus["state"], problem?: string): void {
    const isRecent = Date.now() - (state.missed?.at ?? 0) < Math.max(retentionMs, HOUR);
    const troubles = [problem, isServerFull && SERVER_FULL, isRecent && state.missed?.text, ...obstacles];
    const warnings = [...troubles.flatMap((trouble) => trouble || []), ...mapping.warnings()];
    const status = { state: connection, server, backlog: mapping.backlog(), warnings };
    if (JSON.stringify(status) !== JSON.stringify(shown)) replaceJson(relayStatusPath(link.directory), status);
    if (connection !== shown?.state) report(`${connection}: ${server}`);
    for (const warning of warnings) if (!shown?.warnings.includes(warning)) report(warning);
    shown = status;
  }

  /** Says whether all local news went out. */
  async function catchUp(stream: Stream, stop: AbortSignal): Promise<boolean> {
    await survey(stream);
    // Reading comes first, so that nothing stale is announced over what others have since said.
    while (!stop.aborted && (await pull(stream, false)));
    const isSent = await push(stream);
    // Our own entries are passed too, or they would count as missed once they are trimmed.
    while (!stop.aborted && (await pull(stream, false)));
    show("connected");
    return isSent;
  }

  return { paths: mapping.paths, catchUp, pull, push, show };
}
