/** Whose call made a change. Where that is in doubt, it is nobody's. */
import { basename } from "node:path";
import { SECOND } from "../../time.ts";
import type { Call } from "../guards/ledger.ts";

/** During a longer call, a person may well have saved a file. */
const SHORT_CALL_MS = 5 * SECOND;
/** A file's time comes from a coarser clock than ours. */
export const CLOCK_SLACK_MS = 12;

export interface Blame {
  /** The calls that were under way, and of those the ones that name the file if any does. */
  suspects: Call[];
  /** The call that answers for harm done by the change. */
  culprit?: Call;
  /** The call whose work the change is. */
  maker?: Call;
  /** The call that is its maker if it ends soon. One that was refused never does. */
  awaited?: Call;
}

export function names({ paths, named = "" }: Call, path: string): boolean {
  if (paths) return paths.includes(path);
  const [first, ...rest] = named.split(basename(path));
  return rest.some((after, at) => !/[\w.-]$/.test((at > 0 ? rest[at - 1] : first) ?? "") && !/^[\w.-]/.test(after));
}

function isPrompt({ started_at, ended_at = Date.now(), pace }: Call, changedAt: number | undefined): boolean {
  // An instant command that took long was waiting for permission, and did its work at the very end.
  const since = pace === "instant" ? (changedAt ?? ended_at) : started_at;
  return Math.abs(ended_at - since) < SHORT_CALL_MS;
}

/** Who changed `path`, at `changedAt` if that is known, while `calls` were under way. */
export function blameFor(calls: Call[], path: string, changedAt: number | undefined): Blame {
  const open = calls.filter((call) => !call.paths || names(call, path));
  const naming = open.filter((call) => names(call, path));
  const suspects = naming.length > 0 ? naming : open;
  if (new Set(open.map(({ agent }) => agent)).size !== 1) return { suspects };

  const named = naming.findLast((call) => !call.paths);
  const prompt = suspects.filter((call) => isPrompt(call, changedAt));
  const maker = named ?? prompt.findLast(({ pace }) => pace !== "idle");
  if (maker && !named && !maker.ended_at) return { suspects, culprit: maker, awaited: maker };
  const hasOneHand = new Set(suspects.map(({ subagent }) => subagent)).size === 1;
  return {
    suspects,
    culprit: maker ?? prompt.at(-1),
    maker: maker && (hasOneHand ? maker : { ...maker, subagent: undefined }),
  };
}
