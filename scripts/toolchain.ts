import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";

export const ROOT = join(import.meta.dir, "..");
export const PROGRAMS = ["crosstalk", "comms", "chute", "watch-hooks"];

/** Runs the Bun that runs this script, showing its output only if it fails. Gives what it printed. */
export function runBun(args: string[]): string {
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd: ROOT, encoding: "utf8" });
  if (status !== 0) throw new Error(`Cannot run "bun ${args.join(" ")}":\n${stdout}${stderr}`);
  return stdout;
}

/** Compiles `entry` to a native binary at `path`. The benchmark's empty program is compiled by this too. */
export function compile(entry: string, path: string): void {
  process.stderr.write(runBun([join(ROOT, "scripts/compile.ts"), entry, path]));
  if (process.platform !== "darwin") return;
  // macOS kills a binary whose signature is wrong, as Bun's often is, and such a one cannot always be signed over.
  spawnSync("codesign", ["--remove-signature", path]);
  execFileSync("codesign", ["--force", "--sign", "-", path]);
}
