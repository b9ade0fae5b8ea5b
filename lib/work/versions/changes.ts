/** Finds what has changed in a checkout since its inventory was written, and during whose calls. */
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Place } from "../../watch-hooks/roster.ts";
import { attempt, type Settings } from "../../watch-hooks/settings.ts";
import { MAX_PATHSPECS, readStatus, type Status, stateIn } from "../git.ts";
import type { Call, Inventory, Version, Work } from "../guards/inventory.ts";
import { type Blame, blameFor, CLOCK_SLACK_MS, clears } from "./blame.ts";
import type { Change } from "./judge.ts";
import { isSameFile, statOf, versionOf } from "./versions.ts";

/** Past this many uncommitted files, further ones are not followed. */
export const MAX_FILES = 20_000;
const UNTRACKED = { kind: "untracked", isStaged: false } as const;

export interface Question {
  /** Look only at these files, unless what happened to them calls for more. Default: at every known one. */
  paths?: string[];
  /** Ask git even if no known file calls for it. */
  asksGit?: boolean;
  /** An edit tool's call that has just written `paths`. */
  writer?: Call;
  /** The calls that have ended just now. */
  ending?: Call[];
}

export interface Findings {
  changes: Change[];
  /** Whether git listed the whole checkout, and the commit that it is at. */
  isWhole: boolean;
  head?: string;
  /** The files that are past `MAX_FILES`. */
  overflow: string[];
}

export function hasChanged(root: string, { path, seen }: Work): boolean {
  return versionOf(`${root}/${path}`).stamp !== seen?.stamp;
}

/** When `path` was last touched, by our clock. */
export function touchedAt({ root, skew = 0 }: Inventory, path: string): number | undefined {
  const stats = statOf(join(root, path));
  return stats && stats.ctimeMs - skew;
}

/** Whether `path` has been touched since git last listed the checkout. */
export function isNewerThanLook(inventory: Inventory, path: string): boolean {
  return (
    (touchedAt(inventory, path) ?? -Infinity) >= inventory.looked_at - CLOCK_SLACK_MS ||
    inventory.looked_at > Date.now()
  );
}

function isWithin(time: number, start: number, end = Date.now() + CLOCK_SLACK_MS): boolean {
  return time >= start && time <= end;
}

/** When `path` last changed. One that was deleted, or moved with its folder, shows that only in a folder's time. */
function timeOf(inventory: Inventory, path: string, now: Version): number {
  const times: number[] = [];
  for (let at = path; ; at = dirname(at)) {
    const time = touchedAt(inventory, at);
    if (time !== undefined && (at !== "." || times.length === 0)) times.push(time);
    const isTelling = time !== undefined && (now.mode === 0 || time >= inventory.looked_at - CLOCK_SLACK_MS);
    if (isTelling || at === ".") return Math.max(0, ...times);
  }
}

/** Whether `change` may have harmed work that is not its author's own. */
export function isContested({ before, blame }: Pick<Change, "before" | "blame">): boolean {
  return before?.editors.some(({ agent }) => agent !== blame.culprit?.agent) ?? false;
}

/** What git says. Outside git, or when it fails, the known files count for as long as they are there. */
function askGit(settings: Settings, place: Place, works: Work[], paths: string[] | undefined, head?: string): Status {
  const isInGit = place.git_dir && existsSync(place.git_dir) && existsSync(join(place.repo_key, ".git"));
  const status =
    isInGit &&
    attempt(settings, () =>
      readStatus(
        place.repo_key,
        paths,
        works.some((work) => work.by_tool),
      ),
    );
  if (status) return status;
  const present = works.filter(({ path, seen }) => seen?.mode === 0 || statOf(join(place.repo_key, path)));
  return { head, states: new Map(present.map(({ path, state }) => [path, state ?? UNTRACKED])) };
}

