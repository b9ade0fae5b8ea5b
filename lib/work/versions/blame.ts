/** Whose call made a change. Where that is in doubt, it is nobody's. */
import { basename } from "node:path";
import { covers } from "../../base/glob.ts";
import { SECOND } from "../../base/time.ts";
import type { Call } from "../guards/inventory.ts";

/** During a longer call, a person may well have saved a file. */
const SHORT_CALL_MS = 5 * SECOND;
/** A change this soon after the start of a call that aims at the file is taken for that call's. */
const FIRST_MOMENTS_MS = 2 * SECOND;
/** A file's time comes from a coarser clock than ours. */
export const CLOCK_SLACK_MS = 12;

export interface Blame {
  /** The calls that were under way, less those that another's aim at the file clears of suspicion. */
  suspects: Call[];
  /** The suspects that aim at the file, or are short and no test run. With none, a person probably saved it. */
  likely: Call[];
  /** The one agent of those, unless its call may yet turn out long, or to have been refused. */
  hand?: string;
  /** The call that answers for harm done by the change. */
  culprit?: Call;
  /** The call whose work the change is. */
  maker?: Call;
  /** The call that is its maker if it ends soon. One that was refused never does. */
  awaited?: Call;
}

/** Whether the call's text has the file's name, with no folder before it that is another's. */
function names({ paths, named = "" }: Call, path: string): boolean {
  if (paths) return paths.includes(path);
  const name = basename(path);
  const [first = "", ...rest] = named.split(name);
  return rest.some((after, at) => {
    const lead = ((rest[at - 1] ?? first).split(/[^\w./-]/).at(-1) ?? "").replace(/^(\.*\/)+/, "");
    const [typed, real] = [`/${lead}${name}`, `/${path}`];
    return !/^[\w.-]/.test(after) && /(^|\/)$/.test(lead) && (real.endsWith(typed) || typed.endsWith(real));
  });
}

export function clears(call: Call, path: string): boolean {
  return call.clears?.some((glob) => covers(glob, path)) ?? false;
}

function isPrompt({ started_at, ended_at = Date.now(), pace }: Call, changedAt: number | undefined): boolean {
  // An instant command that took long was waiting for permission, and did its work at the very end.
  const since = pace === "instant" ? (changedAt ?? ended_at) : started_at;
  return Math.abs(ended_at - since) < SHORT_CALL_MS;
}

/** The agent that made all of the `calls`, if there are any and one did. */
export function soleAgentOf([first, ...rest]: Call[]): string | undefined {
  return rest.every(({ agent }) => agent === first?.agent) ? first?.agent : undefined;
}

/** Who changed `path`, at `changedAt` if that is known, while `calls` were under way. */
export function blameFor(calls: Call[], path: string, changedAt: number | undefined): Blame {
  const open = calls.filter((call) => !call.paths || names(call, path));
  const aimed = open.filter((call) => names(call, path) || clears(call, path));
  const short = open.filter((call) => call.pace !== "idle" && isPrompt(call, changedAt));
  // A call that has long been open may be waiting at a dialog, or only reading the file, and so clears no call that has run.
  const hasRun = (call: Call) => call.ended_at || (changedAt ?? Date.now()) - call.started_at < FIRST_MOMENTS_MS;
  const rivals = aimed.some(hasRun) ? [] : short.filter((call) => call.ended_at);
  const likely = aimed.length > 0 ? [...new Set([...aimed, ...rivals])] : short;
  const suspects = aimed.length > 0 ? likely : open;
  const hand = aimed.some(hasRun) || likely.some((call) => call.ended_at) ? soleAgentOf(likely) : undefined;
  if (soleAgentOf(open) === undefined) return { suspects, likely, hand };

  const named = aimed.findLast((call) => !call.paths && names(call, path));
  const prompt = suspects.filter((call) => isPrompt(call, changedAt));
  const maker = named ?? prompt.findLast(({ pace }) => pace !== "idle");
  if (maker && !named && !maker.ended_at) return { suspects, likely, culprit: maker, awaited: maker };
  const hasOneHand = new Set(suspects.map(({ subagent }) => subagent)).size === 1;
  return {
    suspects,
    likely,
    culprit: maker ?? prompt.at(-1),
    maker: maker && (hasOneHand ? maker : { ...maker, subagent: undefined }),
  };
}
