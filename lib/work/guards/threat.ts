/** What the shell guard finds, and what it then says. */
import type { Entry } from "../../watch-hooks/registry.ts";
import { fencedSessions, few, tagFor } from "../../watch-hooks/wording.ts";
import type { GuardedCall } from "./call.ts";

export interface Threat {
  /** Such as `git stash`. */
  command: string;
  isOverridden: boolean;
  /** Completes "would …", with `%` for whose it is, as in `discard % uncommitted work`. */
  harm: string;
  /** Completes "Instead, …". */
  instead: string;
  /** Each thing at risk. One with no holder is no session's own. */
  stakes: { holder?: Entry; what: string }[];
}

function byHolder({ stakes }: Threat): { holder?: Entry; things: string }[] {
  return [...new Set(stakes.map(({ holder }) => holder))].map((holder) => ({
    holder,
    things: few([...new Set(stakes.flatMap((stake) => (stake.holder === holder ? stake.what : [])))], 10),
  }));
}

export function refusalOf(guarded: GuardedCall, threat: Threat): string {
  const groups = byHolder(threat);
  const [{ holder: first } = {}] = groups;
  return [
    `${tagFor(guarded.self())} Nothing was run: "${threat.command}" would ${threat.harm.replace("%", "another live session's")}.`,
    fencedSessions(
      groups.map(({ holder, things }) => `${holder ? `${guarded.describe(holder)}\n  ` : ""}at risk: ${things}`),
    ),
    `Instead, ${threat.instead}`,
    ...(first ? [`Or ask that session: ${guarded.reach(first)}`] : []),
    guarded.settings.guard === "block"
      ? "No retry or override will pass while that is so."
      : "A plain retry is denied again. If that session or your user has agreed, put MW_GUARD=off in front of the command.",
  ].join("\n");
}

export function reportGoingAhead(guarded: GuardedCall, threat: Threat): void {
  const self = guarded.self();
  const act = (whose: string) => `"${threat.command}", which would ${threat.harm.replace("%", () => whose)}`;
  for (const { holder, things } of byHolder(threat)) {
    if (holder)
      guarded.tell(holder, `Session ${guarded.nameOf(self)} went ahead with ${act("your")}: ${things}. Check on that.`);
    const warning = holder
      ? `${act("the")} of session ${guarded.nameOf(holder)}: ${things}. It has been told.`
      : `${act("")}: ${things}.`;
    if (guarded.settings.guard === "notify") guarded.tell(self, `You ran ${warning}`);
  }
}
