/** Holds a lock for the life of a command. */

import { heldAround, holding } from "../agents/waits.ts";
import { runAttached } from "../base/children.ts";
import { describeError } from "../base/errors.ts";
import { changes } from "../base/follow.ts";
import { warn } from "../base/output.ts";
import { processTag } from "../base/processes.ts";
import type { Actor } from "../watch-hooks/actor.ts";
import { openLifeline } from "./lifeline.ts";
import { queueFolder } from "./paths.ts";
import { changeQueue, type Draft, giveUp, viewQueue } from "./queue.ts";
import { awaitLock, enter, lockNamed, type Request } from "./taking.ts";
import { newId, readQueue, type Ticket, ticketsFor } from "./tickets.ts";
import { titleOf } from "./wording.ts";

/** Once the command runs, its exit status is ours, and no trouble with the store may change that. */
async function warning(work: () => unknown): Promise<void> {
  try {
    await work();
  } catch (error) {
    warn(describeError(error));
  }
}

async function warnIfBroken({ settings }: Actor, ticket: Ticket, stop: AbortSignal): Promise<void> {
  for await (const _ of changes([queueFolder(settings)], { stop })) {
    if (readQueue(settings).tickets.some(({ id }) => id === ticket.id)) continue;
    return warn(`${titleOf(ticket)} was broken, and the command runs on without it`);
  }
}

/** Waits for the lock, runs `words`, and gives their exit status. */
export async function withLockHeld(actor: Actor, request: Request, words: string[]): Promise<number> {
  const { settings, env } = actor;
  const around = heldAround(env);
  const lock = lockNamed(actor, request.name, request.isGlobal);
  // A script that takes the lock for itself may be run under it.
  const isHeld =
    around.length > 0 && ticketsFor(viewQueue(settings).tickets, lock).some(({ id }) => around.includes(id));
  if (isHeld) return runAttached(words, env);

  const id = newId();
  using lifeline = await openLifeline(settings, id);
  const entered = enter(actor, request, { id, processes: [processTag()] });
  await awaitLock(actor, entered, request.timeoutMs);

  const withOwn = (edit: (draft: Draft, mine: Ticket) => void) =>
    warning(() =>
      changeQueue(settings, (draft) => {
        for (const mine of draft.tickets.filter((ticket) => ticket.id === id)) edit(draft, mine);
      }),
    );
  const ended = new AbortController();
  try {
    void warning(() => warnIfBroken(actor, entered.ticket, ended.signal));
    // If this process is killed, the lock lasts as long as the command does.
    const onStart = (pid: number) => withOwn((_, mine) => mine.processes?.push(processTag(pid)));
    return await runAttached(words, holding(id, env), { inherited: [lifeline.fd], onStart });
  } finally {
    ended.abort();
    await withOwn(giveUp);
  }
}
