/** Wakes an idle agent through its host's documented route, with no typing. Gemini CLI has no such route. */
import { join } from "node:path";
import { changes, stopSignal } from "../follow.ts";
import { selfCommand, startDetached } from "../launch.ts";
import { lockHolder, tryLock } from "../lock.ts";
import { writeAll } from "../output.ts";
import { type ProcessTag, pidOf } from "../processes.ts";
import { SECOND } from "../time.ts";
import { findClient } from "./client.ts";
import { codexQueue } from "./codex-queue.ts";
import type { HookEvent } from "./event.ts";
import { isOver, readSession, type Session, type Sessions, updateSession } from "./session.ts";
import { isIdle, noteWake, whyNotWoken } from "./turn.ts";

/** Claude Code starts a turn when an `asyncRewake` hook exits with this code. */
const REWAKE = 2;

export interface Lookout<Own> {
  /** Files and folders in which news appears. */
  paths: string[];
  /** Runs at least every few seconds while the session lasts, to keep it looking alive. */
  keepAlive(session: Session<Own>): void;
  /** A reason to wake that has not been used yet. The cue holds no peer's text, and begins as `turn.ts` expects. */
  findNews(session: Session<Own>): { cue: string; markWoken(): void } | undefined;
  /** Hears why a wake failed. It is tried again after a minute. */
  onFailure?(problem: string): void;
}

function lockPath({ directory }: Sessions<unknown>, key: string, { client }: Session<unknown>): string {
  // A resumed session has a new client, and must not wait for the old client's waiter to notice.
  return join(directory, `${key}.${pidOf(client) || 0}.waiter`);
}

/** The process that is waiting to wake this session, if any. */
export function waiterOf<Own>(sessions: Sessions<Own>, key: string, session: Session<Own>): ProcessTag | undefined {
  return lockHolder(lockPath(sessions, key, session));
}

/**
 * Starts the waiter of a Codex session unless it has one: `words` are this program's own, and must lead to
 * `wakeWhenIdle`. Claude Code starts its waiter itself, from hooks that `waits` at `start`, `prompt` and `turnEnd`.
 * The one from the prompt is what outlasts Esc, after which no hook can start one.
 */
export async function ensureWaiter<Own>(
  sessions: Sessions<Own>,
  { key, session }: { key: string; session: Session<Own> },
  event: HookEvent,
  words: string[],
  env: NodeJS.ProcessEnv,
): Promise<void> {
  if (event.host !== "codex" || event.moment !== "turnEnd" || waiterOf(sessions, key, session)) return;
  const client = await findClient("codex", env);
  if (client && !client.isHeadless) await startDetached([...selfCommand(), ...words], env);
}

/**
 * Waits until the session is idle and has news, then wakes it. Ends with the session, and at once if it already has a
 * waiter or is a headless run. Returns the exit code that the host must see.
 */
export async function wakeWhenIdle<Own>(
  sessions: Sessions<Own>,
  key: string,
  lookout: Lookout<Own>,
  env: NodeJS.ProcessEnv,
): Promise<number> {
  const first = readSession(sessions, key);
  // `claude -p` would not exit until this hook did.
  if (!first || (first.host === "claude" && env.CLAUDE_CODE_SESSION_ATTENDED === "0")) return 0;
  const lock = tryLock(lockPath(sessions, key, first));
  if (!lock) return 0;

  try {
    const queue = first.host === "codex" ? await codexQueue(first, env) : undefined;
    for await (const _ of changes([sessions.directory, ...lookout.paths], {
      stop: stopSignal(),
      rescanMs: 3 * SECOND,
    })) {
      lock.confirm();
      const session = readSession(sessions, key);
      if (!session || isOver(session) || session.client !== first.client) break;
      lookout.keepAlive(session);
      if (await queue?.hasLostTerminal(session)) {
        updateSession(sessions, key, (latest) => latest && { ...latest, terminal_closed_at: Date.now() });
        continue;
      }
      const news = isIdle(session) && !whyNotWoken(session) && lookout.findNews(session);
      if (!news) continue;

      noteWake(sessions, key);
      if (!queue) {
        writeAll(2, `${news.cue}\n`);
        news.markWoken();
        return REWAKE;
      }
      const problem = queue.send(news.cue);
      if (problem) lookout.onFailure?.(problem);
      else news.markWoken();
    }
    return 0;
  } finally {
    lock.release();
  }
}
