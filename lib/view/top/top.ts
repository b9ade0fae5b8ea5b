/** `top`: the overview, live, until the person quits. */

import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { alertOfDialog } from "../../agents/alerts.ts";
import type { Place } from "../../agents/place.ts";
import { describeError } from "../../base/errors.ts";
import { changes, stopSignal } from "../../base/follow.ts";
import { SECOND } from "../../base/time.ts";
import { type Overview, takeOverview } from "../overview.ts";
import { placeToShow } from "../scope.ts";
import { openTimeline } from "../timeline.ts";
import { openConsole, type Press } from "./console.ts";
import { act, type Model } from "./keys.ts";
import { screenOf } from "./layout.ts";

const NOTICE_MS = 8 * SECOND;
/** What no watch tells, such as a death, shows within this time. */
const REFRESH_MS = 2 * SECOND;
/** The rest after a reading, in which a burst of changes gathers into one. */
const REST_MS = 250;
/** After a reading that found nothing new, it is this many times what that cost. */
const IDLE_REST_FACTOR = 100;
const KEPT_ENTRIES = 500;

function essenceOf({ rows, attention }: Overview): string {
  return JSON.stringify([rows.map((row) => ({ ...row, agent: undefined })), attention]);
}

/** Brings `model` up to date at once and whenever something may have changed, until `stop` aborts. */
async function follow(model: Model, place: Place | undefined, draw: () => void, stop: AbortSignal): Promise<void> {
  const [{ env }, readTimeline] = [model.overview.scope, openTimeline()];
  const paths = () => model.overview.paths.filter((path) => existsSync(path));
  model.traffic = [];
  for await (const _ of changes(paths, { stop, rescanMs: REFRESH_MS })) {
    const [shownBefore, usage] = [essenceOf(model.overview), process.cpuUsage()];
    model.overview = await takeOverview(place, env);
    model.traffic = [...model.traffic, ...readTimeline(model.overview.scope)].slice(-KEPT_ENTRIES);
    if (model.page?.kind === "log" && model.page.isAtEnd) model.page.scroll = Infinity;
    if (model.notice && performance.now() - model.notice.at > NOTICE_MS) model.notice = undefined;
    draw();
    for (const { agent, state } of model.overview.rows)
      if (agent && state === "needs-you") await alertOfDialog(agent, env);
    // Heartbeats change nothing that is shown, and among many agents they never stop.
    const { user, system } = process.cpuUsage(usage);
    const idleRestMs = Math.min((IDLE_REST_FACTOR * (user + system)) / 1000, REFRESH_MS);
    const restMs = Math.max(REST_MS, essenceOf(model.overview) === shownBefore ? idleRestMs : 0);
    await sleep(restMs, undefined, { signal: stop }).catch(() => {});
  }
}

export async function runTop(startsWithAll: boolean, env: NodeJS.ProcessEnv): Promise<void> {
  let [isAll, isOver, feed] = [startsWithAll, false, new AbortController()];
  /** Each key waits for the action of the one before. */
  let [pressed, waiting] = [Promise.resolve(), 0];

  function quit(): void {
    isOver = true;
    feed.abort();
  }
  function switchScope(): void {
    isAll = !isAll;
    feed.abort();
  }
  async function serve(press: Press): Promise<void> {
    const tell = (text: string | undefined, isFailure = false) =>
      text ? { text, isFailure, at: performance.now() } : undefined;
    model.notice = await act(model, press).then(tell, (error) => tell(describeError(error), true));
    // A paste is many keys, and one frame.
    if (--waiting === 0) draw();
  }
  function onPress(press: Press): void {
    waiting++;
    pressed = pressed.then(() => serve(press));
  }

  stopSignal().addEventListener("abort", quit);
  const overview = await takeOverview(placeToShow(isAll), env);
  const model: Model = { overview, traffic: [], offset: 0, room: 1, quit, switchScope };
  const draw = () => terminal.draw((size) => screenOf(model, size));
  using terminal = openConsole({ onPress, onUpset: draw, onClosed: quit }, env);
  while (!isOver) {
    feed = new AbortController();
    await follow(model, placeToShow(isAll), draw, feed.signal);
  }
}
