/**
 * The life of a relay: one for each store, connecting and reconnecting until it is stopped.
 *
 * A message for another machine is found by the store's `Link`, and `transfer.ts` adds it to the server's stream. The relay there
 * reads it from the stream, and its own link stores it.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { describeError, Failure, hasCode } from "../base/errors.ts";
import { makeDirectory } from "../base/files.ts";
import { changes, stopSignal } from "../base/follow.ts";
import { type Lock, lockHolder, tryLock } from "../base/lock.ts";
import { pidOf } from "../base/processes.ts";
import { SECOND } from "../base/time.ts";
import type { Link, RelayOptions } from "./link.ts";
import { relayLockPath } from "./state.ts";
import { type Stream, serverAt } from "./stream.ts";
import { openTransfer, type Transfer } from "./transfer.ts";

const BACK_OFF_MS = { first: 100, longest: 10 * SECOND };

function lockStore(directory: string): Lock {
  makeDirectory(directory);
  const lock = tryLock(relayLockPath(directory));
  if (lock) return lock;
  const holder = lockHolder(relayLockPath(directory));
  throw new Failure(`Cannot start a second relay on this store${holder ? `: process ${pidOf(holder)} is one` : ""}`);
}

/** Says whether all local news went out. */
async function catchUp(transfer: Transfer, stream: Stream, stop: AbortSignal): Promise<boolean> {
  const drain = async () => {
    while (!stop.aborted && (await transfer.pull(stream, false)));
  };
  await transfer.survey(stream);
  // Reading comes first, so that nothing stale is announced over what others have since said.
  await drain();
  const isSent = await transfer.push(stream);
  // Our own entries are passed too, or they would count as missed once they are trimmed.
  await drain();
  transfer.show("connected");
  return isSent;
}

/** Moves news in both directions until `stop` aborts or either direction fails. */
async function exchange(transfer: Transfer, stream: Stream, stop: AbortSignal): Promise<void> {
  const failed = new AbortController();
  const over = AbortSignal.any([stop, failed.signal]);
  over.addEventListener("abort", () => stream.close());
  const pullAll = async () => {
    while (!over.aborted) await transfer.pull(stream, true);
  };
  const pushAll = async () => {
    while (!over.aborted) {
      const paths = transfer.paths();
      for await (const _ of changes(paths, { stop: over })) {
        await transfer.push(stream);
        transfer.show("connected");
        if (transfer.paths().join() !== paths.join()) break;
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
  const lock = lockStore(link.directory);
  const lost = new AbortController();
  const stop = AbortSignal.any([lost.signal, ...(options.once ? [] : [stopSignal()])]);
  const renewal = setInterval(() => {
    try {
      lock.confirm();
    } catch (error) {
      lost.abort(error);
    }
  }, 2 * SECOND);

  try {
    const transfer = openTransfer(link, server.label, options.retention, lock);
    for (let backOffMs = BACK_OFF_MS.first; !stop.aborted; backOffMs = Math.min(2 * backOffMs, BACK_OFF_MS.longest)) {
      let stream: Stream | undefined;
      try {
        stream = await server.connect(link.key);
        const isSent = await catchUp(transfer, stream, stop);
        if (options.once && !isSent) throw new Failure("it is over its maxmemory");
        if (options.once) return;
        backOffMs = BACK_OFF_MS.first;
        await exchange(transfer, stream, stop);
      } catch (error) {
        const problem = describeError(error);
        if (options.once || hasCode(error, "ERR_REDIS_AUTHENTICATION_FAILED")) {
          throw new Failure(`Cannot relay through ${server.label}: ${problem}`);
        }
        transfer.show("disconnected", problem);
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
