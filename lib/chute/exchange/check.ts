/** What a reader does around `receive`: it shows that it is alive, sends corrections, says what was left, and can wait. */
import { counted, oneLine } from "../../display.ts";
import { describeError, Failure, TimedOut } from "../../errors.ts";
import { changes } from "../../follow.ts";
import { warn } from "../../output.ts";
import { MINUTE } from "../../time.ts";
import { markSeen, type Registration, requireRegistration } from "../agents/registration.ts";
import type { Actor } from "../agents/sessions.ts";
import { readAsk } from "../mail/asked.ts";
import { readArchived } from "../mail/history.ts";
import { listInbox } from "../mail/inbox.ts";
import { post, type Receipt } from "../mail/post.ts";
import type { Quarantined } from "../mail/quarantine.ts";
import { type Batch, type Outlet, receive, type Selection } from "../mail/receive.ts";
import { hasInbox, inboxDir } from "../pool/pool.ts";
import { nudge } from "../wake/nudge.ts";

function requireReader({ pool, id }: Actor): Registration {
  const agent = requireRegistration(pool, id);
  if (hasInbox(pool, id)) return agent;
  throw new Failure(`Cannot read the mail of "${id}": it has no inbox; run "chute boot --as ${id}"`);
}

async function reportQuarantine({ pool }: Actor, { path, reason, correction }: Quarantined, env: NodeJS.ProcessEnv) {
  warn(`Set aside "${oneLine(path, 1000)}": ${reason}`);
  try {
    if (correction) await nudge(pool, post(pool, correction), env);
  } catch (error) {
    warn(`Its sender was not told. ${describeError(error)}`);
  }
}

/** Reads one batch of the actor's mail. */
export async function checkMail(
  actor: Actor,
  outlet: Outlet,
  selection: Selection,
  env: NodeJS.ProcessEnv,
): Promise<Batch> {
  const agent = requireReader(actor);
  const batch = receive(actor.pool, actor.id, outlet, selection);
  markSeen(actor.pool, agent, { isActive: batch.shown > 0 && !selection.isPeek });
  for (const file of batch.quarantined) await reportQuarantine(actor, file, env);
  if (batch.skipped.length > 0 && !selection.only) {
    const examples = batch.skipped.slice(0, 5).map((path) => `"${oneLine(path, 1000)}"`);
    warn(`Left ${counted(batch.skipped.length, "item")} that cannot be read as mail: ${examples.join(", ")}`);
  }
  if (batch.ledgerProblem) throw batch.ledgerProblem;
  return batch;
}

/** Yields at once, then whenever the actor's inbox may have changed, keeping the actor seen meanwhile. */
async function* inboxChanges(actor: Actor, timeoutMs: number | undefined): AsyncGenerator<void> {
  for await (const _ of changes([inboxDir(actor.pool, actor.id)], { timeoutMs })) {
    yield;
    const agent = requireReader(actor);
    if (Date.now() - agent.lastSeen > MINUTE) markSeen(actor.pool, agent);
  }
}

/** `outlet`, left open for as long as nothing has been written to it. */
function patient(outlet: Outlet): Outlet {
  let hasWritten = false;
  return {
    prepare(delivery) {
      const write = outlet.prepare(delivery);
      return (
        write &&
        (() => {
          write();
          hasWritten = true;
        })
      );
    },
    close: () => (hasWritten ? outlet.close() : undefined),
  };
}

/**
 * As `checkMail`, once there is something to show.
 *
 * @throws {TimedOut}
 */
export async function waitForMail(
  actor: Actor,
  outlet: Outlet,
  selection: Selection,
  timeoutMs: number | undefined,
  env: NodeJS.ProcessEnv,
): Promise<Batch | undefined> {
  for await (const _ of inboxChanges(actor, timeoutMs)) {
    const { unread, misnamed } = listInbox(actor.pool, actor.id);
    if (unread.length === 0 && (misnamed.length === 0 || selection.isPeek)) continue;
    const batch = await checkMail(actor, patient(outlet), selection, env);
    if (batch.shown > 0) return batch;
  }
  return undefined;
}

/**
 * Waits for the answer to `ask`, then shows and consumes that alone.
 *
 * @throws {TimedOut} Saying that the ask stands.
 */
export async function waitForAnswer(actor: Actor, ask: Receipt, outlet: Outlet, timeoutMs: number | undefined) {
  const { pool, id } = actor;
  try {
    for await (const _ of inboxChanges(actor, timeoutMs)) {
      const batch = receive(pool, id, patient(outlet), { limit: 1, only: { from: ask.to, inReplyTo: ask.id } });
      if (batch.ledgerProblem) throw batch.ledgerProblem;
      if (batch.shown > 0) return;
      // Another check by this agent may have taken the answer first.
      const taken = readAsk(pool, id, ask.id)?.answer?.archive_path;
      for (const found of readArchived(id, taken ? [taken] : [])) {
        outlet.prepare({ ...found, isRedelivered: true })?.();
        return outlet.close();
      }
    }
  } catch (error) {
    if (!(error instanceof TimedOut)) throw error;
    throw new TimedOut(`${error.message}; the ask was delivered, and "chute check" will show its answer`);
  }
}
