/**
 * Changes to files that belong to the user: worked out first, shown, and made only if nothing has moved meanwhile.
 *
 * `install` has `hooks.ts` add a step for `~/.claude/settings.json`, whose new text differs from the old only in our entries.
 * `carryOut` shows the steps, asks, and applies them. `uninstall` plans the reverse.
 */

import { chmodSync, chownSync, lstatSync, mkdirSync, readFileSync, readlinkSync, readSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { forgetHooks } from "../agents/election.ts";
import { realPath } from "../base/checkout.ts";
import { visible } from "../base/display.ts";
import { attempt, CorruptFile, describeError, eachReporting, Failure, ignoring, isRefusal } from "../base/errors.ts";
import { handOverFolders, removeFile, removeIfEmpty, replaceFile } from "../base/files.ts";
import { decodeUtf8 } from "../base/input.ts";
import { print, writeAll } from "../base/output.ts";
import { pause } from "../base/time.ts";
import type { Host } from "../clients/host.ts";
import { parseJsonText } from "./json-text.ts";

interface FileChange {
  path: string;
  /** `undefined`: the file does not exist. */
  before: string | undefined;
  /** `undefined`: the file is to be deleted. */
  after: string | undefined;
  options: FileOptions;
  reasons?: string[];
}

export interface FileOptions {
  /** Permissions if the file is created. Default: 0644. */
  mode?: number;
  /** Whether its folder goes with it, if that leaves it empty. */
  ownsFolder?: boolean;
}

/** A change to something other than a file's text. */
interface Step {
  summary: string;
  /** The headings under which the plan shows it. */
  reasons?: string[];
  /** What has changed since the step was planned, if applying it would now destroy something. */
  whyOutdated?(): string | undefined;
  apply(): void;
}

export interface Plan {
  steps: (Step | FileChange)[];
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
  const earlier = plan.steps.find((step): step is FileChange => "path" in step && step.path === path);
  const before = earlier ? earlier.before : readExactly(path);
  const current = earlier ? earlier.after : before;
  const isCrlf = current?.includes("\r\n") && !/(?<!\r)\n/.test(current);
  const plain = (isCrlf ? current?.replaceAll("\r\n", "\n") : current)?.replace(/^\ufeff/, "");
  const edited = edit(plain);
  if (edited === plain) return false;
  const restored = isCrlf ? edited?.replaceAll("\n", "\r\n") : edited;
  const after = restored !== undefined && current?.startsWith(BOM) ? BOM + restored : restored;
  const change = { path, before, after, options: { ...earlier?.options, ...options }, reasons: earlier?.reasons };
  plan.steps = [...plan.steps.filter((step) => step !== earlier), ...(after === before ? [] : [change])];
  return true;
}

/** Runs `work`, whose steps get the `reason`. If it meets a file that it cannot use, nothing of it stays but the problem. */
export function planApart(plan: Plan, work: () => void, reason?: string): void {
  const [steps, advice] = [[...plan.steps], [...plan.advice]];
  eachReporting([work], work, (problem) => Object.assign(plan, { steps, advice }).problems.push(problem));
  for (const step of plan.steps) if (reason && !steps.includes(step)) step.reasons = [...(step.reasons ?? []), reason];
}

export function filesWrittenBy({ steps }: Plan): string[] {
  return steps.flatMap((step) => ("path" in step && step.after !== undefined ? step.path : []));
}

/** A comma that only joins our lines to a neighbour is not shown as a change. */
function changedLines(before: string | undefined, after: string | undefined): string[] {
  const { diffArrays }: typeof import("diff") = require("diff");
  const [old = [], next = []] = [before, after].map((text) => text?.trimEnd().split("\n"));
  const bare = (line: string) => line.replace(/,?\s*$/, "");
  return diffArrays(old, next, { comparator: (a, b) => bare(a) === bare(b) }).flatMap(({ added, removed, value }) =>
    added || removed ? value.map((line) => `  ${added ? "+" : "-"} ${line}`) : [],
  );
}

function describeChange({ path, before, after }: FileChange, isDetailed: boolean): string {
  const summary = `${before === undefined ? "create" : after === undefined ? "remove" : "update"} ${path}`;
  return isDetailed ? [summary, ...changedLines(before, after)].join("\n") : summary;
}

/** The steps under their reasons. A file that has several stands under each, with its lines under the first. */
function describePlan({ steps }: Plan, isDryRun: boolean): string[] {
  const reasonsOf = (step: Step | FileChange) => step.reasons ?? [""];
  return [...new Set(steps.flatMap(reasonsOf))].flatMap((reason) => [
    ...(reason ? [`${reason}:`] : []),
    ...steps.flatMap((step) => {
      if (!reasonsOf(step).includes(reason)) return [];
      const text = "path" in step ? describeChange(step, isDryRun && reasonsOf(step)[0] === reason) : step.summary;
      return `${reason && "  "}${isDryRun ? "would " : ""}${text}`;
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
function describeRefusal({ path, before, after }: FileChange): string {
  const problem = `Cannot write "${path}": it is read-only. Wherever it is declared, as with home-manager,`;
  if (!/\.jsonc?$/.test(path)) return `${problem} change these lines:\n${changedLines(before, after).join("\n")}`;
  const [old, next] = [before, after].map((text = "") => parseJsonText(text.replace(BOM, "")));
  const changes = Object.entries({ "take out": additions(next, old), add: additions(old, next) });
  const told = changes.flatMap(([verb, value]) => (value ? `${verb}:\n${JSON.stringify(value, null, 2)}` : []));
  return `${problem} ${told.join("\nand ")}`;
}

/** Makes `change` atomically. An existing file keeps its mode and owner, and a symlink keeps pointing where it did. */
function applyChange({ path, after, options }: FileChange): void {
  if (after === undefined) {
    removeFile(path);
    if (options.ownsFolder) removeIfEmpty(dirname(path));
    return;
  }
  const isLink = lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
  const target = isLink ? realPath(resolve(realPath(dirname(path)), readlinkSync(path))) : path;
  handOverFolders(mkdirSync(dirname(target), { recursive: true }), dirname(target));
  const kept = statSync(target, { throwIfNoEntry: false });
  // A rename would replace it all the same.
  if (kept && !(kept.mode & 0o200)) throw Object.assign(new Error("It is read-only"), { code: "EACCES" });
  replaceFile(target, after, { mode: kept?.mode ?? options.mode ?? 0o644, durable: true });
  if (!kept) return;
  // Only root may give a file away, and only root's run would have taken it.
  ignoring(["EPERM", "EINVAL"], () => chownSync(target, kept.uid, kept.gid));
  // The umask may have narrowed it.
  chmodSync(target, kept.mode);
}

function whyOutdated(step: Step | FileChange): string | undefined {
  if (!("path" in step)) return step.whyOutdated?.();
  return readExactly(step.path) === step.before ? undefined : `"${step.path}" has changed`;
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
  const outdated = isWanted && steps.map(whyOutdated).find(Boolean);
  if (outdated) throw new Failure(`Cannot apply the plan: ${outdated} since it was made; run the command again`);
  for (const step of isWanted ? steps : []) {
    try {
      if ("path" in step) applyChange(step);
      else step.apply();
    } catch (error) {
      // One client's read-only settings, as a package manager may keep them, do not stop the others.
      if (!isRefusal(error)) throw error;
      problems.push("path" in step ? describeRefusal(step) : describeError(error));
    }
  }
  if (isWanted && plan.rewired.length > 0)
    attempt(
      () => {},
      () => forgetHooks(plan.rewired),
    );
  if (!isWanted && !isDryRun) say("Nothing was changed. To apply the plan without being asked, add --yes.");
  if (isWanted && steps.length > 0) say(problems.length > 0 ? "Only part of the plan was applied." : "Done.");
  for (const line of isWanted ? new Set(plan.advice) : []) say(line);
  if (problems.length > 0) throw new Failure([...new Set(problems)].join("\n"));
  return isWanted;
}

/** Asks a yes-or-no question on stderr and reads one line of stdin. Anything but yes, end of input included, is no. */
export function saysYes(question: string): boolean {
  writeAll(2, `${question} [y/N] `);
  // One byte at a time, so that the answer to a later question stays in the pipe.
  const byte = Buffer.alloc(1);
  let line = "";
  while (!line.endsWith("\n") && line.length < 80) {
    const count = ignoring(["EAGAIN"], () => readSync(0, byte));
    if (count === 0) break;
    if (count === undefined) pause(20);
    else line += byte.toString();
  }
  return /^y(es)?$/i.test(line.trim());
}
