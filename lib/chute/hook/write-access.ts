/** Whether an agent's own commands can write the pool. Hooks run outside any sandbox, so they cannot simply try. */
import { accessSync, constants } from "node:fs";
import { FRONT_DOOR } from "../../agents/home.ts";
import type { Visit } from "../../agents/part.ts";
import { ourCommandsIn } from "../../agents/turn.ts";
import { isWithin } from "../../base/checkout.ts";
import { succeeds } from "../../base/errors.ts";
import { type Actor, mailNotesOf, noteMail } from "../agents/sessions.ts";
import { isHomePool } from "../pool/home-pool.ts";
import { inboxDir } from "../pool/pool.ts";

/** Learns from the outcome of one of our commands whether the sandbox lets the agent write the pool. */
export function noteWriteAccess(visit: Visit): void {
  const { host, moment, tool, payload } = visit.event;
  if (!host.sandbox?.isOnByDefault || moment !== "afterTool") return;
  const writes = ["check", "send", "reply", "defer", "inbox"];
  if (!ourCommandsIn(tool?.line ?? "").some(([name = ""]) => writes.includes(name))) return;
  const output = String(payload.tool_response);
  const isRefused = /^error: .*\n.*'s sandbox needs/m.test(output);
  if (isRefused || !/^error: /m.test(output)) noteMail(visit, { can_write: !isRefused });
}

/** Why reading mail would fail in the agent's shell, with the remedy. What has been seen outranks the settings. */
export async function whyCannotCheck({ pool, id }: Actor, { agent, event, env }: Visit): Promise<string | undefined> {
  if (!succeeds(["EACCES", "EPERM", "EROFS"], () => accessSync(inboxDir(pool, id), constants.W_OK))) {
    return `"${inboxDir(pool, id)}" cannot be written; check its owner and mode`;
  }
  const { host } = event;
  const canWrite = mailNotesOf(agent)?.can_write;
  if (!host.sandbox?.isOnByDefault || canWrite) return undefined;
  const isOpen = [agent.cwd, "/tmp", env.TMPDIR || "/tmp"].some((folder) => isWithin(pool.loopDir, folder));
  const isGranted = async () =>
    (await import("../../install/settings.ts")).readGrant(host, pool.loopDir, env).isGranted;
  if (canWrite === undefined && (isOpen || (await isGranted()))) return undefined;
  const remedy = isHomePool(pool) ? `${FRONT_DOOR} install` : "chute setup --writable-root";
  return `${host.title}'s sandbox cannot write "${pool.loopDir}"; run "${remedy}" and restart ${host.title}`;
}
