/**
 * The life of a relay: one for each store, connecting and reconnecting until it is stopped.
 *
 * A message for another machine is found by the store's `Link`, and `transfer.ts` adds it to the server's stream. The relay there
 * reads it from the stream, and its own link stores it.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { attempt, describeError, Failure, hasCode } from "../base/errors.ts";
import { makeDirectory } from "../base/files.ts";
import { changes, stopSignal } from "../base/follow.ts";
import { lockHolder, tryLock } from "../base/lock.ts";
import { pidOf } from "../base/processes.ts";
import { SECOND } from "../base/time.ts";
import type { Link, RelayOptions } from "./link.ts";
import { relayLockPath } from "./state.ts";
import { type Stream, serverAt } from "./stream.ts";
import { openTransfer, type Transfer } from "./transfer.ts";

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
  makeDirectory(link.directory);
  const lock = tryLock(relayLockPath(link.directory));
  const rival = () => pidOf(lockHolder(relayLockPath(link.directory)) ?? "0");
  if (!lock) throw new Failure(`Cannot start a second relay on this store: process ${rival()} is one`);
  const stop = options.once ? new AbortController().signal : stopSignal();
  // Others must see it held while the server is away, too. Its loss is dealt with below.
  const renewal = setInterval(() => attempt(() => {}, lock.confirm), 2 * SECOND);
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
    lock.release();
  }
}
