import { realpathSync } from "node:fs";
import { basename } from "node:path";

/** Set while the front door acts as one of the other programs. */
let role: string[] = [];
let isSubcommand = false;

/** `isTypedOut`: the front door's own name was typed before that of `program`. */
export function actAs(program: string, isTypedOut: boolean): void {
  [role, isSubcommand] = [[program], isTypedOut];
}

export function isBehindFrontDoor(): boolean {
  return isSubcommand;
}

/** The words that run this file again, whether it is a compiled binary or a script under Bun or Node. */
export function launcherWords(): string[] {
  const script = process.argv[1] ?? "";
  if (script.startsWith("/$bunfs/")) return [process.execPath];
  // Without these flags Bun would run the preload named in the bunfig.toml of whatever folder it starts in.
  const flags = process.versions.bun ? ["--no-env-file", "--config=/dev/null"] : [];
  return [process.execPath, ...flags, realpathSync(script)];
}

/** The words that run this program again. */
export function selfCommand(): string[] {
  const words = launcherWords();
  // A hard link or a copy already has the role's name.
  return role.includes(basename(words.at(-1) ?? "")) ? words : [...words, ...role];
}

/**
 * Starts `words` in a process session of its own and leaves it running. It shares no pipe with us, so a host that waits
 * for our output does not wait for it. Says whether it started.
 */
export async function startDetached(words: string[], env: NodeJS.ProcessEnv, cwd = "/"): Promise<boolean> {
  const { spawn } = await import("node:child_process");
  const [file = "", ...args] = words;
  const child = spawn(file, args, { cwd, env, detached: true, stdio: "ignore" });
  child.unref();
  return new Promise((resolve) => child.on("spawn", () => resolve(true)).on("error", () => resolve(false)));
}
