/** A block of ours in a file of the user's, between two marker lines. Taking it out restores the file's exact bytes. */
import { CorruptFile } from "../base/errors.ts";
import { type Plan, planEdit } from "./plan.ts";

export interface MarkedBlock {
  /** The marker lines. They may carry a version, such as `v2`, and hold no character special in a pattern. */
  begin: string;
  end: string;
  content: string;
  /** Where it goes in a file that lacks it. */
  place: "start" | "end";
}

function versionIn(marker: string): number {
  return Number(/ v(\d+) /.exec(marker)?.[1] ?? 0);
}

function locate(path: string, text: string, block: MarkedBlock) {
  const find = (marker: string) => new RegExp(`^${marker.replace(/ v\d+ /, " v\\d+ ")}[ \\t\\r]*$`, "m").exec(text);
  const [begin, end] = [find(block.begin), find(block.end)];
  if (!begin && !end) return undefined;
  if (!begin || !end || end.index < begin.index) throw new CorruptFile(path, `"${(begin ?? end)?.[0]}" has no partner`);
  const isLater = versionIn(begin[0]) > versionIn(block.begin);
  return { isLater, before: text.slice(0, begin.index), after: text.slice(end.index + end[0].length) };
}

/**
 * Adds `block` to the file at `path` or brings it up to date, or else takes it out, with a file that was created for it.
 * A later version than ours is left alone.
 */
export function planBlock(plan: Plan, path: string, block: MarkedBlock, isWanted: boolean): boolean {
  const whole = [block.begin, block.content, block.end].join("\n");
  return planEdit(plan, path, (text) => {
    const found = locate(path, text ?? "", block);
    if (found?.isLater || (!found && !isWanted)) return text;
    if (text === undefined) return `${whole}\n`;
    if (!found) return block.place === "start" ? `${whole}\n\n${text}` : `${text}\n${whole}\n`;
    const { before, after } = found;
    if (isWanted) return before + whole + after;
    if (before === "" && after.length < 2) return undefined;
    if (block.place === "start") return before + after.replace(/^\n\n?/, "");
    const rest = after.slice(1);
    // The newline that we put before the block stays if the user's later lines need it.
    return (rest === "" || before.endsWith("\n\n") ? before.slice(0, -1) : before) + rest;
  });
}
