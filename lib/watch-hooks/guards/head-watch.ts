/** Notices when HEAD or the branch moves under a session. */
import { GUARD, post } from "../mailbox.ts";
import { type Entry, updateEntry } from "../registry.ts";
import type { Settings } from "../settings.ts";
import { readHead } from "../worktrees.ts";

/**
 * Brings the session's record of HEAD up to date, and says whether HEAD had moved. The session is told of a move unless
 * a git command of its own was under way. `movesHead` says whether one is under way from now on.
 */
export function trackHead(settings: Settings, self: Entry, movesHead = self.moves_head): boolean {
  const { git_dir, repository } = self;
  if (!git_dir || !repository) return false;
  if (readHead(git_dir, repository) === self.head && !movesHead === !self.moves_head) return false;

  let hasMoved = false;
  updateEntry(settings, self.session_id, (entry) => {
    const head = readHead(git_dir, repository);
    hasMoved = head !== entry.head;
    if (hasMoved && head && entry.head && !entry.moves_head && settings.guard !== "off") {
      const text = `HEAD moved in your checkout, by no git command of yours: from ${entry.head} to ${head}. Files may have changed; "git reflog" says how.`;
      post(settings, self.session_id, GUARD, text);
    }
    return { head, moves_head: movesHead || undefined };
  });
  return hasMoved;
}
