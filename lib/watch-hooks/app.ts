/** watch-hooks as the hook driver and the installers see it. */
import type { App } from "../session/part.ts";
import { rosterPart } from "./part.ts";
import { logPath, PART_NAME, readSettings } from "./settings.ts";

export const WATCH_HOOKS: App = {
  name: PART_NAME,
  parts: [rosterPart],
  ignores: (env) => Boolean(env.MW_SUMMARY_CHILD),
  logPath: (env) => logPath(readSettings(env)),
};
