/**
 * Changes to files that belong to the user: worked out first, shown, and made only if nothing has moved meanwhile.
 *
 * `install` has `hooks.ts` add a step for `~/.claude/settings.json`, whose new text differs from the old only in our entries.
 * `carryOut` shows the steps, asks, and applies them. `uninstall` plans the reverse.
 */

import { chmodSync, chownSync, mkdirSync, readFileSync, readlinkSync, readSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { forgetHooks } from "../agents/election.ts";
import { logProblem } from "../agents/home.ts";
import { realPath } from "../base/checkout.ts";
import { visible } from "../base/display.ts";
import { attempt, CorruptFile, describeError, eachReporting, Failure, ignoring, isRefusal } from "../base/errors.ts";
import { handOverFolders, linkStatAt, removeFile, removeIfEmpty, replaceFile, statAt } from "../base/files.ts";
import { decodeUtf8 } from "../base/input.ts";
import { print, writeAll } from "../base/output.ts";
import { pause } from "../base/time.ts";
import type { Host } from "../clients/host.ts";
import { parseJsonText } from "./json-text.ts";

export interface FileOptions {
  /** Permissions if the file is created. Default: 0644. */
  mode?: number;
  /** Whether its folder goes with it, if that leaves it empty. */
  ownsFolder?: boolean;
}

/** `undefined` for a text: the file is absent. */
interface FileChange extends FileOptions {
  path: string;
  before: string | undefined;
  after: string | undefined;
}

interface Step {
  summary: string;
  /** The headings under which the plan shows it. */
  reasons?: string[];
  change?: FileChange;
  /** What has changed since the step was planned, if applying it would now destroy something. */
  whyOutdated?(): string | undefined;
  apply?(): void;
}

export interface Plan {
  steps: Step[];
  /** What could not be planned. The rest goes ahead. */
  problems: string[];
  /** What to tell the user once the files are as planned. */
  advice: string[];
  /** The clients whose hooks it changes. */
  rewired: Host[];
}

export interface Consent {
  yes: boolean;
  "dry-run"?: boolean;
  quiet?: boolean;
}

const BOM = "\ufeff";

export function newPlan(): Plan {
  return { steps: [], problems: [], advice: [], rewired: [] };
}

function readExactly(path: string): string | undefined {
  const bytes = ignoring(["ENOENT"], () => readFileSync(path));
  if (bytes && decodeUtf8(bytes) === undefined) throw new CorruptFile(path, "it is not UTF-8 text");
  return bytes?.toString();
}

/**
 * Adds what `edit` makes of the file at `path`, as earlier edits in the plan have left it, and says whether that
 * differs. `edit` sees LF line ends and no BOM, and the file keeps whichever it had.
 */
export function planEdit(
  plan: Plan,
  path: string,
  edit: (text: string | undefined) => string | undefined,
  options: FileOptions = {},
): boolean {
  const earlier = plan.steps.find(({ change }) => change?.path === path);
  const before = earlier ? earlier.change?.before : readExactly(path);
  const current = earlier ? earlier.change?.after : before;
  const isCrlf = current?.includes("\r\n") && !/(?<!\r)\n/.test(current);
  const plain = (isCrlf ? current?.replaceAll("\r\n", "\n") : current)?.replace(/^\ufeff/, "");
  const edited = edit(plain);
  if (edited === plain) return false;
  const restored = isCrlf ? edited?.replaceAll("\n", "\r\n") : edited;
  const after = restored !== undefined && current?.startsWith(BOM) ? BOM + restored : restored;
  const change = { ...earlier?.change, ...options, path, before, after };
  const step = {
    summary: `${before === undefined ? "create" : after === undefined ? "remove" : "update"} ${path}`,
    reasons: earlier?.reasons,
    change,
    whyOutdated: () => (readExactly(path) === before ? undefined : `"${path}" has changed`),
    apply: () => applyChange(change),
  };
  plan.steps = [...plan.steps.filter((other) => other !== earlier), ...(after === before ? [] : [step])];
  return true;
}

/** Plans a file that is wholly ours, and is known by the `mark` in it. With `false` for its content, plans its removal. */
export function planOwnFile(plan: Plan, path: string, mark: string, content: string | false, options?: FileOptions) {
  const edit = (text: string | undefined) => {
    if (text === undefined || text.includes(mark)) return content || undefined;
    if (content) throw new Failure(`Cannot install: "${path}" is not ours; move it aside`);
    return text;
  };
  return planEdit(plan, path, edit, options);
}

/**
 * Runs `work`, whose steps get the `reason`, and says whether it got through. If it meets a file that it cannot use,
 * nothing of it stays but the problem.
 */
export function planApart(plan: Plan, work: () => void, reason?: string): boolean {
  const [steps, advice] = [[...plan.steps], [...plan.advice]];
  const done = eachReporting([work], work, (problem) => Object.assign(plan, { steps, advice }).problems.push(problem));
  for (const step of plan.steps) if (reason && !steps.includes(step)) step.reasons = [...(step.reasons ?? []), reason];
  return done.length > 0;
}

/** A comma that only joins our lines to a neighbour is not shown as a change. */
function changedLines({ before, after }: FileChange): string[] {
  const { diffArrays }: typeof import("diff") = require("diff");
  const [old = [], next = []] = [before, after].map((text) => text?.trimEnd().split("\n"));
  const bare = (line: string) => line.replace(/,?\s*$/, "");
  return diffArrays(old, next, { comparator: (a, b) => bare(a) === bare(b) }).flatMap(({ added, removed, value }) =>
    added || removed ? value.map((line) => `  ${added ? "+" : "-"} ${line}`) : [],
  );
}

/** The steps under their reasons. A file that has several stands under each, with its lines under the first. */
function describePlan({ steps }: Plan, isDryRun: boolean): string[] {
  return [...new Set(steps.flatMap(({ reasons = [""] }) => reasons))].flatMap((reason) => [
    ...(reason ? [`${reason}:`] : []),
    ...steps.flatMap(({ summary, change, reasons = [""] }) => {
      const lines = isDryRun && change && reasons[0] === reason ? changedLines(change) : [];
      return reasons.includes(reason) ? [`${reason && "  "}${isDryRun ? "would " : ""}${summary}`, ...lines] : [];
    }),
  ]);
}

/** What `next` has that `old` lacks, or `undefined` if that is nothing. */
function additions(old: unknown, next: unknown): unknown {
  if (isDeepStrictEqual(old, next)) return undefined;
  if (!old || !next || typeof old !== "object" || typeof next !== "object") return next;
  const isNew = (item: unknown) => !Object.values(old).some((other) => isDeepStrictEqual(other, item));
  const inner = Object.entries(next).map(([key, value]) => [key, additions(Object(old)[key], value)]);
  const added = Array.isArray(next) ? next.filter(isNew) : Object.fromEntries(inner);
  return Object.values(added).some((value) => value !== undefined) ? added : undefined;
}

/** What the user must do for a file that only they can change. Of its content, which may hold keys, only ours is shown. */
function describeRefusal(change: FileChange): string {
  const { path, before, after } = change;
  const problem = `Cannot write "${path}": it is read-only. Wherever it is declared, as with home-manager,`;
  if (!/\.jsonc?$/.test(path)) return `${problem} change these lines:\n${changedLines(change).join("\n")}`;
  const [old, next] = [before, after].map((text = "") => parseJsonText(text.replace(BOM, "")));
  const changes = Object.entries({ "take out": additions(next, old), add: additions(old, next) });
  const told = changes.flatMap(([verb, value]) => (value ? `${verb}:\n${JSON.stringify(value, null, 2)}` : []));
  return `${problem} ${told.join("\nand ")}`;
}

/** Makes `change` atomically. An existing file keeps its mode and owner, and a symlink keeps pointing where it did. */
function applyChange({ path, after, mode = 0o644, ownsFolder }: FileChange): void {
  if (after === undefined) {
    removeFile(path);
    if (ownsFolder) removeIfEmpty(dirname(path));
    return;
  }
  const isLink = linkStatAt(path)?.isSymbolicLink();
  const target = isLink ? realPath(resolve(realPath(dirname(path)), readlinkSync(path))) : path;
  handOverFolders(mkdirSync(dirname(target), { recursive: true }), dirname(target));
  const kept = statAt(target);
  // A rename would replace it all the same.
  if (kept && !(kept.mode & 0o200)) throw Object.assign(new Error("It is read-only"), { code: "EACCES" });
  replaceFile(target, after, { mode: kept?.mode ?? mode, durable: true });
  if (!kept) return;
  // Only root may give a file away, and only root's run would have taken it.
  ignoring(["EPERM", "EINVAL"], () => chownSync(target, kept.uid, kept.gid));
  // The umask may have narrowed it.
  chmodSync(target, kept.mode);
}

/**
 * Prints the plan, and carries it out once that is wanted. Says whether the files are now as planned.
 *
 * @throws {Failure} Having changed nothing, if the plan is out of date; or having done the rest, if it has problems.
 */
export function carryOut(plan: Plan, choice: Consent): boolean {
  const { steps, problems } = plan;
  const isDryRun = choice["dry-run"] ?? false;
  const say = (text: string) => choice.quiet || print(visible(text));
  describePlan(plan, isDryRun).forEach(say);
  if (steps.length + problems.length === 0) say("Nothing to change.");

  const isWanted = steps.length === 0 || (!isDryRun && (choice.yes || saysYes("Apply it?")));
  // Agents go on working while a person reads the plan.
  const outdated = isWanted && steps.map((step) => step.whyOutdated?.()).find(Boolean);
  if (outdated) throw new Failure(`Cannot apply the plan: ${outdated} since it was made; run the command again`);
  for (const step of isWanted ? steps : []) {
    try {
      step.apply?.();
    } catch (error) {
      // One client's read-only settings, as a package manager may keep them, do not stop the others.
      if (!isRefusal(error)) throw error;
      problems.push(step.change ? describeRefusal(step.change) : describeError(error));
    }
  }
  if (isWanted && plan.rewired.length > 0) attempt(logProblem, () => forgetHooks(plan.rewired));
  if (!isWanted && !isDryRun) say("Nothing was changed. To apply the plan without being asked, add --yes.");
  if (isWanted && steps.length > 0) say(problems.length > 0 ? "Only part of the plan was applied." : "Done.");
  for (const line of isWanted ? new Set(plan.advice) : []) say(line);
  if (problems.length > 0) throw new Failure([...new Set(problems)].join("\n"));
  return isWanted;
}

/** Asks on stderr, and gives one line of stdin in lower case, or `undefined` at the end of input. */
export function ask(question: string): string | undefined {
  writeAll(2, `${question} `);
  // One byte at a time, so that the answer to a later question stays in the pipe.
  const byte = Buffer.alloc(1);
  let line = "";
  while (!line.endsWith("\n") && line.length < 80) {
    const count = ignoring(["EAGAIN"], () => readSync(0, byte));
    if (count === 0) break;
    if (count === undefined) pause(20);
    else line += byte.toString();
  }
  return line ? line.trim().toLowerCase() : undefined;
}

export function saysYes(question: string): boolean {
  return /^y(es)?$/.test(ask(`${question} [y/N]`) ?? "");
}

/** A block of ours in a file of the user's, between two marker lines. Taking it out restores the file's exact bytes. */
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