/** The changes since the last look. A known file that git now calls committed is one, with its version unchanged. */
export function findChanges(
  settings: Settings,
  place: Place,
  inventory: Inventory,
  { paths, asksGit, writer, ending = [] }: Question,
): Findings {
  const known = new Map(inventory.files.map((work) => [work.path, work]));
  const written = new Set(writer?.paths);
  const changeAt = (path: string, now = versionOf(`${inventory.root}/${path}`)): Change => {
    const before = known.get(path);
    const blameAt = (): Blame => {
      const changedAt = before?.seen && now.mode === 0 ? undefined : timeOf(inventory, path, now);
      // A known file is looked at as each call begins and ends, so only for another does the time tell the call.
      const wasOpen = (call: Call) =>
        before?.seen && inventory.is_watched
          ? !call.ended_at || ending.includes(call)
          : isWithin(changedAt ?? 0, call.started_at - CLOCK_SLACK_MS, call.ended_at) ||
            // The folder of a deleted file may have been touched again since.
            (now.mode === 0 && clears(call, path));
      return blameFor(inventory.calls.filter(wasOpen), path, changedAt);
    };
    const isUnchanged = before?.seen?.stamp === now.stamp;
    const blame =
      writer && written.has(path)
        ? { suspects: [writer], likely: [writer], culprit: writer, maker: writer }
        : isUnchanged
          ? { suspects: [], likely: [] }
          : blameAt();
    return { path, before, now: isUnchanged ? (before.seen ?? now) : now, state: before?.state, isOpen: true, blame };
  };
  const isNews = ({ path, before, now }: Change) => now !== before?.seen || written.has(path);

  const scope = paths ? [...new Set(paths)].filter((path) => known.has(path) || written.has(path)) : [...known.keys()];
  const first = asksGit && !paths ? [] : scope.map((path) => changeAt(path)).filter(isNews);
  const needsAll = first.some(
    (change) => change.before?.seen && inventory.is_watched && (change.now.mode === 0 || isContested(change)),
  );
  const isWhole = needsAll || Boolean(asksGit && (!paths || paths.length > MAX_PATHSPECS));
  if (!isWhole && !asksGit) {
    return { changes: first, isWhole, head: inventory.head, overflow: [] };
  }

  const askedAt = Date.now();
  const works = [...inventory.files, ...[...written].map((path) => ({ path, editors: [], by_tool: true }))];
  const status = askGit(settings, place, works, isWhole ? undefined : paths, inventory.head);
  const fresh = [...status.states].flatMap(([path, { kind }]) =>
    kind === "ignored" || path.endsWith("/") || known.has(path) ? [] : path,
  );
  // Git lists no ignored file as work, so one that has been moved is known only by being the same file.
  const gone = inventory.files
    .filter(({ path, state }) => state?.kind !== "tracked" && !statOf(join(inventory.root, path)))
    .slice(0, 20);
  const isMoved = (path: string) =>
    gone.some(({ seen, by_tool }) => by_tool && seen && isSameFile(seen, versionOf(join(inventory.root, path))));
  const moved = [...status.states].flatMap(([path, { kind }]) =>
    kind === "ignored" && !known.has(path) && isMoved(path) ? path : [],
  );
  const room = Math.max(0, MAX_FILES - known.size);
  const changes = [...new Set([...(isWhole ? known.keys() : []), ...scope, ...moved, ...fresh.slice(0, room)])].flatMap(
    (path) => {
      const change = changeAt(path);
      const state = stateIn(status, path);
      const counts =
        state?.kind === "ignored"
          ? (change.before?.by_tool || written.has(path) || moved.includes(path)) && change.now.mode !== 0
          : state;
      // A file that was saved while git was looking would pass for one that was reverted.
      if (!counts && isNews(change) && isWithin(touchedAt(inventory, path) ?? 0, askedAt)) return [];
      if (counts && change.before && !isNews(change)) change.before.state = state;
      return counts && !isNews(change) ? [] : { ...change, state, isOpen: Boolean(counts) };
    },
  );
  return { changes, isWhole, head: status.head, overflow: fresh.slice(room) };
}
