/** Types cues into the terminal of an agent that only typing can wake. A PTY and a tmux pane differ only in the `Terminal`. */

import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { oneLine } from "../base/display.ts";
import { describeError, type Log } from "../base/errors.ts";
import { changes } from "../base/follow.ts";
import { memoized } from "../base/memo.ts";
import { SECOND } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import { stoppageOf } from "../clients/event.ts";
import { textOfCells } from "../terminal/screen.ts";
import {
  type Attempt,
  type CueOptions,
  judgeScreen,
  STILL_MEANS_IDLE_MS,
  type Terminal,
  typeCue,
} from "../terminal/typing.ts";
import { noteMissed } from "./failed-turn.ts";
import { type Agent, recordsFolder, updateAgent } from "./record.ts";
import { activityOf, afterWake, isIdle, isInTurn, whyNotWoken } from "./turn.ts";
import { whyLimited } from "./wake-limit.ts";

/** Often enough that a sender in a sandbox, which cannot see our process, finds a typist's lock renewed. */
const RESCAN_MS = 3 * SECOND;

/** What the caller adds to the wake that the agent's waiter may have left in its record. */
interface OwnCue extends Pick<Attempt, "takeInterrupt" | "onEnter"> {
  isDue: boolean;
  isUrgent: boolean;
}

/** Reads from the screen what the client has no hook for: its dialog about a limit, and a turn that Esc has ended. */
async function catchUp(agent: Agent, terminal: Terminal, cueing: CueOptions): Promise<void> {
  const { limitDialog } = hostNamed(agent.host);
  const sight = limitDialog && isInTurn(agent) && terminal.look();
  if (!sight || typeof sight === "string") return;
  const view = await sight.view();
  const verdict = judgeScreen(view, cueing.cue, cueing.promptMark);
  const [words] = (verdict === "dialog" && limitDialog.exec(view.rows.map(textOfCells).join("\n"))) || [];
  const isResting = verdict === "empty" && Math.min(sight.stillMs, Date.now() - agent.phase_at) > STILL_MEANS_IDLE_MS;
  const stoppage = words ? ({ ...stoppageOf("", words), mender: "person" } as const) : undefined;
  if (stoppage || isResting) noteMissed(agent, { phase: "idle", phase_at: Date.now(), stoppage });
}

/** Why no cue should be typed for `agent` now, whatever its screen shows. One that its waiter has left is past the limits. */
function whyNotTyped(agent: Agent, own: OwnCue | undefined): string | undefined {
  const limit = !agent.due_wake && (agent.stop ? whyNotWoken(agent) : whyLimited(agent, own ?? {}));
  return limit || (agent.phase === "woken" && !isIdle(agent) ? "the last cue has not begun its turn" : undefined);
}

/** Types the cue that is due, if any, for the `agent` that hooks have enrolled at `terminal`. Gives the reason why it must wait. */
export async function typeIfDue(
  terminal: Terminal,
  cueing: CueOptions,
  agent: Agent | undefined,
  waitedMs: number,
  own?: OwnCue,
): Promise<string | undefined> {
  if (agent) await catchUp(agent, terminal, cueing);
  const left = agent?.due_wake;
  if (!own?.isDue && !left) return undefined;
  const cue = oneLine((!own?.isDue && left?.cue) || cueing.cue, 4000);
  const wake = { reasons: agent?.woken_for ?? [], ...left, cue, isUrgent: left?.isUrgent || own?.isUrgent };
  function onEnter(): void {
    if (agent) updateAgent(agent.id, (latest) => afterWake(latest, wake));
    own?.onEnter();
  }
  const attempt = { reported: agent && activityOf(agent), waitedMs, takeInterrupt: own?.takeInterrupt, onEnter };
  return (agent && whyNotTyped(agent, own)) ?? typeCue(terminal, { ...cueing, cue }, attempt);
}

/**
 * Calls `look` whenever a cue may have fallen due, by an agent's record or by `paths`, and again for as long as it gives a
 * reason to wait. It ends with `stop`, or once `look` gives `false`. No failure here may cost the person their session.
 */
export async function keepTyping(
  paths: string[],
  stop: AbortSignal,
  logAll: Log,
  look: (waitedMs: number) => Promise<string | undefined | false>,
): Promise<void> {
  const log = memoized(logAll);
  const watched = () => [...paths, ...(existsSync(recordsFolder()) ? [recordsFolder()] : [])];
  for await (const _ of changes(watched, { stop, rescanMs: RESCAN_MS })) {
    try {
      for (const since = performance.now(); !stop.aborted; ) {
        const held = await look(performance.now() - since);
        if (held === false) return;
        if (!held) break;
        await sleep(Math.min(SECOND / 2, 100 + (performance.now() - since) / 10));
      }
    } catch (error) {
      log(describeError(error));
      await sleep(SECOND);
    }
  }
}
