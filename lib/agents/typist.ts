/** Types cues into the terminal of an agent that only typing can wake. A PTY and a tmux pane differ only in the `Terminal`. */

import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { oneLine } from "../base/display.ts";
import { describeError, type Log, withoutRepeats } from "../base/errors.ts";
import { changes } from "../base/follow.ts";
import { SECOND } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import { stoppageOf } from "../clients/stoppage.ts";
import { textOfCells } from "../terminal/screen.ts";
import { type Attempt, type CueOptions, judgeScreen, type Terminal, typeCue } from "../terminal/typing.ts";
import { noteMissed } from "./failed-turn.ts";
import { type Agent, recordsFolder, updateAgent } from "./record.ts";
import { activityOf, afterWake, isIdle, isInTurn, whyNotWoken } from "./turn.ts";
import { whyLimited } from "./wake-limit.ts";

/** Often enough that a sender in a sandbox, which cannot see our process, finds a typist's lock renewed. */
const RESCAN_MS = 3 * SECOND;
/** A client that works animates its screen. */
const STILL_MS = 5 * SECOND;

/** A reason to type, beside the wake that the agent's waiter has left in its record. */
interface OwnCue extends Pick<Attempt, "takeInterrupt"> {
  isUrgent: boolean;
}

export interface Typing {
  terminal: Terminal;
  cueing: CueOptions;
  /** The agent at the terminal, once its hooks have enrolled it. */
  findAgent(): Agent | undefined;
  /** Where else a reason to type may appear. */
  paths?: string[];
  ownCue?(agent: Agent | undefined): OwnCue | undefined;
  /** Why nothing may be typed now, whatever the screen shows. */
  whyNot?(agent: Agent | undefined): string | undefined;
  /** Called just before a cue is submitted. */
  onEnter?(): void;
  /** Called after each look, with the reason why a cue is held back, if one is. `false` ends the typing. */
  afterLook?(held: string | undefined): boolean;
  log: Log;
}

/** Reads from the screen what the client has no hook for: its dialog about a limit, and a turn that Esc has ended. */
async function catchUp(agent: Agent, { terminal, cueing }: Typing): Promise<void> {
  const { limitDialog } = hostNamed(agent.host);
  const sight = limitDialog && isInTurn(agent) && terminal.look();
  if (!sight || typeof sight === "string") return;
  const view = await sight.view();
  const verdict = judgeScreen(view, cueing.cue, cueing.promptMark);
  const [words] = (verdict === "dialog" && limitDialog.exec(view.rows.map(textOfCells).join("\n"))) || [];
  const isResting = verdict === "empty" && Math.min(sight.stillMs, Date.now() - agent.phase_at) > STILL_MS;
  const stoppage = words ? ({ ...stoppageOf("", words), mender: "person" } as const) : undefined;
  if (stoppage || isResting) noteMissed(agent, { phase: "idle", phase_at: Date.now(), stoppage });
}

/** Why no cue should be typed for `agent` now, whatever its screen shows. One that its waiter has left is past the limits. */
function whyNotTyped(agent: Agent, own: OwnCue | undefined): string | undefined {
  const limit = !agent.due_wake && (agent.stop ? whyNotWoken(agent) : whyLimited(agent, own ?? {}));
  return limit || (agent.phase === "woken" && !isIdle(agent) ? "the last cue has not begun its turn" : undefined);
}

/** Types the cue that is due, if any. Gives the reason why it must wait. */
async function typeIfDue(typing: Typing, dueSince: number): Promise<string | undefined> {
  const agent = typing.findAgent();
  if (agent) await catchUp(agent, typing);
  const [own, left] = [typing.ownCue?.(agent), agent?.due_wake];
  if (!own && !left) return undefined;
  const cue = (!own && left?.cue) || typing.cueing.cue;
  const wake = { reasons: agent?.woken_for ?? [], ...left, cue, isUrgent: left?.isUrgent || own?.isUrgent };
  const obstacle = typing.whyNot?.(agent) ?? (agent && whyNotTyped(agent, own));
  return (
    obstacle ??
    typeCue(
      typing.terminal,
      { ...typing.cueing, cue: oneLine(cue, 4000) },
      {
        reported: agent && activityOf(agent),
        waitedMs: performance.now() - dueSince,
        takeInterrupt: own?.takeInterrupt,
        onEnter() {
          if (agent) updateAgent(agent.id, (latest) => afterWake(latest, wake));
          typing.onEnter?.();
        },
      },
    )
  );
}

/** Types each cue as it falls due, until `stop`. No failure here may cost the person their session. */
export async function typeCues(typing: Typing, stop: AbortSignal): Promise<void> {
  const log = withoutRepeats(typing.log);
  const paths = () => [...(typing.paths ?? []), ...(existsSync(recordsFolder()) ? [recordsFolder()] : [])];
  for await (const _ of changes(paths, { stop, rescanMs: RESCAN_MS })) {
    try {
      for (const since = performance.now(); !stop.aborted; ) {
        const held = await typeIfDue(typing, since);
        if (stop.aborted || typing.afterLook?.(held) === false) return;
        if (!held) break;
        await sleep(Math.min(SECOND / 2, 100 + (performance.now() - since) / 10));
      }
    } catch (error) {
      log(describeError(error));
      await sleep(SECOND);
    }
  }
}
