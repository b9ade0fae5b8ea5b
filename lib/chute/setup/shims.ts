/** Shims: scripts named like an agent's client, which start the real one under `chute run` inside a pool. */
import { lstatSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { realPath } from "../../checkout.ts";
import { Failure } from "../../errors.ts";
import { findPrograms } from "../../executables.ts";
import { readText } from "../../files.ts";
import { selfCommand } from "../../launch.ts";
import { type Change, planEdit } from "../../plan.ts";
import { shellCommand, shellWord } from "../../shell.ts";
import type { WrapperId } from "../pool/choices.ts";
import { wrapperNamed } from "../pool/vendors.ts";

/** Ours and agentchute's both hold this. */
const SHIM_MARK = " shims exec --name ";
const MAX_SHIM_BYTES = 16_384;

export function shimDir(chosen: string | undefined): string {
  const folder = resolve(chosen ?? join(homedir(), ".agentchute", "bin"));
  if (/[:\n]/.test(folder)) throw new Failure(`Cannot put "${folder}" on PATH: it holds a colon or a line break`);
  return folder;
}

function namesOf(name: string): string[] {
  const wrapper = wrapperNamed(name);
  return [...new Set(wrapper ? [wrapper.program, wrapper.id] : [name])];
}

export function shimPaths(folder: string, wrappers: readonly WrapperId[]): string[] {
  return wrappers.flatMap(namesOf).map((name) => join(folder, name));
}

export function isShim(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  return Boolean(stats?.isFile() && stats.size < MAX_SHIM_BYTES && readText(path)?.includes(SHIM_MARK));
}

function shimText(path: string): string {
  const [folder, name] = [dirname(path), basename(path)];
  const launcher = selfCommand();
  const args = `${shellCommand(["shims", "exec", "--name", name, "--shim-dir", folder])} -- "$@"`;
  return `#!/bin/sh
# Written by chute. "chute shims uninstall" removes it.
[ -z "\${AGENTCHUTE_BIN:-}" ] || exec "$AGENTCHUTE_BIN" ${args}
[ ! -e ${shellWord(launcher.at(-1) ?? "")} ] || exec ${shellCommand(launcher)} ${args}
# chute is gone, so run the next ${name} on PATH.
set -f
IFS=:
for folder in $PATH; do
  next=$folder/${name}
  if [ -x "$next" ] && ! grep -qF -e ${shellWord(SHIM_MARK)} "$next"; then exec "$next" "$@"; fi
done
echo "${name}: not found" >&2
exit 127
`;
}

/** @throws {Failure} If something other than a shim is at `path`, unless `isForced`. */
export function planShim(path: string, isForced: boolean): Change[] {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  // Writing through a symlink would overwrite the real client.
  const isLinked = stats?.isSymbolicLink();
  if (stats && !isShim(path) && (isLinked || !isForced)) {
    const remedy = isLinked ? "it is a symlink; move it aside" : 'move it aside, or use "chute shims install --force"';
    throw new Failure(`Cannot write the shim "${path}" over another program: ${remedy}`);
  }
  return planEdit(path, () => shimText(path), 0o700);
}

export function planRemoveShim(path: string): Change[] {
  return isShim(path) ? planEdit(path, () => undefined) : [];
}

/** The real client that the shim called `name` stands for, under either of its names. */
export function findRealProgram(name: string, folder: string, env: NodeJS.ProcessEnv): string | undefined {
  const found = [name, ...namesOf(name)].flatMap((candidate) => findPrograms(candidate, env));
  return found.find((path) => realPath(dirname(path)) !== realPath(folder) && !isShim(path));
}
