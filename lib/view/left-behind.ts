/** What the view shows of agents that have ended, however long ago: the files that they left uncommitted. */

import { existsSync } from "node:fs";
import { teamAt } from "../agents/place.ts";
import { type Agent, findAgent, isGone } from "../agents/record.ts";
import { few } from "../base/display.ts";
import { eachReporting } from "../base/errors.ts";
import { invocation } from "../base/launch.ts";
import { memoized } from "../base/memo.ts";
import { MAX_PATHSPECS, readStatus } from "../work/git.ts";
import { stampOfFile } from "../work/versions/copies.ts";
import { listWorkFolders, workFolder } from "../work/versions/log.ts";
import { listPresents, type Present } from "../work/versions/present.ts";
import { type Attention, emptySnapshot, type Scope, type Snapshot } from "./scope.ts";

/** No hook has seen what a person has committed since. `top` asks every second, so git runs only when a stamp has changed. */
const stillUncommitted = memoized((question: string) => {
  const [root, paths]: [string, string[]] = JSON.parse(question);
  const { states } = readStatus(root, paths.length > MAX_PATHSPECS ? undefined : paths);
  return paths.filter((path) => (states.get(path)?.kind ?? "ignored") !== "ignored");
});

/** The sentence with the command that brings `agent` back, if one can. Only a given name works from any folder. */
export function resumeAdvice(agent: Agent | undefined, { place, env }: Scope): string {
  if (!agent || !existsSync(agent.root)) return "";
  const isClear = place && !teamAt(place).some(({ name }) => name === agent.name);
  return `"${invocation(env)} resume ${isClear ? agent.name : agent.given_name}" brings it back. `;
}

function leftIn({ place, files }: Present, scope: Scope): Attention[] {
  const ids = new Set(files.flatMap(({ authors }) => authors.at(-1)?.agent || []));
  return [...ids].flatMap((id) => {
    const agent = findAgent(id);
    if (!agent || !isGone(agent) || !place.git_dir || !existsSync(place.root)) return [];
    const own = files.flatMap(({ path, authors }) => (authors.at(-1)?.agent === id ? path : []));
    const stamps = [`${place.git_dir}/index`, ...own.map((path) => `${place.root}/${path}`)].map(stampOfFile);
    const paths = stillUncommitted(JSON.stringify([place.root, own, stamps]));
    if (paths.length === 0) return [];
    const text = `${agent.name} has ended, and left uncommitted in ${place.root}: ${few(paths, 3)}`;
    const remedy = `${resumeAdvice(agent, scope)}Otherwise, commit or discard them`;
    return { kind: "abandoned", agent: agent.name, text, remedy, since: Math.max(agent.seen_at, agent.phase_at) };
  });
}

export function leftBehindSnapshot(scope: Scope): Snapshot {
  const { place, report } = scope;
  const presents = (place ? [workFolder(place)] : listWorkFolders()).flatMap((work) => listPresents(work));
  return {
    ...emptySnapshot([]),
    attention: eachReporting(presents, (present) => leftIn(present, scope), report).flat(),
  };
}
