/** Tells two agents in different worktrees, once, when their changes to a file will not merge. `conflicts.json` lists those. */

import { join } from "node:path";
import { notify } from "../agents/notices.ts";
import { type Place, teamOf } from "../agents/place.ts";
import { type Agent, findAgent, liveAgent } from "../agents/record.ts";
import { fenced, headWithin } from "../base/display.ts";
import { isPresent, readDisposableJson } from "../base/files.ts";
import { shellWord } from "../base/launch.ts";
import { memoized } from "../base/memo.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { isSmallCheckout } from "./git.ts";
import type { Targets } from "./versions/calls.ts";
import { statOf } from "./versions/copies.ts";
import { updateWorkFile, workFolder } from "./versions/log.ts";
import { isRemovedCheckout, listPresents } from "./versions/present.ts";

/** Each worktree costs a few runs of git, and a copy of its index. More than this leave the client's way. */
const MAX_QUICK_RIVALS = 2;
const MAX_PATHS = 200;
const MAX_KNOWN = 200;
const MOST_LISTED = 10;

const knownSchema = schema((z) => z.array(z.object({ path: z.string(), agents: z.array(z.string()), at: z.number() })));

/** A live agent that has changed `path` in the worktree `root`, committed or not. */
interface Rival {
  root: string;
  path: string;
  agent: Agent;
}

function readKnown(place: Place): Parsed<typeof knownSchema> {
  const path = `${workFolder(place)}/conflicts.json`;
  return (isPresent(path) && readDisposableJson(path, knownSchema)) || [];
}

function findRivals({ place, paths }: Targets, self: Agent): Rival[] {
  const [wanted, agentOf] = [new Set(paths), memoized(liveAgent)];
  const mayHave = (text: string) => paths.length > 10 || paths.some((path) => text.includes(JSON.stringify(path)));
  const others = listPresents(workFolder(place), mayHave, place).filter(
    (other) => other.place.repository === place.repository,
  );
  return others.flatMap(({ place: { root }, files, settled }) =>
    [...files, ...settled]
      .filter(({ path }) => wanted.has(path))
      .flatMap(({ path, authors }) =>
        authors.flatMap(({ agent: id }) => {
          const agent = id !== self.id && agentOf(id);
          return agent ? { root, path, agent } : [];
        }),
      ),
  );
}

async function mergeAndTell(place: Place, self: Agent, rivals: Rival[]): Promise<void> {
  const { describeConflict, isWorktree, trialMerge } = await import("./conflicts.ts");
  const commonDir = place.repository ?? "";
  const roots = [...new Set(rivals.map(({ root }) => root))].filter((root) => isWorktree(root, commonDir));
  const conflicts = trialMerge(
    commonDir,
    roots.map((root) => [place.root, root]),
    [...new Set(rivals.map(({ path }) => path))],
  );
  if (conflicts.length === 0 && readKnown(place).length === 0) return;
  updateWorkFile(place, "conflicts.json", () => {
    let known = readKnown(place);
    for (const { root, path, agent } of rivals) {
      const agents = [self.id, agent.id].sort();
      const conflict = conflicts.find((found) => found.path === path && found.roots[1] === root);
      const earlier = known.find((other) => other.path === path && other.agents.join() === agents.join());
      known = [
        ...known.filter((other) => other !== earlier),
        ...(conflict ? [earlier ?? { path, agents, at: Date.now() }] : []),
      ];
      for (const [reader, other] of conflict ? [[self, agent] as const, [agent, self] as const] : []) {
        const lines = conflict && fenced("the conflict", describeConflict(conflict));
        notify(reader.id, {
          key: `conflict ${path} ${other.id}`,
          text: `Your change and that of ${other.name} will not merge. Agree on it now.\n${lines}`,
        });
      }
    }
    return known.slice(-MAX_KNOWN);
  });
}

/**
 * Trial-merges what `self` has just changed with the other worktrees in which a live agent has changed the same. If it
 * `mustBeQuick` and cannot be, it does nothing and gives the paths that are left to do.
 */
export async function warnOfConflicts(targets: Targets, self: Agent, mustBeQuick: boolean): Promise<string[]> {
  const { git_dir } = targets.place;
  const rivals = git_dir && targets.paths.length > 0 ? findRivals(targets, self) : [];
  const paths = [...new Set(rivals.map(({ path }) => path))].slice(0, MAX_PATHS);
  if (!git_dir || paths.length === 0) return [];
  if (mustBeQuick && (new Set(rivals.map(({ root }) => root)).size > MAX_QUICK_RIVALS || !isSmallCheckout(git_dir)))
    return paths;
  await mergeAndTell(
    targets.place,
    self,
    rivals.filter(({ path }) => paths.includes(path)),
  );
  return [];
}

/** Tells the live agents whose work conflicts with the `paths` that `lander` has just put on the trunk. */
export async function warnOfLanding(lander: string, siblings: Agent[], trunk: string, paths: string[]): Promise<void> {
  const { describeConflict, isWorktree, trialMerge } = await import("./conflicts.ts");
  const commonDir = siblings[0]?.repository ?? "";
  const roots = [...new Set(siblings.map(({ root }) => root))].filter((root) => isWorktree(root, commonDir));
  const pairs = roots.map((root): [string, string] => [root, `refs/heads/${trunk}`]);
  const conflicts = trialMerge(commonDir, pairs, paths.length > MAX_PATHS ? undefined : paths);
  for (const { id, root } of siblings) {
    const own = conflicts.filter((found) => found.roots[0] === root && paths.includes(found.path));
    if (own.length === 0) continue;
    const lines = fenced("the conflicts", headWithin(own.map(describeConflict).join("\n"), 3000));
    const advice = `Commit, then run: git rebase ${shellWord(trunk)}`;
    notify(id, { text: `Your work conflicts with what ${lander} has just landed. ${advice}\n${lines}` });
  }
}

interface OpenConflict {
  path: string;
  pair: [Agent, Agent];
  at: number;
}

/** The last trial merge of each file and pair, which holds for as long as neither the file nor an index changes. */
const trials = new Map<string, { stamp: string; conflicts: boolean }>();

async function stillStands({ path, pair }: OpenConflict, editedBy: (agent: Agent) => string[]): Promise<boolean> {
  if (pair.some(isRemovedCheckout)) return false;
  // Each edit has its own trial merge, so only a commit or a revert can have ended it unseen.
  if (pair.every((agent) => editedBy(agent).includes(path))) return true;
  const files = pair.flatMap(({ root, git_dir }) => [join(root, path), join(git_dir ?? "", "index")]);
  // A merge in the main checkout may resolve it too.
  files.push(join(pair[0].repository ?? "", "index"));
  const [key, stamp] = [files.join("\0"), files.map((file) => statOf(file)?.mtimeMs).join()];
  if (trials.get(key)?.stamp !== stamp) {
    const found = (await import("./conflicts.ts")).trialMerge(
      pair[0].repository ?? "",
      [[pair[0].root, pair[1].root]],
      [path],
    );
    trials.set(key, { stamp, conflicts: found.length > 0 });
  }
  return trials.get(key)?.conflicts ?? false;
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
