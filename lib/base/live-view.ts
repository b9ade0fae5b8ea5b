/** Shows a report until stopped: redrawn in place on a terminal, else printed anew whenever it changes. */
import { safeJson } from "./display.ts";
import { changes, stopSignal } from "./follow.ts";
import { print } from "./output.ts";
import { SECOND } from "./time.ts";

export interface LiveView<State> {
  paths: string[];
  read(): State | Promise<State>;
  /** Without this, each new state is one line of JSON. */
  render?(state: State): string;
}

export async function showLive<State>({ paths, read, render }: LiveView<State>): Promise<void> {
  const isScreen = render && process.stdout.isTTY;
  let shown = "";
  for await (const _ of changes(paths, { stop: stopSignal(), rescanMs: SECOND })) {
    const state = await read();
    const json = safeJson(state);
    // A screen also shows ages, which move when nothing else does.
    if (isScreen) print(`\x1b[H\x1b[J${render(state)}`);
    else if (json !== shown) print(render ? `${render(state)}\n` : json);
    shown = json;
  }
}
