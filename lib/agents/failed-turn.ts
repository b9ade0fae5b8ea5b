/** What follows a turn that came to no proper end: it is put on record, and what its model never saw is given again. */

import { moveFile } from "../base/files.ts";
import type { Missed, Stoppage } from "../clients/host.ts";
import { noteInJournal } from "./journal.ts";
import { notify } from "./notices.ts";
import { tag } from "./part.ts";
import { teamOf } from "./place.ts";
import { type Agent, updateAgent } from "./record.ts";
import { afterStoppage, describeStop } from "./stop.ts";

const CUE = "What you were told before an error follows again.";

/** Call it before the record takes `stoppage`. */
export function noteStoppage(agent: Agent, stoppage: Stoppage): void {
  for (const given of agent.given ?? []) {
    if (typeof given === "string") notify(agent.id, { text: given.replace(`${tag()} `, ""), cue: CUE });
    else moveFile(...given);
  }
  const { stop } = afterStoppage(agent, stoppage);
  if (stop && !agent.stop)
    noteInJournal({ kind: "stop", agent: agent.name, text: describeStop(stop), team: teamOf(agent) });
}

/** Records what no hook has reported, unless one has spoken since `agent` was read, and so knows better. */
export function noteMissed(agent: Agent, { stoppage, ...fields }: Missed): void {
  updateAgent(agent.id, (latest) => {
    if (latest.phase_at !== agent.phase_at) return latest;
    if (stoppage) noteStoppage(latest, stoppage);
    return { ...(stoppage ? afterStoppage(latest, stoppage) : latest), ...fields };
  });
}
