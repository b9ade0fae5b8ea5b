/** The block in a shell's profile that puts the shims first on PATH. */
import { constants, copyFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { type Step, stepsOf } from "../chute/setup/scaffold.ts";
import { ignoring } from "../errors.ts";
import { describeChange } from "../plan.ts";
import { shellWord } from "../shell.ts";
import { timestamp } from "../time.ts";
import { type MarkedBlock, planBlock, planBlockRemoval } from "./marked-block.ts";

/** The profile that the user's shell reads, if it is a shell whose syntax we write. */
export function defaultProfile(env: NodeJS.ProcessEnv): string | undefined {
  const shell = basename(env.SHELL ?? "");
  if (shell === "zsh") return join(env.ZDOTDIR || homedir(), ".zshrc");
  if (shell === "bash") return join(homedir(), process.platform === "darwin" ? ".bash_profile" : ".bashrc");
  if (shell === "fish") return join(env.XDG_CONFIG_HOME || join(homedir(), ".config"), "fish", "config.fish");
  return /(?<!c)sh$/.test(shell) ? join(homedir(), ".profile") : undefined;
}

function pathBlock(profile: string, folder: string): MarkedBlock {
  const content = profile.endsWith(".fish")
    ? `set -gx PATH '${folder.replace(/['\\]/g, "\\$&")}' $PATH`
    : `case "$PATH" in ${shellWord(`${folder}:`)}*) ;; *) export PATH=${shellWord(folder)}:"$PATH" ;; esac`;
  return { begin: "# >>> agentchute setup PATH >>>", end: "# <<< agentchute setup PATH <<<", content, place: "end" };
}

/** Adds the block for `folder`, after copying the profile to a backup that is never overwritten. */
export function planProfile(profile: string, folder: string): Step[] {
  const changes = planBlock(profile, pathBlock(profile, folder));
  const steps = stepsOf(changes, describeChange);
  if (changes[0]?.before === undefined) return steps;
  const backup = `${profile}.agentchute-backup-${timestamp().replace(/[-:]/g, "")}`;
  const apply = () => ignoring(["EEXIST"], () => copyFileSync(profile, backup, constants.COPYFILE_EXCL));
  return [{ summary: `copy ${profile} to ${backup}`, apply }, ...steps];
}

export function planRemoveProfile(profile: string): Step[] {
  return stepsOf(planBlockRemoval(profile, pathBlock(profile, "")));
}
