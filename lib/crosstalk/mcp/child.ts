/** Runs this program again. Commands print, and know their caller by its environment, so each call gets a process. */
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { foldersUpFrom } from "../../checkout.ts";
import { selfCommand } from "../../launch.ts";

export interface Ran {
  isDone: boolean;
  stdout: string;
  stderr: string;
}

export function runSelf(words: string[], input: string, folder: string, env: NodeJS.ProcessEnv): Promise<Ran> {
  const [file = "", ...args] = [...selfCommand(), ...words];
  // A worktree may be deleted under its agent. A signal to the server's group must not cut a command short.
  const child = spawn(file, args, { cwd: foldersUpFrom(folder).find(existsSync), env, detached: true });
  const [stdout, stderr] = [child.stdout, child.stderr].map((stream) => {
    const chunks: Buffer[] = [];
    stream.on("data", (chunk) => chunks.push(chunk));
    return chunks;
  });
  // A command that refuses closes the pipe unread.
  child.stdin.on("error", () => {}).end(input);
  const textOf = (chunks: Buffer[] = []) => Buffer.concat(chunks).toString().trimEnd();
  return new Promise((resolve, reject) => {
    child.on("error", reject);
    child.on("close", (code) => resolve({ isDone: code === 0, stdout: textOf(stdout), stderr: textOf(stderr) }));
  });
}
