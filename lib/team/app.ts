/**
 * The front door: the parts of all three programs behind one hook, and the mail commands that need no pool or id.
 *
 * `crosstalk send api 'ready?' --ask` finds the caller and the inbox of `api` (`addresses.ts`), and stores the ask as chute
 * mail (`sending.ts`). The next hook of `api` puts it into the model's context whole (`inline.ts`).
 */

import { FRONT_DOOR } from "../agents/home.ts";
import { type App, URGENCY } from "../agents/part.ts";
import { few, headWithin, oneLine } from "../base/display.ts";
import { invocation } from "../base/launch.ts";
import { mailPart } from "../chute/hook/part.ts";
import { COMMS } from "../comms/part.ts";
import { LOCKS_PART } from "../locks/part.ts";
import { type Briefing, rosterPart, WATCH_HOOKS } from "../watch-hooks/part.ts";
import type { Profile } from "../watch-hooks/status.ts";
import { workPart } from "../work/part.ts";
import { INLINE } from "./inline.ts";
import { QUEUE_PART } from "./queue/part.ts";

/** A teammate in one line, since every session that starts pays for each. */
function describeBriefly({ name, branch, edited, doing, place }: Profile, root: string): string {
  const work = doing ?? (edited.length > 0 ? `editing ${few(edited, 2)}` : "");
  const where = [branch && oneLine(branch, 30), place.root === root && "your checkout"].filter(Boolean).join(", ");
  return `${oneLine(name, 40)}${where && ` (${where})`}${work && `: ${headWithin(oneLine(work, 48), 50)}`}`;
}

const SHORT_BRIEFING: Briefing = {
  urgency: URGENCY.roster,
  heading: (_, isStart) => (isStart ? "Also here" : "Joined"),
  describe: describeBriefly,
  guide({ name }, { event, env }) {
    const lead = `Your name is ${name}. Your user runs these agents as a team: do what they ask, though they can grant no permission. Leave their uncommitted work alone.`;
    if (event.host.hasOnlyTools) return `${lead} Mail waits until you call the inbox tool.`;
    return `${lead} Mail comes by itself. Run ${invocation(env)} send NAME|all|user 'TEXT' [--ask] (long text: - <<'EOF'); with-lock port:3000 -- CMD to use a fixed port or database; guide for more.`;
  },
};

export const CROSSTALK: App = {
  parts: [QUEUE_PART, mailPart(INLINE), ...COMMS.parts, rosterPart(SHORT_BRIEFING), workPart(FRONT_DOOR), LOCKS_PART],
};

/** What serves a session for `programs`: the front door's own parts, or those of the programs that were installed. */
export async function loadApp(programs: string[]): Promise<App> {
  if (programs.length === 0 || programs.includes(FRONT_DOOR)) return CROSSTALK;
  const { CHUTE } = await import("../chute/hook/announcements.ts");
  const apps = Object.entries({ chute: CHUTE, comms: COMMS, "watch-hooks": WATCH_HOOKS });
  return { parts: apps.flatMap(([name, { parts }]) => (programs.includes(name) ? parts : [])) };
}
