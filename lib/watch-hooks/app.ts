import type { App, Part } from "../agents/part.ts";
import { makeDirectory } from "../base/files.ts";
import { attendLocks, isInvolved, lockWakes, lookAtLocks } from "../locks/part.ts";
import { queueFolder } from "../locks/paths.ts";
import { rosterPart } from "./part.ts";
import { attempt, logPath, PART_NAME, readSettings } from "./settings.ts";

/** A program has one part, so locks join the roster's. Trouble with them stops neither mail nor guards. */
const part: Part = {
  ...rosterPart,
  async attend(visit) {
    // The roster comes first: a lock lasts only while its holder is on it.
    const news = await rosterPart.attend(visit);
    return [...news, ...(attempt(readSettings(visit.env), () => attendLocks(visit)) ?? [])];
  },
  signs(agent, env) {
    const signs = rosterPart.signs?.(agent, env) ?? { paths: rosterPart.lookout(agent, env)?.paths ?? [] };
    // Every call of a holder counts as activity, and takes up a lock that it was offered.
    const isUrgent = signs.isUrgent || isInvolved(agent, env);
    return { ...signs, paths: [...signs.paths, queueFolder(readSettings(env))], isUrgent };
  },
  lookout(agent, env) {
    const [roster, settings] = [rosterPart.lookout(agent, env), readSettings(env)];
    const look = () => attempt(settings, () => lookAtLocks(agent, env));
    return {
      paths: [...(roster?.paths ?? []), queueFolder(settings)],
      keepAlive() {
        roster?.keepAlive?.();
        // A folder that is missing cannot be watched, only polled.
        makeDirectory(queueFolder(settings));
        look();
      },
      wakes: () => [...(roster?.wakes() ?? []), ...(attempt(settings, () => lockWakes(agent, env)) ?? [])],
      onDeath() {
        look();
        roster?.onDeath?.();
      },
    };
  },
};

export const WATCH_HOOKS: App = {
  name: PART_NAME,
  parts: [part],
  ignores: (env) => Boolean(env.MW_SUMMARY_CHILD),
  logPath: (env) => logPath(readSettings(env)),
};
