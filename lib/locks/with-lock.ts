/** Holds a lock for the life of a command. */

import type { Caller } from "../agents/client.ts";
import { heldAround, holding } from "../agents/waits.ts";
import { runAttached } from "../base/children.ts";
import { attempt } from "../base/errors.ts";
import { changes } from "../base/follow.ts";
import { warn } from "../base/output.ts";
import { processTag } from "../base/processes.ts";
import { openLifeline } from "./lifeline.ts";
import { changeQueue, giveUp, type QueueDraft, viewQueue } from "./queue.ts";
import { awaitLock, enterQueue, type LockRequest, lockNamed } from "./taking.ts";
import { newId, queueFolder, readQueue, type Ticket, ticketsFor, titleOfLock } from "./tickets.ts";

async function warnIfBroken(ticket: Ticket, stop: AbortSignal): Promise<void> {
  for await (const _ of changes([queueFolder()], { stop })) {
    if (readQueue().tickets.some(({ id }) => id === ticket.id)) continue;
    return warn(`${titleOfLock(ticket)} was broken, and the command runs on without it`);
  }
}

/** A lock in this process's hands. */
export interface Hold {
  /** The environment for what runs under it. */
  env: NodeJS.ProcessEnv;
  /** Open files. If this process is killed, the lock lasts as long as a child that was given them. */
  inherited: number[];
  /** Makes it last as long as the child `pid` instead, whatever that leaves running. */
  onStart?(pid: number): void;
}

/** Waits for the lock, and holds it during `work`. */
export async function whileHolding<T>(caller: Caller, request: LockRequest, work: (hold: Hold) => Promise<T>) {
  const { env } = process;
  const around = heldAround(env);
  const lock = lockNamed(caller, request.name, request.isGlobal);
  // A script that takes the lock for itself may be run under it.
  const isHeld = around.length > 0 && ticketsFor(viewQueue().tickets, lock).some(({ id }) => around.includes(id));
  if (isHeld) return work({ env, inherited: [] });

  const id = newId();
  using lifeline = await openLifeline(id);
  const entered = enterQueue(caller, request, { id, processes: [processTag()] });
  await awaitLock(entered, request.timeoutMs);

  // Once the command runs, its exit status is ours, and no trouble with the store may change that.
  const withOwn = (edit: (draft: QueueDraft, mine: Ticket) => void) =>
    attempt(warn, () =>
      changeQueue((draft) => {
        for (const mine of draft.tickets.filter((ticket) => ticket.id === id)) edit(draft, mine);
      }),
    );
  const ended = new AbortController();
  try {
    void attempt(warn, () => warnIfBroken(entered.ticket, ended.signal));
    const onStart = (pid: number) => withOwn((_, mine) => mine.processes?.push(processTag(pid)));
    return await work({ env: holding(id, env), inherited: [lifeline.fd], onStart });
  } finally {
    ended.abort();
    withOwn(giveUp);
  }
}

/** Waits for the lock, runs `words`, and gives their exit status. */
export function withLockHeld(caller: Caller, request: LockRequest, words: string[]): Promise<number> {
  return whileHolding(caller, request, (hold) => runAttached(words, hold.env, hold));
}
