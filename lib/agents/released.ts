/** Takes over the session records that each program kept in its own store before there was a shared one. */
import { join } from "node:path";
import { ageOfFile, isPresent, listDirectory, readDisposableJson, removeFile } from "../base/files.ts";
import { SESSION_ID } from "../clients/event.ts";
import type { HookEvent } from "../clients/host.ts";
import type { Caller } from "./client.ts";
import type { ReleasedSession } from "./part.ts";
import { whereIs } from "./place.ts";
import {
  type Agent,
  agentSchema,
  isGone,
  keyOf,
  listAgents,
  readAgent,
  sessionIdsOf,
  updateAgent,
  withNotes,
  writeAgent,
} from "./record.ts";

/** The record in `folder` under `key`. The program's own fields become the notes of `part`, with `extra` added. */
export function readReleased(folder: string, key: string, part: string, extra: object = {}): Agent | undefined {
  const path = join(folder, `${key}.json`);
  const found = isPresent(path) ? readDisposableJson(path, agentSchema) : undefined;
  if (!found) return undefined;
  const { own, ...agent } = found;
  const seen_at = Date.now() - (ageOfFile(path) ?? 0);
  return withNotes({ ...agent, id: agent.session_id, seen_at, started_at: seen_at }, part, {
    ...Object(own),
    ...extra,
  });
}

/** Its key in such a folder. Where a shell command has no session id, that was the client's process. */
export function releasedKeyOf({ host, sessionId, process = "" }: Omit<Caller, "isKnownSubagent">): string {
  return `${host.name}-${host.holdsSessionId || !process ? sessionId : process.split(".", 3).join(".")}`;
}

export function listReleased(folder: string, part: string, extra?: object): ReleasedSession[] {
  return listDirectory(folder).flatMap((name) => {
    const agent = name.endsWith(".json") && readReleased(folder, name.slice(0, -".json".length), part, extra);
    return agent && SESSION_ID.test(agent.session_id) ? { agent, forget: () => removeFile(join(folder, name)) } : [];
  });
}

/**
 * Gives each of `sessions` a shared record, or adds its notes to the one that it has. An old record stays until its own
 * session's hook runs, since an old waiter may be watching it. Call it while enrolling.
 */
export function adoptReleased(sessions: ReleasedSession[], event: HookEvent): void {
  const known = sessions.length > 0 ? listAgents() : [];
  for (const { agent, forget } of sessions) {
    const same = known.find((other) => other.host === agent.host && sessionIdsOf(other).includes(agent.session_id));
    if (same) {
      updateAgent(keyOf(same), (latest) => ({ ...latest, notes: { ...agent.notes, ...latest.notes } }));
    } else if (!readAgent(keyOf(agent), "ended")) {
      known.push(agent);
      writeAgent({ ...agent, ...whereIs(agent.cwd) });
    }
    const isSuperseded = same !== undefined && same.session_id !== agent.session_id;
    if (agent.session_id === event.sessionId || isSuperseded || isGone(agent)) forget?.();
  }
}
