/** Notices when HEAD or the branch moves under a session. */
import { GUARD, post } from "../../watch-hooks/mailbox.ts";
import { type Entry, updateEntry } from "../../watch-hooks/registry.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import { askBranch, askCommit } from "../git.ts";
import { describeHead, readHead, readReftableMark } from "../git-files.ts";

/**
 * Brings the session's record of HEAD up to date. The session is told of a move unless a git command of its own was under
 * way. `movesHead` says whether one is under way from now on. Git is run only in a reftable repository, and with `hasCompany`.
 */
export function trackHead(
  settings: Settings,
  self: Entry,
  hasCompany: () => boolean,
  movesHead = self.moves_head,
): void {
  const { git_dir, repository, repo_key } = self;
  if (!git_dir || !repository) return;
  const isSame = readHead(git_dir, repository) === self.head;
  const head_mark = isSame && self.head ? undefined : readReftableMark(git_dir, repository);
  const isKnown = head_mark ? head_mark === self.head_mark && (self.head || !hasCompany()) : isSame;
  if (isKnown && !movesHead === !self.moves_head) return;

  const asked = head_mark && hasCompany() ? describeHead(askBranch(repo_key), askCommit(repo_key, "HEAD")) : undefined;
  updateEntry(settings, self.session_id, (entry) => {
    const head = asked ?? readHead(git_dir, repository);
    if (head !== entry.head && head && entry.head && !entry.moves_head && settings.guard !== "off") {
      const text = `HEAD moved in your checkout, by no git command of yours: from ${entry.head} to ${head}. Files may have changed; "git reflog" says how.`;
      post(settings, self.session_id, GUARD, text);
    }
    return { head, head_mark, moves_head: movesHead || undefined };
  });
}
