/** The three programs' parts, as the one app that `crosstalk hook` serves. */

import { mailPart } from "../chute/hook/part.ts";
import { INLINE } from "../chute/team/inline.ts";
import { COMMS } from "../comms/part.ts";
import { FRONT_DOOR, homePath } from "../session/home.ts";
import type { App } from "../session/part.ts";
import { WATCH_HOOKS } from "../watch-hooks/app.ts";

export const CROSSTALK: App = {
  name: FRONT_DOOR,
  parts: [mailPart(INLINE), ...COMMS.parts, ...WATCH_HOOKS.parts],
  ignores: WATCH_HOOKS.ignores,
  logPath: () => homePath(`${FRONT_DOOR}.log`),
};
