/**
 * Types the cue into an agent's terminal while it has news and its screen allows it. The runner and the tmux
 * adapter differ only in the `Terminal` that they supply.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { openLookouts } from "../../agents/lookouts.ts";
import type { Part } from "../../agents/part.ts";
import { type Agent, keyOf, updateAgent } from "../../agents/record.ts";
import { activityOf, afterWake, isInTurn, whyNotTyped } from "../../agents/turn.ts";
import { MINUTE } from "../../base/time.ts";
import { hostNamed } from "../../clients/all.ts";
import type { Terminal } from "../../terminal/terminal.ts";
import { type Attempt, type CueOptions, typeCue } from "../../terminal/typing.ts";
import { problemLogger } from "../agents/routes.ts";
import { hasClientExited, heardOf, liveSessionOf, PART_NAME } from "../agents/sessions.ts";
import { listInbox } from "../mail/inbox.ts";
import { pressingAmong } from "../mail/urgency.ts";
import type { Pool } from "../pool/pool.ts";
import { inboxDir } from "../pool/pool.ts";
import { abandonmentWakes } from "../tasks/abandonment.ts";
import { type CueRecord, readCueRecord, writeCueRecord } from "./cue-record.ts";

const FIRST_REPEAT_MS = MINUTE;

/** What chute has to wake an agent for, other than mail. */
const TASK_PART: Part = {
  name: PART_NAME,
  hooks: [],
  attend: async () => [],
  released: () => [],
  lookout: (agent) => ({ paths: [], wakes: () => abandonmentWakes(agent) }),
};

/** New mail is due at once. Mail that the agent has heard of is due again after a wait that doubles each time. */
function whatIsDue(unread: string[], record: CueRecord, session?: Agent): "news" | "repeat" | undefined {
  const known = new Set([...record.cued, ...(session ? heardOf(session) : [])]);
  if (unread.some((name) => !known.has(name))) return "news";
  const quietMs = Math.min(...[record.typed_at, session?.phase_at ?? 0].map((at) => Math.abs(Date.now() - at)));
  return unread.length > 0 && quietMs >= FIRST_REPEAT_MS * 2 ** record.repeats ? "repeat" : undefined;
}

export interface Typist {
  /**
   * Types the cue if one is due and may be typed. `held`: call again soon. `cued`: unread mail has had its cue.
   * `clear`: nothing is unread.
   */
  attend(): Promise<"held" | "cued" | "clear">;
  /** Where a reason to type may appear. */
  paths(): string[];
}

export function createTypist(
  pool: Pool,
  id: string,
  terminal: Terminal,
  cueing: CueOptions,
  env: NodeJS.ProcessEnv,
): Typist {
  const pressing = () => pressingAmong({ pool, id }, listInbox(pool, id).unread);
  const lookouts = openLookouts([TASK_PART], env, problemLogger(pool, id));
  let record = readCueRecord(pool, id);
  let dueSince: number | undefined;
  // Mail from before the start is no reason to interrupt a client that is still starting.
  let mayInterrupt = pressing().length === 0;

  function save(changed: Partial<CueRecord>): void {
    record = { ...record, ...changed };
    writeCueRecord(pool, id, record);
  }

  function forgetWait(): void {
    dueSince = undefined;
    mayInterrupt = true;
  }

  function takeInterrupt(): boolean {
    const wasAllowed = mayInterrupt;
    mayInterrupt = false;
    return wasAllowed;
  }

  return {
    paths() {
      const session = liveSessionOf(pool, id);
      return [inboxDir(pool, id), ...(session ? lookouts.paths(session) : [])];
    },
    async attend() {
      const [mail, session] = [pressing(), liveSessionOf(pool, id)];
      const unread = mail.map(({ filename }) => filename);
      const due = whatIsDue(unread, record, session);
      // Where only typing wakes the client, this is its waiter too, and so serves the other programs' news.
      const other = session && !hostNamed(session.host).waking ? lookouts.look(session, !isInTurn(session)) : undefined;
      if (!due && !other) {
        forgetWait();
        if (record.held) save({ held: undefined });
        return unread.length > 0 ? "cued" : "clear";
      }
      dueSince ??= performance.now();
      const isUrgent = other?.isUrgent || mail.some((entry) => entry.isUrgent && !record.cued.includes(entry.filename));
      const wake = {
        reasons: other?.reasons ?? session?.woken_for ?? [],
        cue: (!due && other?.cue) || cueing.cue,
        isUrgent,
      };
      const attempt: Attempt = {
        reported: session && activityOf(session),
        waitedMs: performance.now() - dueSince,
        takeInterrupt: due === "news" ? takeInterrupt : undefined,
        onEnter() {
          if (session) updateAgent(keyOf(session), (latest) => afterWake(latest, wake));
          const repeats = due === "repeat" ? record.repeats + 1 : 0;
          save({ cued: unread, typed_at: Date.now(), repeats, held: undefined });
          forgetWait();
        },
      };
      // What started the client may go on to a shell, whose prompt can look like an agent's.
      const hasEnded =
        !session && typeof terminal.look() !== "string" && hasClientExited(pool, id, performance.timeOrigin);
      const obstacle = hasEnded ? "its client has ended" : session && whyNotTyped(session, wake.isUrgent);
      const held = obstacle ?? (await typeCue(terminal, { ...cueing, cue: wake.cue }, attempt));
      if (held !== record.held) save({ held });
      return held ? "held" : "cued";
    },
  };
}

/** Attends until no cue is held back, looking less often the longer one is. Says whether mail is still unread. */
export async function attendUntilTyped(typist: Typist, slowestMs: number, goOn: () => boolean): Promise<boolean> {
  for (const start = performance.now(); ; ) {
    const outcome = await typist.attend();
    if (outcome !== "held" || !goOn()) return outcome !== "clear";
    await sleep(Math.min(slowestMs, 100 + (performance.now() - start) / 10));
  }
}
