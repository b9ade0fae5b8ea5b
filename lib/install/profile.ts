import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { shellWord } from "../base/shell.ts";
import { type MarkedBlock, planBlock, planBlockRemoval } from "./marked-block.ts";
import type { Plan } from "./plan.ts";

/** A login shell reads only the first of these that exists, so a new one could hide the user's. */
function bashLoginProfile(): string {
  const paths = [".bash_profile", ".bash_login", ".profile"].map((name) => join(homedir(), name));
  return paths.find(existsSync) ?? join(homedir(), ".bash_profile");
}

/** The profile that the user's shell reads, if it is a shell whose syntax we write. */
export function defaultProfile(env: NodeJS.ProcessEnv): string | undefined {
  const shell = basename(env.SHELL ?? "");
  if (shell === "zsh") return join(env.ZDOTDIR || homedir(), ".zshrc");
  if (shell === "bash") return process.platform === "darwin" ? bashLoginProfile() : join(homedir(), ".bashrc");
  if (shell === "fish") return join(env.XDG_CONFIG_HOME || join(homedir(), ".config"), "fish", "config.fish");
  return /(?<!c)sh$/.test(shell) ? join(homedir(), ".profile") : undefined;
}

/** A folder of shims, and the program whose name the block's markers carry. */
export interface PathEntry {
  owner: string;
  folder: string;
}

function pathBlock(profile: string, { owner, folder }: PathEntry): MarkedBlock {
  const content = profile.endsWith(".fish")
    ? `set -gx PATH '${folder.replace(/['\\]/g, "\\$&")}' $PATH`
    : `case "$PATH" in ${shellWord(`${folder}:`)}*) ;; *) export PATH=${shellWord(folder)}:"$PATH" ;; esac`;
  return { begin: `# >>> ${owner} setup PATH >>>`, end: `# <<< ${owner} setup PATH <<<`, content, place: "end" };
}

/** Adds the block for `entry`. Says whether that changes the profile. */
export function planProfile(plan: Plan, profile: string, entry: PathEntry): boolean {
  return planBlock(plan, profile, pathBlock(profile, entry));
}

export function planRemoveProfile(plan: Plan, profile: string, owner: string): void {
  planBlockRemoval(plan, profile, pathBlock(profile, { owner, folder: "" }));
}
