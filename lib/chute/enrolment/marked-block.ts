/** A block of ours in a file of the user's, between two marker lines that carry its version. */
import { CorruptFile } from "../../errors.ts";
import { type Change, planEdit } from "../../plan.ts";

export interface MarkedBlock {
  /** A marker line, given the words such as `v2 begin` that go in it. Holds no character special in a pattern. */
  marker(words: string): string;
  version: number;
  content: string;
  /** Where it goes in a file that lacks it. */
  place: "start" | "end";
}

function locate(path: string, text: string, { marker }: MarkedBlock) {
  const [begin, end] = ["begin", "end"].map((word) =>
    new RegExp(`^${marker(`v(\\d+) ${word}`)}[ \\t\\r]*$`, "m").exec(text),
  );
  if (!begin && !end) return undefined;
  if (!begin || !end || end.index < begin.index) throw new CorruptFile(path, `"${(begin ?? end)?.[0]}" has no partner`);
  return {
    version: Number(begin[1]),
    before: text.slice(0, begin.index),
    after: text.slice(end.index + end[0].length),
  };
}

/** Adds `block` to the file at `path`, or brings it up to date. A later version than ours is left alone. */
export function planBlock(path: string, block: MarkedBlock): Change[] {
  const { marker, version, content, place } = block;
  const whole = [marker(`v${version} begin`), content, marker(`v${version} end`)].join("\n");
  return planEdit(path, (text = "") => {
    const found = locate(path, text, block);
    if (found) return found.version > version ? text : found.before + whole + found.after;
    if (text === "") return `${whole}\n`;
    return place === "start" ? `${whole}\n\n${text}` : `${text}${text.endsWith("\n") ? "" : "\n"}\n${whole}\n`;
  });
}
