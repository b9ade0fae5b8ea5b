/**
 * `state/<id>/pane.json`: the tmux server and the process that an agent's pane stood for when it registered. A pane id
 * alone says little, since a new server reuses it and a shell inherits it.
 */

import { basename, join } from "node:path";
import { makeDirectory, readDisposableJson, removeFile, replaceJson } from "../../base/files.ts";
import { platform } from "../../base/platform.ts";
import { type Ancestor, lineage, livenessOf, type ProcessTag, pidOf, processTag } from "../../base/processes.ts";
import { schema } from "../../base/schema.ts";
import { inspectPane, type Pane, type PaneAddress } from "../../terminal/tmux.ts";
import type { Registration } from "../agents/registration.ts";
import { type Pool, stateDir } from "../pool/pool.ts";

const SHELL = /^-?((ba|z|da|a|k|mk|c|tc|fi|el|pw|xon)?sh|nu|login|su|sudo)$/;

const bindingSchema = schema((z) =>
  z.object({
    target: z.string(),
    pane: z.string(),
    socket: z.string(),
    server: z.string(),
    /** Absent if the agent had not started yet. */
    process: z.optional(z.string()),
  }),
);

const bindingPath = (pool: Pool, id: string) => join(stateDir(pool, id), "pane.json");
const serverOf = (pane: Pane) => `${pane.serverPid}.${pane.serverStartedAt}`;

/** The outermost program in `pane` that is no shell: one above us if we run in the pane, else the pane's own. */
async function agentProcess(pane: Pane): Promise<number | undefined> {
  const inPane: Ancestor[] = [];
  for await (const ancestor of lineage()) {
    inPane.push(ancestor);
    if (ancestor.pid === pane.pid) break;
  }
  const candidates = inPane.at(-1)?.pid === pane.pid ? inPane : [(await lineage(pane.pid).next()).value];
  const agent = candidates.findLast((found) => found && !SHELL.test(basename(found.args[0] ?? "")));
  return agent?.pid === process.pid ? undefined : agent?.pid;
}

/**
 * Ties `target` to what it is now, and to the `client` if a hook knows which process that is. Says whether the pane can
 * be seen; if not, an earlier tie to it stands.
 */
export async function bindPane(
  pool: Pool,
  id: string,
  target: string,
  env: NodeJS.ProcessEnv,
  client?: ProcessTag,
): Promise<boolean> {
  const pane = inspectPane({ target, env });
  const path = bindingPath(pool, id);
  if (!pane) {
    if (readDisposableJson(path, bindingSchema)?.target !== target) removeFile(path);
    return false;
  }
  const pid = client ? pidOf(client) : await agentProcess(pane);
  makeDirectory(stateDir(pool, id));
  replaceJson(path, {
    target,
    pane: pane.id,
    socket: pane.socket,
    server: serverOf(pane),
    process: pid && processTag(pid),
  });
  return true;
}

type Found = { pane: Pane; address: PaneAddress; problem?: undefined } | { pane?: undefined; problem: string };

/** The pane that `agent` registered, if it is still that pane and the agent is what reads its keys. */
export function findAgentsPane(pool: Pool, agent: Registration, env: NodeJS.ProcessEnv): Found {
  const saved = readDisposableJson(bindingPath(pool, agent.id), bindingSchema);
  const binding = saved?.target === agent.wakeTarget ? saved : undefined;
  const pane = inspectPane({ socket: binding?.socket, target: binding?.pane ?? agent.wakeTarget, env });
  if (!pane) return { problem: `tmux shows no pane "${agent.wakeTarget}"` };
  // agentchute leaves no binding, but it cannot have registered a pane before the server began.
  const isSameServer = binding ? binding.server === serverOf(pane) : pane.serverStartedAt <= agent.lastSeen;
  if (!isSameServer) return { problem: `tmux has restarted since pane ${pane.id} was registered` };
  if (pane.isDead || (binding?.process && livenessOf(binding.process) === "dead")) {
    return { problem: `the agent in pane ${pane.id} has ended` };
  }
  const isAgentInFront = binding?.process
    ? platform.factsOf(pidOf(binding.process))?.isInForeground
    : !SHELL.test(pane.command);
  if (!isAgentInFront) return { problem: `pane ${pane.id} is running ${pane.command}, not the agent` };
  return { pane, address: { socket: pane.socket, target: pane.id, env } };
}
