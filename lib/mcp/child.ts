/** Runs this program again. Commands print, and know their caller by its environment, so each call gets a process. */
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { foldersUpFrom } from "../base/checkout.ts";
import { selfCommand } from "../base/launch.ts";
import { END_MARK, HANDOVER_VARIABLE } from "../base/output.ts";

type Ran = { isDone: boolean; stdout: string; stderr: string };

/** One answer on its way to the client. */
export interface Handover {
  isWritten: Promise<boolean>;
  /** The ends of the commands that wait for it before they consume. */
  holders: Promise<unknown>[];
}

/** With a `handover`, it gives what the command printed before that has consumed anything. */
export function runSelf(
  words: string[],
  input: string,
  folder: string,
  env: NodeJS.ProcessEnv,
  handover?: Handover,
): Promise<Ran> {
  const [file = "", ...args] = [...selfCommand(), ...words];
  const child = spawn(file, args, {
    // A worktree may be deleted under its agent.
    cwd: foldersUpFrom(folder).find(existsSync),
    env: { ...env, [HANDOVER_VARIABLE]: handover && "1" },
    // A signal to the server's group must not cut a command short.
    detached: true,
  });
  // A command that refuses closes the pipe unread.
  child.stdin.on("error", () => {}).write(input);
  if (handover) handover.isWritten.then((isWritten) => child.stdin.end(isWritten ? "." : ""));
  else child.stdin.end();

  const exit = new Promise((resolve, reject) => child.on("error", reject).on("close", resolve));
  handover?.holders.push(exit);
  const texts = ["", ""];
  const ran = (isDone: boolean): Ran => {
    const [stdout = "", stderr = ""] = texts.map((text) => text.split(END_MARK)[0]?.trimEnd());
    return { isDone, stdout, stderr };
  };
  return new Promise((resolve, reject) => {
    for (const [at, stream] of [child.stdout, child.stderr].entries()) {
      stream.setEncoding("utf8").on("data", (text) => {
        texts[at] += text;
        if (handover && texts.every((whole) => whole.endsWith(END_MARK))) resolve(ran(true));
      });
    }
    exit.then((code) => resolve(ran(code === 0)), reject);
  });
}
