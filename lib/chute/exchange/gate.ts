/** Whether an agent may go on to a phase of its work. */

import { formatAge, MINUTE, SECOND } from "../../base/time.ts";
import { listRegistrations, STALE_MS, unseenMs } from "../agents/registration.ts";
import type { Actor } from "../agents/sessions.ts";
import { blockers, readMailState } from "../mail/state.ts";
import { type Task, tasksAskedBy } from "../tasks/task.ts";
import { livenessOfAgent } from "../wake/poke.ts";

/** The deadline that agentchute 1.6.1 gives an ask that names none. */
export const USUAL_REPLY_MS = 30 * MINUTE;

/** The actor's unanswered asks that have a deadline: their own, or else `usualMs` after they were sent. */
function deadlinesOf(actor: Actor, usualMs: number): { task: Task; isOverdue: boolean }[] {
  return tasksAskedBy(actor).flatMap((task) => {
    const { reply_by, sent_at } = task.ask;
    const due = reply_by ? Date.parse(reply_by) : Date.parse(sent_at) + usualMs;
    return ["unread", "read"].includes(task.stage) && due < Infinity ? { task, isOverdue: Date.now() >= due } : [];
  });
}

/** The verdict, in the shape of `gate --json`. Changes nothing. */
export async function judge(
  { pool, id }: Actor,
  phase: string,
  acceptsStale: boolean,
  env: NodeJS.ProcessEnv,
  usualReplyMs = Infinity,
) {
  const mail = readMailState(pool, id);
  const { registration } = mail;
  const age = registration && (phase === "commit" || phase === "release") ? Date.now() - registration.lastSeen : 0;
  const isStale = age > STALE_MS;
  const liveness = registration && (await livenessOfAgent(pool, registration, env));
  const peers = phase === "release" ? listRegistrations(pool).filter((peer) => peer.id !== id) : [];
  const absent = peers.filter((peer) => peer.wakeTarget && unseenMs(peer) > STALE_MS);

  const reasons = blockers(mail);
  if (isStale && !acceptsStale) reasons.push(`${id} was last seen ${formatAge(age)} ago: run "chute boot --as ${id}"`);
  const warnings = absent.map((peer) => `${peer.id} was last seen ${formatAge(unseenMs(peer))} ago`);
  if (liveness?.isLive === false) warnings.push(`Nothing will wake ${id} for new mail: ${liveness.detail}`);
  const awaited = deadlinesOf({ pool, id }, usualReplyMs);
  const overdue = awaited.filter(({ isOverdue }) => isOverdue);
  for (const { task } of overdue.slice(0, 10))
    warnings.push(`The reply of ${task.to} to your ask ${task.id} is overdue`);
  return {
    agent: id,
    phase,
    unread_count: mail.unread.length,
    malformed_count: mail.misnamed.length,
    replies_pending: mail.owed.length,
    owed_outstanding: awaited.length || undefined,
    owed_expired: overdue.length || undefined,
    stale_reg: isStale,
    missing_reg: mail.needsBoot || undefined,
    stale_reg_age: `${Math.max(0, Math.floor(age / SECOND))}s`,
    wake_stale: absent.length > 0,
    wake_stale_count: absent.length || undefined,
    liveness_ok: liveness?.isLive ?? false,
    liveness_message: liveness?.detail,
    blocked: reasons.length > 0,
    reasons: reasons.length > 0 ? reasons : undefined,
    warnings: warnings.length > 0 ? warnings : undefined,
  };
}

export type Verdict = Awaited<ReturnType<typeof judge>>;

/** The reasons of a `verdict` that blocks, as one text. */
export function refusalOf({ phase, reasons }: Verdict): string | undefined {
  return reasons && [`Not clear to ${phase}:`, ...reasons].join("\n- ");
}
