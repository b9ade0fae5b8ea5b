/** Notes which commits and stash entries an agent's git commands made, from what they added to git's logs of its refs. */
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import type { Visit } from "../../agents/part.ts";
import { ignoring } from "../../base/errors.ts";
import { keepNotes, notesFor, remember } from "../../watch-hooks/notes.ts";
import { agentOf, type Entry } from "../../watch-hooks/registry.ts";
import { type Place, placeOf } from "../../watch-hooks/roster.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import { git } from "../git.ts";
import { gitCallsOf } from "../git-calls.ts";
import { readReftableMark } from "../git-files.ts";
import { updateDeeds } from "./deeds.ts";
import { makesCommits } from "./git-kinds.ts";
import { workRecordsOf } from "./work-records.ts";

const TAIL_BYTES = 16 * 1024;
const MAKING =
  /^\w+ (commit|cherry-pick(?!: fast)|revert|am|.*\((pick|reword|squash|fixup|edit|continue)\)|.*Merge made)/;

function tailOf(path: string): string[] {
  const fd = ignoring(["ENOENT", "EACCES"], () => openSync(path, "r"));
  if (fd === undefined) return [];
  const [buffer, start] = [Buffer.allocUnsafe(TAIL_BYTES), Math.max(0, fstatSync(fd).size - TAIL_BYTES)];
  const text = buffer.toString("utf8", 0, readSync(fd, buffer, 0, TAIL_BYTES, start));
  closeSync(fd);
  return [...text.matchAll(/^[\da-f]{40,} ([\da-f]+) .*?\t(.{0,80})/gm)]
    .map(([, id, action]) => `${id} ${action}`)
    .reverse();
}

/** The latest moves of HEAD and entries of the stash, newest first, each as its commit and then what made it. */
function logsAt({ repo_key, git_dir, repository }: Place, mayRunGit: () => boolean) {
  const [gitDir, commonDir] = [git_dir ?? "", repository ?? ""];
  if (!readReftableMark(gitDir, commonDir))
    return { head: tailOf(join(gitDir, "logs/HEAD")), stash: tailOf(join(commonDir, "logs/refs/stash")) };
  const ask = (ref: string) =>
    git(repo_key, ["log", "--walk-reflogs", "--max-count=100", "--no-show-signature", "--format=%H %gs", ref, "--"], {
      okCode: 128,
    })
      .split("\n")
      .flatMap((line) => line.slice(0, 160) || []);
  return mayRunGit() ? { head: ask("HEAD"), stash: ask("refs/stash") } : undefined;
}

/** Before the call `key`, remembers where the logs end in each checkout in which it may commit. */
export function noteTips(visit: Visit, key: string, mayRunGit: () => boolean): void {
  const folders = gitCallsOf(visit.event.tool).flatMap((call) =>
    makesCommits(call) && !call.isAstray ? call.cwd : [],
  );
  keepNotes(visit, "tips", (tip) => tip.key !== key);
  for (const place of new Map(
    [...new Set(folders)]
      .slice(0, 10)
      .map(placeOf)
      .map((place) => [place.repo_key, place]),
  ).values()) {
    const logs = place.repository && logsAt(place, mayRunGit);
    if (logs) remember(visit, "tips", { key, root: place.repo_key, head: logs.head[0], stash: logs.stash[0] });
  }
}

/** After the call `key`, records what it added to them. */
export function noteDeeds(settings: Settings, visit: Visit, self: Entry, key: string): void {
  for (const tip of notesFor(visit).tips.filter((other) => other.key === key)) {
    const place = placeOf(tip.root);
    const { head = [], stash = [] } = (place.repository && logsAt(place, () => true)) || {};
    const since = (log: string[], last: string | undefined) =>
      log.slice(0, last ? Math.max(0, log.indexOf(last)) : undefined);
    const ids = [...since(head, tip.head).filter((line) => MAKING.test(line)), ...since(stash, tip.stash)].map((line) =>
      line.replace(/ .*/, ""),
    );
    if (ids.length === 0) continue;
    updateDeeds(workRecordsOf(settings, place), (deeds) => {
      const made = ids.map((what) => ({ what, agent: agentOf(self), at: Date.now() }));
      // What two agents' overlapping calls both saw appear is in doubt, and so nobody's.
      const isDisputed = (deed: { what: string }) =>
        ids.includes(deed.what) && deeds.some(({ what, agent }) => what === deed.what && agent !== agentOf(self));
      return [...deeds, ...made].filter((deed) => !isDisputed(deed));
    });
  }
  keepNotes(visit, "tips", (tip) => tip.key !== key);
}
