/** `top`: the overview, live, until the person quits. */

import { setTimeout as sleep } from "node:timers/promises";
import { alertOfDialog } from "../../agents/alerts.ts";
import type { Place } from "../../agents/place.ts";
import { describeError } from "../../base/errors.ts";
import { stopSignal } from "../../base/follow.ts";
import { SECOND } from "../../base/time.ts";
import { takeOverview } from "../gather.ts";
import { placeToShow } from "../overview.ts";
import { openTimeline } from "../timeline.ts";
import { openConsole, type Press } from "./console.ts";
import { act, type Model } from "./keys.ts";
import { screenOf } from "./layout.ts";

const NOTICE_MS = 8 * SECOND;
/** The rest after a reading is this many times what that cost, within these limits. */
const REST = { factor: 80, leastMs: SECOND / 2, mostMs: 3 * SECOND };
const KEPT_ENTRIES = 500;

/** Reads everything again and again until `stop` aborts. Watching would save little: heartbeats never stop, and a death changes no file. */
async function follow(model: Model, place: Place | undefined, draw: () => void, stop: AbortSignal): Promise<void> {
  const [{ env }, readTimeline] = [model.overview, openTimeline()];
  model.traffic = [];
  while (!stop.aborted) {
    const [problems, usage]: [string[], NodeJS.CpuUsage] = [[], process.cpuUsage()];
    model.overview = await takeOverview(place, env, (problem) => problems.push(problem));
    model.traffic = [...model.traffic, ...readTimeline(model.overview)].slice(-KEPT_ENTRIES);
    model.problem = problems[0];
    if (model.page?.kind === "log" && model.page.isAtEnd) model.page.scroll = Infinity;
    if (model.notice && performance.now() - model.notice.at > NOTICE_MS) model.notice = undefined;
    draw();
    for (const { agent, state } of model.overview.rows)
      if (agent && state === "needs-you") await alertOfDialog(agent, env);
    const { user, system } = process.cpuUsage(usage);
    const restMs = Math.max(REST.leastMs, Math.min((REST.factor * (user + system)) / 1000, REST.mostMs));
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
  const overview = await takeOverview(placeToShow(isAll), env, () => {});
  const model: Model = { overview, traffic: [], offset: 0, room: 1, quit, switchScope };
  const draw = () => terminal.draw((size) => screenOf(model, size));
  using terminal = openConsole({ onPress, onUpset: draw, onClosed: quit }, env);
  while (!isOver) {
    feed = new AbortController();
    await follow(model, placeToShow(isAll), draw, feed.signal);
  }
}
