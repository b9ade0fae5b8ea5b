/** Passes the work of a task's former assignee to its successor, who may be known only when the queue hands it out. */

import { teamOf } from "../../agents/place.ts";
import type { Agent } from "../../agents/record.ts";
import { counted, few } from "../../base/display.ts";
import { attempt } from "../../base/errors.ts";
import { warn } from "../../base/output.ts";
import { lastAgentOf } from "../../chute/agents/sessions.ts";
import { type Task, tasksGivenTo } from "../../chute/tasks/task.ts";
import { changeQueue } from "../../locks/queue.ts";
import { unlandedCommits } from "../../work/trunk.ts";
import { type Author, isRemovedCheckout, readPresent, updatePresent } from "../../work/versions/present.ts";

/** Gives `heir` the claims that `former` has made `since`, and in one checkout its uncommitted files. Says where the work is. */
function passWork(former: Agent, heir: Agent, since: number): string {
  changeQueue(({ tickets }) => {
    const claims = tickets.filter(({ owner, globs, state }) => owner.id === former.id && globs && state === "held");
    for (const claim of claims.filter((one) => one.since >= since && one.team === teamOf(heir)))
      claim.owner = { ...claim.owner, id: heir.id, name: heir.name };
  });
  const isFormers = ({ agent, at }: Author) => agent === former.id && at >= since;
  const paths = readPresent(former).files.flatMap(({ path, authors }) => (authors.some(isFormers) ? path : []));
  if (former.root !== heir.root) {
    const commits = isRemovedCheckout(former) ? [] : unlandedCommits(former);
    return [
      `${former.name} worked in ${former.root}${paths.length > 0 ? `, where this is uncommitted: ${few(paths, 50)}` : ""}`,
      commits.length > 0 &&
        `It has ${counted(commits.length, "commit")} that the trunk lacks. To build on that: git merge ${commits[0]}`,
    ]
      .filter(Boolean)
      .join("\n");
  }
  if (paths.length === 0) return "";
  updatePresent(former, ({ files }) => {
    for (const author of files.flatMap(({ authors }) => authors.filter(isFormers)))
      Object.assign(author, { agent: heir.id, name: heir.name, subagent: undefined });
  });
  return `The uncommitted work of ${former.name} is yours now: ${few(paths, 50)}`;
}

/** `from` and `to` are ids in the pool of `task`. */
export function passWorkOn({ id, pool, ask }: Task, from: string, to: string): string {
  const [former, heir] = [from, to].map((inbox) => lastAgentOf({ pool, id: inbox }));
  // What it did before this task may be for another that it keeps.
  const since = tasksGivenTo({ pool, id: from }).some((other) => other.id !== id) ? Date.parse(ask.sent_at) : 0;
  return (former && heir && former.id !== heir.id && attempt(warn, () => passWork(former, heir, since))) || "";
}
