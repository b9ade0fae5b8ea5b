/** Shims: scripts named like an agent's client, which start the real one on a terminal that we can type into. */

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { isatty } from "node:tty";
import { realPath } from "../base/checkout.ts";
import { Failure } from "../base/errors.ts";
import { linkStatAt, readText, statAt } from "../base/files.ts";
import { findPrograms, homeWord, lastingCommand, selfCommand, shellCommand, shellWord } from "../base/launch.ts";
import { IS_MAC } from "../base/platform.ts";
import { execFromPath, execIfPresent } from "./hooks.ts";
import { type FileOptions, type Plan, planBlock, planEdit } from "./plan.ts";

/** Ours and agentchute's both hold this. */
const SHIM_MARK = " shims exec --name ";
const MAX_SHIM_BYTES = 16_384;

export function isShim(path: string): boolean {
  const stats = statAt(path);
  return Boolean(stats?.isFile() && stats.size < MAX_SHIM_BYTES && readText(path)?.includes(SHIM_MARK));
}

interface ShimWriter {
  name: string;
  /** The command that removes the shim. */
  remover: string;
  /** Names another program to run in the writer's place. */
  overrideVariable?: string;
}

function shimText(path: string, { name: writer, remover, overrideVariable: variable }: ShimWriter): string {
  const [folder, name] = [dirname(path), basename(path)];
  const args = `${shellCommand(["shims", "exec", "--name", name])} --shim-dir ${homeWord(folder)} -- "$@"`;
  const override = variable ? `[ -z "\${${variable}:-}" ] || exec "$${variable}" ${args}\n` : "";
  return `#!/bin/sh
# shellcheck disable=SC3013
# Written by ${writer}. "${remover}" removes it.
${override}${execIfPresent(lastingCommand(selfCommand(), process.env), args)}
${execFromPath(writer, args)}
# ${writer} is gone, so run the next ${name} on PATH.
for folder in $PATH; do
  next=$folder/${name}
  if [ -x "$next" ] && ! grep -qF -e ${shellWord(SHIM_MARK)} "$next"; then exec "$next" "$@"; fi
done
echo "${name}: not found" >&2
exit 127
`;
}

/** @throws {Failure} If something other than a shim is at `path`, unless `isForced`. */
export function planShim(plan: Plan, path: string, writer: ShimWriter, isForced = false): void {
  const stats = linkStatAt(path);
  // Writing through a symlink would overwrite the real client.
  const isLinked = stats?.isSymbolicLink();
  if (stats && !isShim(path) && (isLinked || !isForced)) {
    const remedy = isLinked ? "it is a symlink; move it aside" : "move it aside";
    throw new Failure(`Cannot write the shim "${path}" over another program: ${remedy}`);
  }
  planEdit(plan, path, () => shimText(path, writer), { mode: 0o700 });
}

export function planRemoveShim(plan: Plan, path: string, options?: FileOptions): void {
  if (isShim(path)) planEdit(plan, path, () => undefined, options);
}

/** The real client that a shim in `folder` stands for, under the first of `names` that has one. */
export function findRealProgram(names: string[], folder: string, env: NodeJS.ProcessEnv): string {
  const found = names.flatMap((candidate) => findPrograms(candidate, env));
  const real = found.find((path) => realPath(dirname(path)) !== realPath(folder) && !isShim(path));
  if (real) return real;
  throw new Failure(`Cannot start ${names[0]}: only its shim is on PATH; install the client itself`);
}

/** Whether a client started with `args` opens a session at this terminal. */
export function opensSession(args: string[]): boolean {
  return isatty(0) && isatty(1) && !/^(--version|--help|-[vVh])$/.test(args[0] ?? "");
}

/** A login shell reads only the first of these that exists, so a new one could hide the user's. */
function bashLoginProfile(): string {
  const paths = [".bash_profile", ".bash_login", ".profile"].map((name) => join(homedir(), name));
  return paths.find(existsSync) ?? join(homedir(), ".bash_profile");
}

/** The profile that the user's shell reads, if it is a shell whose syntax we write. */
export function defaultProfile(env: NodeJS.ProcessEnv): string | undefined {
  const shell = basename(env.SHELL ?? "");
  if (shell === "zsh") return join(env.ZDOTDIR || homedir(), ".zshrc");
  if (shell === "bash") return IS_MAC ? bashLoginProfile() : join(homedir(), ".bashrc");
  if (shell === "fish") return join(env.XDG_CONFIG_HOME || join(homedir(), ".config"), "fish", "config.fish");
  return /(?<!c)sh$/.test(shell) ? join(homedir(), ".profile") : undefined;
}

/** Plans the block in which `owner` puts `folder` first on PATH, or without one, its removal. Says whether that changes the profile. */
export function planProfile(plan: Plan, profile: string, owner: string, folder = ""): boolean {
  const content = profile.endsWith(".fish")
    ? `set -gx PATH ${homeWord(folder.replaceAll("\\", "\\\\"))} $PATH`
    : `case "$PATH" in ${homeWord(`${folder}:`)}*) ;; *) PATH=${homeWord(folder)}:"$PATH" ;; esac`;
  const [begin, end] = [`# >>> ${owner} setup PATH >>>`, `# <<< ${owner} setup PATH <<<`];
  return planBlock(plan, profile, { begin, end, content, place: "end" }, folder !== "");
}
