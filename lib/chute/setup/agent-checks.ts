/** What `doctor` checks of one agent. */
import { counted } from "../../base/display.ts";
import { findPrograms } from "../../base/executables.ts";
import { formatAge } from "../../base/time.ts";
import { blocker, type Checks, type Finding, ok, skip, warning } from "../../install/finding.ts";
import {
  isOnThisHost,
  type Registration,
  readRegistration,
  readUsableRegistration,
  STALE_MS,
  unseenMs,
} from "../agents/registration.ts";
import { listInbox } from "../mail/inbox.ts";
import { owedReplies } from "../mail/owed.ts";
import type { Pool } from "../pool/pool.ts";
import { hasInbox } from "../pool/pool.ts";
import { livenessOfAgent, whyUnreachable } from "../wake/liveness.ts";

const RESTART = 'run "chute setup", then restart the agent\'s client';

function checkInbox(pool: Pool, id: string, boot: string): Finding {
  if (!hasInbox(pool, id)) return blocker("it has no inbox", boot);
  const { unread, misnamed, skipped } = listInbox(pool, id);
  if (unread.length + misnamed.length > 0) {
    return warning(`${unread.length} unread, ${misnamed.length} malformed`, `have it run "chute check --as ${id}"`);
  }
  return skipped[0]
    ? warning(`${skipped[0]} cannot be read as mail`, "move it out of the inbox")
    : ok("no unread mail");
}

function checkLedger(pool: Pool, id: string): Finding {
  const count = owedReplies(pool, id).length;
  if (count === 0) return ok("no reply owed");
  return warning(
    `${counted(count, "reply", "replies")} owed`,
    `have it run "chute pending --as ${id}", then reply or defer`,
  );
}

async function checkTarget(pool: Pool, agent: Registration, env: NodeJS.ProcessEnv): Promise<Finding> {
  const { wakeMethod, wakeTarget } = agent;
  if (!isOnThisHost(agent)) return skip(`it runs on ${agent.host}`);
  if (!wakeMethod) {
    const { isLive } = await livenessOfAgent(pool, agent, env);
    return isLive ? ok("it needs no wake target") : warning("it has no wake target", RESTART);
  }
  if (wakeMethod === "tmux" && findPrograms("tmux", env).length === 0) {
    return blocker("it is woken through tmux, which is not on PATH", 'install tmux, or run "chute setup --wake hooks"');
  }
  const problem = await whyUnreachable(pool, agent, env);
  return problem
    ? warning(`it cannot be woken: ${problem}`, RESTART)
    : ok(`its ${wakeMethod} target ${wakeTarget} answers`);
}

export function agentChecks(pool: Pool, id: string, env: NodeJS.ProcessEnv): Checks {
  const agent = readUsableRegistration(pool, id);
  const boot = `start its client here, or run "chute boot --as ${id} --vendor ${agent?.vendor ?? "NAME"}"`;
  const ifRegistered = (check: (agent: Registration) => Finding | Promise<Finding>) => () =>
    agent ? check(agent) : skip("it is not registered");
  return {
    self_registration: () =>
      readRegistration(pool, id) ? ok(`${id} is registered`) : blocker(`${id} is not registered`, boot),
    registration_freshness: ifRegistered(({ lastSeen }) => {
      const message = `last seen ${formatAge(unseenMs({ lastSeen }))} ago`;
      return unseenMs({ lastSeen }) > STALE_MS ? warning(message, boot) : ok(message);
    }),
    inbox_state: () => checkInbox(pool, id, boot),
    ledger_state: () => checkLedger(pool, id),
    wake_target_validity: ifRegistered((found) => checkTarget(pool, found, env)),
    recipient_liveness: ifRegistered(async (found) => {
      const { isLive, detail } = await livenessOfAgent(pool, found, env);
      if (!isLive && !isOnThisHost(found)) return blocker(detail, `run "chute doctor --as ${id}" on ${found.host}`);
      return isLive
        ? ok(detail)
        : blocker(detail, `${RESTART}; to start it unattended, run "chute poller ensure --as ${id} --launch"`);
    }),
  };
}
