/** What `top` does for the person. Each errand is a command that they could have typed, and gives what to tell them. */
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { personsName } from "../../agents/names.ts";
import { describeError, Failure } from "../../base/errors.ts";
import { MIB } from "../../base/input.ts";
import { selfCommand } from "../../base/launch.ts";
import { shellCommand } from "../../base/shell.ts";
import { MINUTE } from "../../base/time.ts";
import type { Row } from "../overview.ts";
import type { Loss } from "./model.ts";

/** @throws {Failure} With what the program said, if it fails. */
function run([file = "", ...args]: string[], env: NodeJS.ProcessEnv, folder = "", input = ""): Promise<string> {
  const options = { env, cwd: existsSync(folder) ? folder : undefined, timeout: MINUTE, maxBuffer: 16 * MIB };
  return new Promise((resolve, reject) => {
    const { stdin } = execFile(file, args, options, (error, stdout, stderr) =>
      error ? reject(new Failure(stderr.replace(/^error: /, "").trim() || describeError(error))) : resolve(stdout),
    );
    stdin?.on("error", () => {}).end(input);
  });
}

export async function sendTo(to: Row, text: string, isTask: boolean, env: NodeJS.ProcessEnv): Promise<string> {
  const flags = ["--as", personsName(env), ...(isTask ? ["--ask"] : [])];
  // A chosen name means something only in its own repository.
  const receipt = await run([...selfCommand(), "send", ...flags, to.name, "-"], env, to.folder ?? to.checkout, text);
  const later = to.state === "ended" ? "; it has ended, and will get it if it comes back" : "";
  return `Sent ${isTask ? "task" : "message"} ${receipt.split(" ")[0]} to ${to.name}${later}`;
}

export function diffOf({ id, checkout }: Loss, env: NodeJS.ProcessEnv): Promise<string> {
  return run([...selfCommand(), "restore", id, "--diff"], env, checkout);
}

export function restore({ id, checkout }: Loss, env: NodeJS.ProcessEnv): Promise<string> {
  return run([...selfCommand(), "restore", id], env, checkout);
}

/** Makes the agent's pane the one that its tmux session shows, and takes our own tmux client there. */
export async function visit({ name, state, agent, machine }: Row, env: NodeJS.ProcessEnv): Promise<string> {
  const socketOf = (variable = "") => variable.replace(/,\d+,-?\d+$/, "");
  const [socket, pane = ""] = [socketOf(agent?.tmux), agent?.pane];
  if (state === "ended") throw new Failure(`Cannot go to ${name}: it has ended`);
  if (machine) throw new Failure(`Cannot go to ${name}: it is on ${machine}`);
  // An agent can write its own record, so the pane must be no more than an id.
  if (!socket.startsWith("/") || !/^%\d+$/.test(pane))
    throw new Failure(`Cannot go to ${name}: it is in no tmux pane that we know of`);
  const tmux = (...words: string[]) => run(["tmux", "-S", socket, ...words], env);
  await tmux("select-window", "-t", pane, ";", "select-pane", "-t", pane);
  const hasSwitched =
    socketOf(env.TMUX) === socket &&
    (await tmux("switch-client", "-t", pane).then(
      () => true,
      () => false,
    ));
  return hasSwitched
    ? `Went to ${name}`
    : `Selected the pane of ${name}. See it with: ${shellCommand(["tmux", "-S", socket, "attach", "-t", pane])}`;
}
