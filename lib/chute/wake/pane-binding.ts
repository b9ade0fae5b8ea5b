/**
 * `state/<id>/pane.json`: the tmux server and the process that an agent's pane stood for when it registered. A pane id
 * alone says little, since a new server reuses it and a shell inherits it.
 */

import { basename } from "node:path";
import { platform } from "../../base/platform.ts";
import { type Ancestor, lineage, livenessOf, type ProcessTag, pidOf, processTag } from "../../base/processes.ts";
import { schema } from "../../base/schema.ts";
import { inspectPane, type Pane } from "../../terminal/tmux.ts";
import type { Registration } from "../agents/registration.ts";
import type { Actor } from "../agents/sessions.ts";
import { type Pool, stateFile } from "../pool/pool.ts";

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

const bindingFile = stateFile("pane.json", bindingSchema);
const serverOf = (pane: Pane) => `${pane.serverPid}.${pane.serverStartedAt}`;

/** The outermost program in `pane` that is no shell: one above us if we run in the pane, else the pane's own. */
function agentProcess(pane: Pane): number | undefined {
  const inPane: Ancestor[] = [];
  for (const ancestor of lineage()) {
    inPane.push(ancestor);
    if (ancestor.pid === pane.pid) break;
  }
  const candidates = inPane.at(-1)?.pid === pane.pid ? inPane : [lineage(pane.pid).next().value];
  const agent = candidates.findLast((found) => found && !SHELL.test(basename(found.args[0] ?? "")));
  return agent?.pid === process.pid ? undefined : agent?.pid;
}

/**
 * Ties `target` to what it is now, and to the `client` if a hook knows which process that is. Says whether the pane can
 * be seen; if not, an earlier tie to it stands.
 */
export function bindPane(actor: Actor, target: string, env: NodeJS.ProcessEnv, client?: ProcessTag) {
  const pane = inspectPane({ target, env });
  if (!pane && bindingFile.read(actor)?.target !== target) bindingFile.remove(actor);
  if (!pane) return false;
  const pid = client ? pidOf(client) : agentProcess(pane);
  const tag = pid ? processTag(pid) : undefined;
  bindingFile.write(actor, { target, pane: pane.id, socket: pane.socket, server: serverOf(pane), process: tag });
  return true;
}

/** The pane that `agent` registered, if it is still that pane and the agent is what reads its keys. Otherwise, why not. */
export function findAgentsPane(pool: Pool, agent: Registration, env: NodeJS.ProcessEnv): Pane | string {
  const saved = bindingFile.read({ pool, id: agent.id });
  const binding = saved?.target === agent.wakeTarget ? saved : undefined;
  const pane = inspectPane({ socket: binding?.socket, target: binding?.pane ?? agent.wakeTarget, env });
  if (!pane) return `tmux shows no pane "${agent.wakeTarget}"`;
  // agentchute leaves no binding, but it cannot have registered a pane before the server began.
  const isSameServer = binding ? binding.server === serverOf(pane) : pane.serverStartedAt <= agent.lastSeen;
  if (!isSameServer) return `tmux has restarted since pane ${pane.id} was registered`;
  const tag = binding?.process;
  if (pane.isDead || (tag && livenessOf(tag) === "dead")) return `the agent in pane ${pane.id} has ended`;
  const isAgentInFront = tag ? platform.factsOf(pidOf(tag))?.isInForeground : !SHELL.test(pane.command);
  return isAgentInFront ? pane : `pane ${pane.id} is running ${pane.command}, not the agent`;
}
