import { spawnSync } from "node:child_process";
import { join } from "node:path";

export const ROOT = join(import.meta.dir, "..");
export const PROGRAMS = ["crosstalk", "comms", "chute", "watch-hooks"];

/** Runs the Bun that runs this script, showing its output only if it fails. */
export function runBun(args: string[]): void {
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd: ROOT, encoding: "utf8" });
  if (status !== 0) throw new Error(`Cannot run "bun ${args.join(" ")}":\n${stdout}${stderr}`);
}

/** Compiles `entry` to a native binary at `path`. The benchmark's empty program is compiled by this too. */
export function compile(entry: string, path: string): void {
  // A hook starts in someone else's repository, whose .env and bunfig.toml must not be loaded.
  const isolation = ["--no-compile-autoload-dotenv", "--no-compile-autoload-bunfig"];
  // zod probes for eval, which would otherwise keep 15 MB of the runtime from being trimmed.
  const size = ["--aot", "--trim", "--disallow-code-generation-from-strings=strict"];
  runBun(["build", "--compile", ...size, ...isolation, entry, "--outfile", path]);
}
