/** Works out what `init` and `prepare-pool` must change. */

import { renameSync, rmSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { findCheckout, foldersUpFrom, realPath } from "../../base/checkout.ts";
import { Failure } from "../../base/errors.ts";
import { isFolder, isPresent, listDirectory, makeDirectory, removeIfEmpty } from "../../base/files.ts";
import { type MarkedBlock, type Plan, planBlock, planEdit } from "../../install/plan.ts";
import { formatPointer, loopDirsIn, pointerPath, readPointer } from "../pool/discovery.ts";
import { checkedId, DEFAULT_NAMESPACE, POOL_FOLDERS, PROTOCOL_FILE } from "../pool/pool.ts";
import { ENROLMENT_TEXT, ignoreText, protocolText } from "../pool/texts.ts";

const INSTRUCTION_FILES = ["CLAUDE.md", "CODEX.md", "GEMINI.md", "AGENTS.md"];
const ENROLMENT_BLOCK: MarkedBlock = {
  begin: "<!-- agentchute-enrollment v11 begin -->",
  end: "<!-- agentchute-enrollment v11 end -->",
  content: ENROLMENT_TEXT,
  place: "start",
};
const FORMER_NAMESPACE = ".rehumanlabs";

/**
 * Teaches the commands in the instruction files that `folder` has. Some clients read only the first of CLAUDE.md and
 * AGENTS.md that they find, so the one is never created and the other only where it can hide nothing. With hooks,
 * which teach the commands too, no file is created.
 */
function planInstructions(plan: Plan, folder: string, hasHooks: boolean): void {
  const hasClaudeFile = foldersUpFrom(folder).some((above) => isPresent(join(above, "CLAUDE.md")));
  const mayCreate = (name: string) => !hasHooks && name !== "CLAUDE.md" && !(name === "AGENTS.md" && hasClaudeFile);
  const names = INSTRUCTION_FILES.filter((name) => mayCreate(name) || isPresent(join(folder, name)));
  // One of these files is often a symlink to another.
  for (const path of new Set(names.map((name) => realPath(join(folder, name)))))
    planBlock(plan, path, ENROLMENT_BLOCK, true);
}

function planIgnore(plan: Plan, folder: string, loop: string, isWanted = true): void {
  if (!findCheckout(folder)) return;
  const [begin, end] = ["# agentchute-gitignore v2 begin", "# agentchute-gitignore v2 end"];
  planBlock(plan, join(folder, ".gitignore"), { begin, end, content: ignoreText(loop), place: "end" }, isWanted);
}

/** Makes `root` a control repo, and returns the loop dir that it has or is to have. */
export function planInit(
  plan: Plan,
  root: string,
  { namespace, hasHooks = false }: { namespace?: string; hasHooks?: boolean },
): string {
  const existing = loopDirsIn(root);
  const only = existing.length === 1 ? existing[0] : undefined;
  // A pool under agentchute's former name is renamed. Any other keeps its name, unless one was asked for.
  const former = only === join(root, FORMER_NAMESPACE, "loop") ? only : undefined;
  const kept = namespace === undefined && !former ? only : undefined;
  const loopDir = kept ?? join(root, `.${checkedId(namespace ?? DEFAULT_NAMESPACE, "a namespace")}`, "loop");
  const other = existing.find((path) => path !== loopDir && path !== former);
  if (other) throw new Failure(`Cannot create "${loopDir}": this project already has the pool "${other}"`);

  if (former && former !== loopDir) {
    plan.steps.push({
      summary: `rename ${dirname(former)} to ${dirname(loopDir)}`,
      apply: () => renameSync(dirname(former), dirname(loopDir)),
    });
  }
  for (const name of POOL_FOLDERS.filter((folder) => !isPresent(join(former ?? loopDir, folder)))) {
    plan.steps.push({ summary: `create ${join(loopDir, name)}/`, apply: () => makeDirectory(join(loopDir, name)) });
  }
  const loop = relative(root, loopDir);
  const protocol = join(root, PROTOCOL_FILE);
  if (!isPresent(protocol)) planEdit(plan, protocol, () => protocolText(loop));
  planInstructions(plan, root, hasHooks);
  planIgnore(plan, root, loop);
  return loopDir;
}

/** Whether the pool holds anything but its empty folders and our own state: an agent, mail, or a file of the user's. */
function isInUse(loopDir: string): boolean {
  const isEmptyPoolFolder = (name: string) =>
    POOL_FOLDERS.some((folder) => folder === name) && listDirectory(join(loopDir, name)).length === 0;
  return listDirectory(loopDir).some((name) => name !== "state" && !isEmptyPoolFolder(name));
}

/** Undoes `planInit`. A pool that is in use stays, with the files by which it is found and kept out of git. */
export function planUninit(plan: Plan, root: string, loopDir: string): void {
  for (const name of INSTRUCTION_FILES) planBlock(plan, realPath(join(root, name)), ENROLMENT_BLOCK, false);
  if (isInUse(loopDir)) return;
  const loop = relative(root, loopDir);
  planEdit(plan, join(root, PROTOCOL_FILE), (text) => (text === protocolText(loop) ? undefined : text));
  planIgnore(plan, root, loop, false);
  plan.steps.push({
    summary: `remove the unused pool ${loopDir}`,
    whyOutdated: () => (isInUse(loopDir) ? "the pool has come into use" : undefined),
    apply() {
      rmSync(join(loopDir, "state"), { recursive: true, force: true });
      // Only empty folders go, so that even mail which arrives this instant is kept.
      [...POOL_FOLDERS.map((name) => join(loopDir, name)), loopDir, dirname(loopDir)].forEach(removeIfEmpty);
    },
  });
}

/** Lets agents in `target` join the pool at `loopDir` in `controlRepo`. */
export function planTarget(
  plan: Plan,
  { controlRepo, loopDir }: { controlRepo: string; loopDir: string },
  target: string,
  flags: { "replace-pointer": boolean; "update-gitignore": boolean },
): void {
  const refuse = (reason: string) => new Failure(`Cannot prepare "${target}": ${reason}`);
  const [home, path] = [realPath(controlRepo), pointerPath(target)];
  if (!isFolder(target)) throw refuse("no such folder");
  if (target === home) throw refuse("it is the control repo itself");
  if (loopDirsIn(target).length > 0) throw refuse("it has a pool of its own");
  const current = flags["replace-pointer"] ? undefined : readPointer(path);
  if (current && realPath(current) !== home)
    throw refuse(`it points to "${current}"; add --replace-pointer to change that`);

  if (!current) planEdit(plan, path, () => formatPointer(target, home));
  planInstructions(plan, target, false);
  if (flags["update-gitignore"]) planIgnore(plan, target, relative(controlRepo, loopDir));
}
