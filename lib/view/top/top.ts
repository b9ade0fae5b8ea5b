/** `top`: the overview, live, until the person quits. */

import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { alertOfDialog } from "../../agents/alerts.ts";
import type { Dated } from "../../agents/journal.ts";
import type { Place } from "../../agents/place.ts";
import { recordsFolder } from "../../agents/record.ts";
import { describeError } from "../../base/errors.ts";
import { changes, stopSignal } from "../../base/follow.ts";
import { SECOND } from "../../base/time.ts";
import { type Overview, takeOverview } from "../overview.ts";
import { placeToShow } from "../scope.ts";
import { openTimeline, RECENT_BYTES } from "../timeline.ts";
import { openConsole, type Press } from "./console.ts";
import { act } from "./keys.ts";
import { screenOf } from "./layout.ts";
import type { Model } from "./model.ts";

const NOTICE_MS = 8 * SECOND;

/** What no watch tells, such as a death, shows within this time. */
const REFRESH_MS = 2 * SECOND;
/** The rest after a reading, in which a burst of changes gathers into one. */
const REST_MS = 250;
/** After a reading that found nothing new, it is this many times what that cost. */
const IDLE_REST_FACTOR = 60;
const KEPT_ENTRIES = 500;

type Reading = Pick<Model, "overview" | "traffic">;

function essenceOf({ rows, attention }: Overview): string {
  return JSON.stringify([rows.map(({ agent: _, ...row }) => row), attention]);
}

/** Calls `onReading` at once and whenever something may have changed, until `stop` aborts. */
async function follow(
  place: Place | undefined,
  onReading: (reading: Reading) => void,
  stop: AbortSignal,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  let overview = await takeOverview(place, env);
  let traffic: Dated[] = [];
  const timeline = openTimeline(() => overview.scope, RECENT_BYTES);
  const paths = () => [recordsFolder(), ...timeline.paths(), ...overview.paths].filter((path) => existsSync(path));
  for await (const _ of changes(paths, { stop, rescanMs: REFRESH_MS })) {
    const [shownBefore, usage] = [essenceOf(overview), process.cpuUsage()];
    overview = await takeOverview(place, env);
    traffic = [...traffic, ...timeline.read()].slice(-KEPT_ENTRIES);
    if (stop.aborted) return;
    onReading({ overview, traffic });
    for (const { agent, state } of overview.rows) if (agent && state === "needs-you") await alertOfDialog(agent, env);
    // Heartbeats change nothing that is shown, and among many agents they never stop.
    const { user, system } = process.cpuUsage(usage);
    const idleRestMs = Math.min((IDLE_REST_FACTOR * (user + system)) / 1000, REFRESH_MS);
    await sleep(Math.max(REST_MS, essenceOf(overview) === shownBefore ? idleRestMs : 0), undefined, {
      signal: stop,
    }).catch(() => {});
  }
}

export async function runTop(startsWithAll: boolean, env: NodeJS.ProcessEnv): Promise<void> {
  let model: Model | undefined;
  let [isAll, isOver] = [startsWithAll, false];
  let feed = new AbortController();
  let noticeAt = 0;
  /** Keys wait for the first reading, and then each for the action of the one before. */
  let begin = () => {};
  let pressed = new Promise<void>((resolve) => {
    begin = resolve;
  });
  let waiting = 0;

  function quit(): void {
    isOver = true;
    feed.abort();
  }
  function switchScope(): void {
    isAll = !isAll;
    feed.abort();
  }
  function draw(): void {
    const shown = model;

    if (shown) terminal.draw((size) => screenOf(shown, size));
  }
  async function serve(press: Press): Promise<void> {
    if (!model) return;
    model.notice = undefined;
    try {
      const text = await act({ model, env, quit, switchScope }, press);
      if (text) model.notice = { text, isFailure: false };
    } catch (error) {
      model.notice = { text: describeError(error), isFailure: true };
    }
    noticeAt = performance.now();
    // A paste is many keys, and one frame.
    if (--waiting === 0) draw();
  }
  function onPress(press: Press): void {
    waiting++;
    pressed = pressed.then(() => serve(press));
  }
  function onReading(reading: Reading): void {
    model = Object.assign(model ?? { ...reading, offset: 0, room: 1 }, reading);
    if (model.page?.kind === "log" && model.page.isAtEnd) model.page.scroll = Infinity;
    if (performance.now() - noticeAt > NOTICE_MS) model.notice = undefined;
    draw();
    begin();
  }

  stopSignal().addEventListener("abort", quit);
  using terminal = openConsole({ onPress, onUpset: draw, onClosed: quit }, env);
  while (!isOver) {
    feed = new AbortController();
    await follow(placeToShow(isAll), onReading, feed.signal, env);
  }
}
