/** The state of the pool, from registrations, file names and ledgers. */

import { table, visible } from "../../base/display.ts";
import { attempt } from "../../base/errors.ts";
import { showLive } from "../../base/follow.ts";
import { formatAge, timestamp } from "../../base/time.ts";
import { describeRelay, readRelayStatus } from "../../relay/state.ts";
import { isRemote, listRegistrations, type Registration, registeredIds, relayDir } from "../agents/registration.ts";
import { type MailState, readMailState } from "../mail/state.ts";
import { inboxDir, type Pool, poolFolder } from "../pool/pool.ts";
import { readWakeState, type WakeState } from "../wake/hold.ts";

function agentJson(agent: Registration, mail?: MailState, wake?: WakeState) {
  return {
    agent_id: agent.id,
    vendor: agent.vendor,
    status: wake?.isUnresponsive ? "unresponsive" : agent.status,
    declared_status: wake?.isUnresponsive ? agent.status : undefined,
    unread_count: mail?.unread.length ?? 0,
    malformed_count: mail?.misnamed.length ?? 0,
    skipped_count: mail?.skipped.length ?? 0,
    replies_pending: mail?.owed.length ?? 0,
    last_seen: timestamp(agent.lastSeen),
    host: agent.host,
    remote: isRemote(agent),
    wake_method: agent.wakeMethod,
    wake_target: agent.wakeTarget,
    wake_route: wake?.route ?? agent.wakeMethod,
    phase: wake?.phase,
    wake_held: wake?.held,
    cue_typed_at: wake?.typedAt && timestamp(wake.typedAt),
    bio: agent.bio,
  };
}

/** The output of `status --json`. A file that cannot be read becomes a warning. */
export function statusJson(pool: Pool) {
  const warnings: string[] = [];
  const report = (problem: string) => void warnings.push(problem);
  function withMail(agent: Registration) {
    const mail = readMailState(pool, agent.id);
    if (mail.ledgerProblem) report(mail.ledgerProblem);
    for (const path of mail.skipped.slice(0, 5)) report(`"${path}" cannot be read as mail`);
    const unread = mail.unread.map(({ filename }) => filename);
    return agentJson(agent, mail, readWakeState(pool, agent, unread));
  }
  const agents = listRegistrations(pool, report).map((one) => attempt(report, () => withMail(one)) ?? agentJson(one));
  return {
    control_repo: pool.controlRepo,
    loop_dir: pool.loopDir,
    agents,
    warnings,
    relay: readRelayStatus(relayDir(pool)),
  };
}

export function statusText(pool: Pool, { agents, warnings, relay } = statusJson(pool)): string {
  const rows = agents.map((agent) => [
    agent.agent_id,
    agent.phase ? `${agent.status} (${agent.phase})` : agent.status,
    `${agent.unread_count}${agent.malformed_count > 0 ? ` (+${agent.malformed_count} malformed)` : ""}`,
    String(agent.replies_pending),
    agent.last_seen,
    formatAge(Date.now() - Date.parse(agent.last_seen)),
    agent.host || "-",
    `${agent.wake_route} ${agent.wake_target}`.trim() || "-",
  ]);
  const header = ["AGENT", "STATUS", "INBOX", "OWES", "LAST_SEEN", "AGE", "HOST", "WAKE"];
  const lines = [
    `control repo: ${pool.controlRepo} (by ${pool.foundBy.controlRepo})`,
    `loop dir:     ${pool.loopDir} (by ${pool.foundBy.loopDir})`,
    "",
    rows.length > 0 ? table([header, ...rows]) : "No agent is registered yet.",
    ...agents.flatMap(({ agent_id, wake_held }) => (wake_held ? `${agent_id}: wake held: ${wake_held}` : [])),
    ...warnings.map((warning) => `warning: ${warning}`),
    ...(relay ? [describeRelay(relay)] : []),
  ];
  return visible(lines.join("\n"));
}

export function followStatus(pool: Pool, isJson: boolean): Promise<void> {
  return showLive({
    paths: [poolFolder(pool, "agents"), ...registeredIds(pool).map((id) => inboxDir(pool, id))],
    read: () => statusJson(pool),
    render: isJson ? undefined : (status) => statusText(pool, status),
  });
}
