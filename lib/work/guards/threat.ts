/** What the shell guard finds, and what it then says. */

import { tag } from "../../agents/part.ts";
import { fencedList, few } from "../../base/display.ts";
import type { GuardedCall, Holder } from "./call.ts";

export interface Threat {
  /** Such as `git stash`. */
  command: string;
  isOverridden: boolean;
  /** Completes "would …", with `%` for whose it is, as in `discard % uncommitted work`. */
  harm: string;
  /** Completes "Instead, …". */
  instead: string;
  /** Each thing at risk. One with no holder is no session's own. */
  stakes: { holder?: Holder; what: string }[];
}

function byHolder({ stakes }: Threat): { holder?: Holder; things: string }[] {
  return [...new Set(stakes.map(({ holder }) => holder))].map((holder) => ({
    holder,
    things: few([...new Set(stakes.flatMap((stake) => (stake.holder === holder ? stake.what : [])))], 10),
  }));
}

export function refusalOfThreat(guarded: GuardedCall, threat: Threat): string {
  const groups = byHolder(threat);
  const [{ holder: first } = {}] = groups;
  return [
    `${tag()} Nothing was run: "${threat.command}" would ${threat.harm.replace("%", "another live session's")}.`,
    fencedList(
      "sibling sessions",
      groups.map(({ holder, things }) => `${holder ? `${guarded.describe(holder)}\n  ` : ""}at risk: ${things}`),
    ),
    `Instead, ${threat.instead}`,
    ...(first ? [`Or ask that session: ${guarded.reach(first)}`] : []),
    guarded.mode === "block"
      ? "No retry or override will pass while that is so."
      : "A plain retry is denied again. If that session or your user has agreed, put MW_GUARD=off in front of the command.",
  ].join("\n");
}

export function reportGoingAhead(guarded: GuardedCall, threat: Threat): void {
  const act = (whose: string) => `"${threat.command}", which would ${threat.harm.replace("%", () => whose)}`;
  for (const { holder, things } of byHolder(threat)) {
    if (holder)
      guarded.tell(holder, `Session ${guarded.agent.name} went ahead with ${act("your")}: ${things}. Check on that.`);
    const warning = holder
      ? `${act("the")} of session ${holder.name}: ${things}. It has been told.`
      : `${act("")}: ${things}.`;
    if (guarded.mode === "notify") guarded.tell(guarded.agent, `You ran ${warning}`);
  }
}
