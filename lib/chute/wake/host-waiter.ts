/** The idle route that types nothing: the session's own waiter watches its inbox and has the host start a turn. */
import { isOver, readSession } from "../../hosts/session.ts";
import { wakeWhenIdle } from "../../hosts/waiter.ts";
import { markOffline, presenceKeeper } from "../agents/presence.ts";
import { readUsableRegistration } from "../agents/registration.ts";
import { isWokenByTyping, logWakeProblem } from "../agents/routes.ts";
import { type ChuteSession, type Enrolled, heardOf, liveSessionOf, sessionsOf, updateOwn } from "../agents/sessions.ts";
import { listInbox } from "../mail/inbox.ts";
import { inboxDir, type Pool } from "../pool/pool.ts";

const CUE = '[chute] You have new mail: run "chute check".';

/** Lasts as long as the session, or in Claude Code until the first wake. Gives the exit code for the host. */
export async function waitAndWake(pool: Pool, { key, session }: Enrolled, env: NodeJS.ProcessEnv): Promise<number> {
  const { id } = session.own;
  const isTyped = () => isWokenByTyping(readUsableRegistration(pool, id));
  function findNews(latest: ChuteSession) {
    const told = listInbox(pool, id).unread.map(({ filename }) => filename);
    const known = new Set(heardOf(latest));
    if (told.every((name) => known.has(name)) || isTyped()) return undefined;
    return { cue: CUE, markWoken: () => updateOwn(pool, key, { told, awaits_prompt: false }) };
  }
  const onFailure = (problem: string) => logWakeProblem(pool, id, problem);
  const lookout = { paths: [inboxDir(pool, id)], keepAlive: presenceKeeper(pool, id), findNews, onFailure };
  const exitCode = await wakeWhenIdle(sessionsOf(pool), key, lookout, env);

  // A client that is killed fires no hook.
  const last = readSession(sessionsOf(pool), key);
  if (last && last.phase !== "ended" && isOver(last) && !liveSessionOf(pool, id)) markOffline(pool, id);
  return exitCode;
}
