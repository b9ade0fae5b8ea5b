/** Tells two agents in different worktrees, once, when their changes to a file will not merge. `conflicts.json` lists those. */

import { notify } from "../agents/notices.ts";
import { type Place, teamOf } from "../agents/place.ts";
import { type Agent, findAgent, liveAgent } from "../agents/record.ts";
import { fenced, headWithin } from "../base/display.ts";
import { shellWord } from "../base/launch.ts";
import { askedUntilChanged, memoized } from "../base/memo.ts";
import { isSmallCheckout } from "./git.ts";
import type { Targets } from "./versions/calls.ts";
import { stampOfFile } from "./versions/copies.ts";
import { readList, updateWorkFile, workFolder } from "./versions/log.ts";
import { isRemovedCheckout, listPresents } from "./versions/present.ts";

/** Each worktree costs a few runs of git, and a copy of its index. More than this leave the client's way. */
const MAX_QUICK_RIVALS = 2;
const MAX_PATHS = 200;
const MAX_KNOWN = 200;
const MOST_LISTED = 10;

/** A conflict that two agents were told of. */
type Known = { path: string; agents: string[]; at: number };

const loadConflicts = () => import("./conflicts.ts");

function readKnown(place: Place): Known[] {
  return readList(`${workFolder(place)}/conflicts.json`);
}

/** The live agents that have changed one of the `paths` in another worktree, committed or not. */
function findRivals({ place, paths }: Targets, self: Agent): { root: string; path: string; agent: Agent }[] {
  const wanted = new Set(paths);
  const agentOf = memoized((id: string) => (id !== self.id && liveAgent(id)) || []);
  const mayHave = (text: string) => paths.length > 10 || paths.some((path) => text.includes(JSON.stringify(path)));
  return listPresents(workFolder(place), mayHave).flatMap(({ place: { root, repository }, files, settled }) => {
    const works =
      root !== place.root && repository === place.repository
        ? [...files, ...settled].filter(({ path }) => wanted.has(path))
        : [];
    return works.flatMap(({ path, authors }) =>
      authors.flatMap(({ agent }) => agentOf(agent)).map((agent) => ({ root, path, agent })),
    );
  });
}

/**
 * Trial-merges what `self` has just changed with the other worktrees in which a live agent has changed the same. If it
 * `mustBeQuick` and cannot be, it does nothing and gives the paths that are left to do.
 */
export async function warnOfConflicts(targets: Targets, self: Agent, mustBeQuick: boolean): Promise<string[]> {
  const { place } = targets;
  const rivals = findRivals(targets, self);
  const paths = [...new Set(rivals.map(({ path }) => path))].slice(0, MAX_PATHS);
  const pairs = [...new Set(rivals.map(({ root }) => root))].map((root): [string, string] => [place.root, root]);
  if (!place.git_dir || !place.repository || paths.length === 0) return [];
  if (mustBeQuick && (pairs.length > MAX_QUICK_RIVALS || !isSmallCheckout(place.git_dir))) return paths;
  const { describeConflict, trialMerge } = await loadConflicts();
  const conflicts = trialMerge(place.repository, pairs, paths);
  if (conflicts.length === 0 && readKnown(place).length === 0) return [];
  updateWorkFile<Known>(place, "conflicts.json", (stored) => {
    const known = new Map(stored.map((entry) => [`${entry.agents} ${entry.path}`, entry]));
    for (const { root, path, agent } of rivals.filter((rival) => paths.includes(rival.path))) {
      const agents = [self.id, agent.id].sort();
      const key = `${agents} ${path}`;
      const conflict = conflicts.find((found) => found.path === path && found.roots[1] === root);
      if (!conflict) known.delete(key);
      if (!conflict) continue;
      known.set(key, known.get(key) ?? { path, agents, at: Date.now() });
      const lines = fenced("the conflict", describeConflict(conflict));
      for (const [reader, other] of [[self, agent] as const, [agent, self] as const]) {
        const text = `Your change and that of ${other.name} will not merge. Agree on it now.\n${lines}`;
        notify(reader.id, { key: `conflict ${path} ${other.id}`, text });
      }
    }
    return [...known.values()].slice(-MAX_KNOWN);
  });
  return [];
}

/** Tells the live agents whose work conflicts with the `paths` that `lander` has just put on the trunk. */
export async function warnOfLanding(lander: string, siblings: Agent[], trunk: string, paths: string[]): Promise<void> {
  const { describeConflict, trialMerge } = await loadConflicts();
  const pairs = [...new Set(siblings.map(({ root }) => root))].map((root): [string, string] => [
    root,
    `refs/heads/${trunk}`,
  ]);
  const conflicts = trialMerge(siblings[0]?.repository ?? "", pairs, paths.length > MAX_PATHS ? undefined : paths);
  for (const { id, root } of siblings) {
    const own = conflicts.filter((found) => found.roots[0] === root && paths.includes(found.path));
    if (own.length === 0) continue;
    const lines = fenced("the conflicts", headWithin(own.map(describeConflict).join("\n"), 3000));
    const advice = `Commit, then run: git rebase ${shellWord(trunk)}`;
    notify(id, { text: `Your work conflicts with what ${lander} has just landed. ${advice}\n${lines}` });
  }
}

type OpenConflict = { path: string; pair: [Agent, Agent]; at: number };

async function stillStands({ path, pair }: OpenConflict, editedBy: (agent: Agent) => string[]): Promise<boolean> {
  if (pair.some(isRemovedCheckout)) return false;
  // Each edit has its own trial merge, so only a commit or a revert can have ended it unseen.
  if (pair.every((agent) => editedBy(agent).includes(path))) return true;
  // A merge in the main checkout may resolve it too.
  const [{ root, repository = "" }, other] = pair;
  const files = pair.flatMap((agent) => [`${agent.root}/${path}`, `${agent.git_dir}/index`]);
  const ask = async () => (await loadConflicts()).trialMerge(repository, [[root, other.root]], [path]).length > 0;
  const stamps = [...files, `${repository}/index`].map(stampOfFile);
  return askedUntilChanged(`conflict ${root} ${other.root} ${path}`, stamps, ask);
}

/** The latest conflicts that the teams of `agents` were told of, at a cost that a live view can bear. They outlast a session. */
export async function openConflicts(agents: Agent[], editedBy: (agent: Agent) => string[]): Promise<OpenConflict[]> {
  const known = [...new Map(agents.map((agent) => [teamOf(agent), agent])).values()].flatMap(readKnown);
  const live = known.flatMap(({ path, agents: ids, at }): OpenConflict[] => {
    const [one, other] = ids.map((id) => agents.find((agent) => agent.id === id) ?? findAgent(id));
    return one && other && one.root !== other.root ? [{ path, pair: [one, other], at }] : [];
  });
  const latest = live.sort((a, b) => b.at - a.at).slice(0, MOST_LISTED);
  const verdicts = await Promise.all(latest.map((conflict) => stillStands(conflict, editedBy)));
  return latest.filter((_, at) => verdicts[at]);
}
