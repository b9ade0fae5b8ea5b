/** `top`: the overview, live, until the person quits. */
import { describeError } from "../../base/errors.ts";
import { stopSignal } from "../../base/follow.ts";
import { MINUTE, SECOND } from "../../base/time.ts";
import { placeToShow } from "../scope.ts";
import { openConsole } from "./console.ts";
import { follow, type Reading } from "./feed.ts";
import { act } from "./keys.ts";
import { screenOf } from "./layout.ts";
import type { Model } from "./model.ts";
import type { Press } from "./presses.ts";

const NOTICE_MS = 8 * SECOND;
/** How often the screen is drawn only for its ages: while some count in seconds, and once all count in minutes. */
const AGEING_MS = { young: 2 * SECOND, old: 10 * SECOND };

export async function runTop(startsWithAll: boolean, env: NodeJS.ProcessEnv): Promise<void> {
  let model: Model | undefined;
  let [isAll, isOver] = [startsWithAll, false];
  let feed = new AbortController();
  let [drawnAt, noticeAt] = [0, 0];
  /** Keys wait for the first reading, and then each for the errand of the one before. */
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
    drawnAt = performance.now();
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
    draw();
    begin();
  }
  function onTick(): void {
    const { rows = [], attention = [] } = model?.overview ?? {};
    const times = [...[...rows, ...attention].map(({ since }) => since), model?.traffic.at(-1)?.at ?? 0];
    const hasSeconds = times.some((time) => Math.abs(Date.now() - time) < MINUTE + SECOND);
    const isNoticeOld = model?.notice && performance.now() - noticeAt > NOTICE_MS;
    if (model && isNoticeOld) model.notice = undefined;
    if (isNoticeOld || performance.now() - drawnAt > AGEING_MS[hasSeconds ? "young" : "old"]) draw();
  }

  stopSignal().addEventListener("abort", quit);
  using terminal = openConsole({ onPress, onUpset: draw, onClosed: quit }, env);
  while (!isOver) {
    feed = new AbortController();
    await follow(placeToShow(isAll), { onReading, onTick }, feed.signal, env);
  }
}
