/** What a reader does around `receive`: it shows that it is alive, sends corrections, says what was left, and can wait. */

import { counted, oneLine } from "../../base/display.ts";
import { attempt, Failure } from "../../base/errors.ts";
import { changes } from "../../base/follow.ts";
import { awaitHandover, requireOutput, warn, watchAudience } from "../../base/output.ts";
import { markSeen, type Registration, requireRegistration, staySeen } from "../agents/registration.ts";
import type { Actor } from "../agents/sessions.ts";
import { listInbox } from "../mail/inbox.ts";
import { post } from "../mail/post.ts";
import { type Batch, type Outlet, type Selection, takeBatch } from "../mail/receive.ts";
import { hasInbox, inboxDir, type Pool } from "../pool/pool.ts";
import { nudge } from "../wake/poke.ts";

function requireReader({ pool, id }: Actor): Registration {
  const agent = requireRegistration(pool, id);
  if (hasInbox(pool, id)) return agent;
  throw new Failure(`Cannot read the mail of "${id}": it has no inbox; run "chute boot --as ${id}"`);
}

/** Says what `batch` set aside or left, and sends the corrections. */
async function reportBatch(pool: Pool, { quarantined, skipped }: Batch, env: NodeJS.ProcessEnv): Promise<void> {
  const warnUntold = (problem: string) => warn(`Its sender was not told. ${problem}`);
  for (const { path, reason, correction } of quarantined) {
    warn(`Set aside "${oneLine(path, 1000)}": ${reason}`);
    if (correction) await attempt(warnUntold, () => nudge(pool, post(pool, correction), env));
  }
  const examples = skipped
    .slice(0, 5)
    .map((path) => `"${oneLine(path, 1000)}"`)
    .join(", ");
  if (examples) warn(`Left ${counted(skipped.length, "item")} that cannot be read as mail: ${examples}`);
}

/** Reads one batch of mail from each of `inboxes`, and consumes it once all is written out. Gives their sum. */
export async function checkMail(
  inboxes: Actor[],
  outlet: Outlet,
  selection: Selection,
  env: NodeJS.ProcessEnv,
): Promise<Batch> {
  if (!selection.isPeek) requireOutput();
  const held: ReturnType<typeof takeBatch>[] = [];
  const sum: Batch = { shown: 0, remaining: 0, quarantined: [], skipped: [] };
  try {
    for (const actor of inboxes) {
      const agent = requireReader(actor);
      const taken = takeBatch(actor, outlet, selection);
      held.push(taken);
      markSeen(actor.pool, agent, { isActive: taken.batch.shown > 0 && !selection.isPeek });
      await reportBatch(actor.pool, taken.batch, env);
      sum.shown += taken.batch.shown;
      sum.remaining += taken.batch.remaining;
      sum.ledgerProblem ??= taken.batch.ledgerProblem;
    }
    outlet.close?.(sum);
    if (sum.shown > 0) awaitHandover(env);
    for (const { commit } of held) commit();
  } finally {
    for (const { release } of held) release();
  }
  if (sum.ledgerProblem) throw sum.ledgerProblem;
  return sum;
}

/** As `checkMail`, once there is something to show. Throws `TimedOut` if nothing comes. */
export async function waitForMail(
  actor: Actor,
  outlet: Outlet,
  selection: Selection,
  timeoutMs: number | undefined,
  env: NodeJS.ProcessEnv,
): Promise<Batch | undefined> {
  const confirmAudience = watchAudience();
  const patient: Outlet = { ...outlet, close: (batch) => batch.shown > 0 && outlet.close?.(batch) };
  for await (const _ of changes([inboxDir(actor.pool, actor.id)], { timeoutMs })) {
    confirmAudience();
    requireReader(actor);
    staySeen(actor.pool, actor.id);
    const { unread, misnamed } = listInbox(actor.pool, actor.id);
    if (unread.length === 0 && (misnamed.length === 0 || selection.isPeek)) continue;
    const batch = await checkMail([actor], patient, selection, env);
    if (batch.shown > 0) return batch;
  }
  return undefined;
}
