/** The three programs' parts, as the one app that `crosstalk hook` serves. */

import { FRONT_DOOR, homePath } from "../agents/home.ts";
import type { App } from "../agents/part.ts";
import { mailPart } from "../chute/hook/part.ts";
import { COMMS } from "../comms/part.ts";
import { WATCH_HOOKS } from "../watch-hooks/app.ts";
import { INLINE } from "./inline.ts";

export const CROSSTALK: App = {
  name: FRONT_DOOR,
  parts: [mailPart(INLINE), ...COMMS.parts, ...WATCH_HOOKS.parts],
  ignores: WATCH_HOOKS.ignores,
  logPath: () => homePath(`${FRONT_DOOR}.log`),
};
