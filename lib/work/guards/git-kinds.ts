/** Sorts git's commands by what has to be looked at when one runs. */
import type { GitCall } from "../git-calls.ts";
import { ruleOf } from "./git-hazards.ts";

const MOVING_HEAD =
  "commit checkout switch reset merge pull rebase am revert cherry-pick bisect branch update-ref symbolic-ref";
/** Commands that agents often run, and that touch neither HEAD nor anyone's files. */
const INERT =
  "status diff log show blame grep fetch push remote tag config init clone apply describe reflog shortlog help version " +
  "rev-parse rev-list ls-files ls-tree ls-remote cat-file merge-base show-ref for-each-ref check-ignore diff-tree";

function isAmong(names: string, { subcommand }: GitCall): boolean {
  return names.split(" ").includes(subcommand);
}

/** Any other command may be an alias. */
export function isKnownCommand(call: GitCall): boolean {
  return ruleOf(call) !== undefined || isAmong(MOVING_HEAD, call) || isAmong(INERT, call);
}

/** Whether git's settings can make `call` do more than it says. */
export function dependsOnConfig(call: GitCall): boolean {
  return !isKnownCommand(call) || isAmong("merge pull rebase clean", call);
}

export function movesHead(call: GitCall): boolean {
  const isStashBranch = call.subcommand === "stash" && call.args[0]?.text === "branch";
  return isAmong(MOVING_HEAD, call) || isStashBranch || !isKnownCommand(call);
}

/** Whether `call` may commit or restore files. */
export function changesCheckout(call: GitCall): boolean {
  return ruleOf(call) !== undefined && !isAmong("add stage", call) && !/^(list|show)$/.test(call.args[0]?.text ?? "");
}

/** Whether `call` may make a commit or a stash entry. */
export function makesCommits(call: GitCall): boolean {
  return isAmong("commit merge pull rebase am revert cherry-pick stash", call) || !isKnownCommand(call);
}
