/** Works out what `init` and `prepare-pool` must change. */
import { readFileSync, renameSync, rmdirSync, rmSync, statSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { findCheckout, realPath } from "../../checkout.ts";
import { visible } from "../../display.ts";
import { Failure, ignoring } from "../../errors.ts";
import { isPresent, listDirectory, makeDirectory } from "../../files.ts";
import { confirm } from "../../input.ts";
import { planBlock, planBlockRemoval } from "../../install/marked-block.ts";
import { print } from "../../output.ts";
import { applyChange, type Change, planEdit, summarizeChange } from "../../plan.ts";
import { loopDirsIn } from "../pool/discovery.ts";
import { formatPointer, pointerPath, readPointer } from "../pool/pointer.ts";
import { checkedId, DEFAULT_NAMESPACE, POOL_FOLDERS, PROTOCOL_FILE } from "../pool/pool.ts";
import { ENROLMENT_TEXT, ignoreText, protocolText } from "./texts.ts";

const INSTRUCTION_FILES = ["CLAUDE.md", "CODEX.md", "GEMINI.md", "AGENTS.md"];
const FORMER_NAMESPACE = ".rehumanlabs";

/** One line of a plan, and the doing of it. */
export interface Step {
  summary: string;
  /** What has changed since the step was planned, if applying it would now destroy something. */
  whyOutdated?(): string | undefined;
  apply(): void;
}

function whyChangeOutdated({ path, before }: Change): string | undefined {
  const now = ignoring(["ENOENT"], () => readFileSync(path).toString());
  return now === before ? undefined : `"${path}" has changed`;
}

export function stepsOf(changes: Change[], describe = summarizeChange): Step[] {
  return changes.map((change) => ({
    summary: describe(change),
    whyOutdated: () => whyChangeOutdated(change),
    apply: () => applyChange(change),
  }));
}

/** Applies all of `steps` or none. Agents go on working while a person reads the plan, so it may be out of date. */
function applyAll(steps: Step[]): void {
  const problem = steps.map((step) => step.whyOutdated?.()).find(Boolean);
  if (problem) throw new Failure(`Cannot apply the plan: ${problem} since it was made; run the command again`);
  for (const step of steps) step.apply();
}

/**
 * Prints the plan, and carries it out once that is wanted. Says whether the files are now as planned.
 *
 * @throws {Failure} Having changed nothing, if the plan is out of date.
 */
export function carryOut(steps: Step[], { yes, "dry-run": isDryRun }: { yes: boolean; "dry-run": boolean }): boolean {
  print(
    steps.length > 0
      ? `Plan:\n${visible(steps.map(({ summary }) => `  ${summary}`).join("\n"))}`
      : "Nothing to change.",
  );
  if (steps.length === 0 || isDryRun) return steps.length === 0;
  const isWanted = yes || confirm("Apply it?");
  if (isWanted) applyAll(steps);
  print(isWanted ? "Done." : "Nothing was changed. To apply the plan without being asked, add --yes.");
  return isWanted;
}

function planInstructions(folder: string, plan = planBlock): Change[] {
  const [begin, end] = ["<!-- agentchute-enrollment v11 begin -->", "<!-- agentchute-enrollment v11 end -->"];
  // One of these files is often a symlink to another.
  const paths = new Set(INSTRUCTION_FILES.map((name) => realPath(join(folder, name))));
  return [...paths].flatMap((path) => plan(path, { begin, end, content: ENROLMENT_TEXT, place: "start" }));
}

function planIgnore(folder: string, loop: string, plan = planBlock): Change[] {
  if (!findCheckout(folder)) return [];
  const [begin, end] = ["# agentchute-gitignore v2 begin", "# agentchute-gitignore v2 end"];
  return plan(join(folder, ".gitignore"), { begin, end, content: ignoreText(loop), place: "end" });
}

/** The loop dir that `root` has or is to have, and the steps that make it a control repo. */
export function planInit(root: string, namespace: string | undefined): { loopDir: string; steps: Step[] } {
  const existing = loopDirsIn(root);
  const only = existing.length === 1 ? existing[0] : undefined;
  // A pool under agentchute's former name is renamed. Any other keeps its name, unless one was asked for.
  const former = only === join(root, FORMER_NAMESPACE, "loop") ? only : undefined;
  const kept = namespace === undefined && !former ? only : undefined;
  const loopDir = kept ?? join(root, `.${checkedId(namespace ?? DEFAULT_NAMESPACE, "a namespace")}`, "loop");
  const other = existing.find((path) => path !== loopDir && path !== former);
  if (other) throw new Failure(`Cannot create "${loopDir}": this project already has the pool "${other}"`);

  const steps: Step[] = [];
  if (former && former !== loopDir) {
    steps.push({
      summary: `rename ${dirname(former)} to ${dirname(loopDir)}`,
      apply: () => renameSync(dirname(former), dirname(loopDir)),
    });
  }
  for (const name of POOL_FOLDERS.filter((folder) => !isPresent(join(former ?? loopDir, folder)))) {
    steps.push({ summary: `create ${join(loopDir, name)}/`, apply: () => makeDirectory(join(loopDir, name)) });
  }
  const loop = relative(root, loopDir);
  const protocol = isPresent(join(root, PROTOCOL_FILE))
    ? []
    : planEdit(join(root, PROTOCOL_FILE), () => protocolText(loop));
  return {
    loopDir,
    steps: [...steps, ...stepsOf([...protocol, ...planInstructions(root), ...planIgnore(root, loop)])],
  };
}

/** Whether the pool holds anything but its empty folders and our own state: an agent, mail, or a file of the user's. */
function isInUse(loopDir: string): boolean {
  const isEmptyPoolFolder = (name: string) =>
    POOL_FOLDERS.some((folder) => folder === name) && listDirectory(join(loopDir, name)).length === 0;
  return listDirectory(loopDir).some((name) => name !== "state" && !isEmptyPoolFolder(name));
}

/** Undoes `planInit`. A pool that is in use stays, with the files by which it is found and kept out of git. */
export function planUninit(root: string, loopDir: string): Step[] {
  const instructions = stepsOf(planInstructions(root, planBlockRemoval));
  if (isInUse(loopDir)) return instructions;
  const loop = relative(root, loopDir);
  const protocol = planEdit(join(root, PROTOCOL_FILE), (text) => (text === protocolText(loop) ? undefined : text));
  const removePool = () => {
    rmSync(join(loopDir, "state"), { recursive: true, force: true });
    // Only empty folders go, so that even mail which arrives this instant is kept.
    for (const folder of [...POOL_FOLDERS.map((name) => join(loopDir, name)), loopDir, dirname(loopDir)]) {
      ignoring(["ENOTEMPTY", "ENOENT", "ENOTDIR"], () => rmdirSync(folder));
    }
  };
  return [
    ...instructions,
    ...stepsOf([...protocol, ...planIgnore(root, loop, planBlockRemoval)]),
    {
      summary: `remove the unused pool ${loopDir}`,
      whyOutdated: () => (isInUse(loopDir) ? "the pool has come into use" : undefined),
      apply: removePool,
    },
  ];
}

/** The steps that let agents in `target` join the pool at `loopDir` in `controlRepo`. */
export function planTarget(
  { controlRepo, loopDir }: { controlRepo: string; loopDir: string },
  target: string,
  flags: { "replace-pointer": boolean; "update-gitignore": boolean },
): Step[] {
  const refuse = (reason: string) => new Failure(`Cannot prepare "${target}": ${reason}`);
  const [home, path] = [realPath(controlRepo), pointerPath(target)];
  if (!statSync(target, { throwIfNoEntry: false })?.isDirectory()) throw refuse("no such folder");
  if (target === home) throw refuse("it is the control repo itself");
  if (loopDirsIn(target).length > 0) throw refuse("it has a pool of its own");
  const current = flags["replace-pointer"] ? undefined : readPointer(path);
  if (current && realPath(current) !== home)
    throw refuse(`it points to "${current}"; add --replace-pointer to change that`);

  return stepsOf([
    ...(current ? [] : planEdit(path, () => formatPointer(target, home))),
    ...planInstructions(target),
    ...(flags["update-gitignore"] ? planIgnore(target, relative(controlRepo, loopDir)) : []),
  ]);
}
