/** Keeps the queue of tasks moving. There is no server: the team's hooks and waiters take turns to look. */

import type { Part } from "../../agents/part.ts";
import type { Agent } from "../../agents/record.ts";
import { listDirectory } from "../../base/files.ts";
import { mailboxesOf } from "../../chute/agents/sessions.ts";
import { hasQueue } from "../../chute/mail/inbox.ts";
import { askedDir, type Pool } from "../../chute/pool/pool.ts";

/** Hands out what is due in those of `pools` that have a queue. */
export async function advanceQueues(pools: (Pool | undefined)[], mayWait: boolean, env: NodeJS.ProcessEnv) {
  for (const pool of pools.filter(hasQueue)) await (await import("./queue.ts")).advanceQueue(pool, mayWait, env);
}

function poolsOf(agent: Agent): Pool[] {
  return [...new Map(mailboxesOf(agent).map(({ pool }) => [pool.loopDir, pool])).values()];
}

function awaitsNews(agent: Agent): boolean {
  return mailboxesOf(agent).some(({ pool, id }) => hasQueue(pool) && listDirectory(askedDir(pool, id)).length > 0);
}

export const QUEUE_PART: Part = {
  name: "queue",
  async attend({ agent, event: { moment }, env }) {
    const isDue = moment === "afterTool" ? awaitsNews(agent) : ["start", "prompt", "turnEnd"].includes(moment);
    if (isDue) await advanceQueues(poolsOf(agent), false, env);
    return [];
  },
  lookout: (agent, env) => ({ paths: [], keepAlive: () => advanceQueues(poolsOf(agent), false, env) }),
  signs: (agent) => ({ paths: [], isUrgent: awaitsNews(agent) }),
};
