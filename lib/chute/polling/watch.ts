/** Acts once on each message that arrives for an agent, and consumes none. */
import { spawn } from "node:child_process";
import { problemOf } from "../../base/children.ts";
import { notifyDesktop } from "../../base/desktop.ts";
import { oneLine } from "../../base/display.ts";
import { changes, stopSignal } from "../../base/follow.ts";
import { print, printDiagnostic, warn } from "../../base/output.ts";
import type { Actor } from "../agents/sessions.ts";
import { listInbox } from "../mail/inbox.ts";
import type { Message } from "../mail/message.ts";
import { peekMessages } from "../mail/state.ts";
import { inboxDir } from "../pool/pool.ts";

interface WatchActions {
  notify: boolean;
  print: boolean;
  exec?: string;
  interval: number;
}

/** The message's fields travel as variables, so a peer's text is never part of the command. Gives any problem. */
function runCommand(line: string, message: Message, stop: AbortSignal, env: NodeJS.ProcessEnv) {
  const fields = {
    AGENTCHUTE_MSG_ID: oneLine(message.id, 1000),
    AGENTCHUTE_FROM: message.from,
    AGENTCHUTE_TASK: oneLine(message.task, 4096),
  };
  const child = spawn("/bin/sh", ["-c", line], { env: { ...env, ...fields }, stdio: ["ignore", 1, 2], signal: stop });
  return problemOf(child);
}

async function act(message: Message, actions: WatchActions, stop: AbortSignal, env: NodeJS.ProcessEnv): Promise<void> {
  const news = `mail from ${message.from}${message.task && `: ${oneLine(message.task)}`}`;
  if (actions.notify && !(await notifyDesktop(`chute: ${message.to}`, news, env))) {
    warn("Cannot notify: none of notify-send, terminal-notifier and osascript is on PATH");
  }
  if (actions.print) print(`${message.sentAt} ${message.to}: ${news}`);
  const problem = actions.exec && (await runCommand(actions.exec, message, stop, env));
  if (problem && !stop.aborted) warn(`The --exec command failed for ${message.filename}: ${problem}`);
}

/** Runs until it is signalled. Mail that is already there is passed over. */
export async function watchInbox({ pool, id }: Actor, actions: WatchActions, env: NodeJS.ProcessEnv) {
  const stop = stopSignal();
  const seen = new Set(listInbox(pool, id).unread.map(({ filename }) => filename));
  printDiagnostic(`Watching the inbox of ${id}`);
  for await (const _ of changes([inboxDir(pool, id)], { stop, rescanMs: actions.interval })) {
    const fresh = listInbox(pool, id).unread.filter(({ filename }) => !seen.has(filename));
    for (const { filename } of fresh) seen.add(filename);
    for (const message of peekMessages(id, fresh).messages) if (!stop.aborted) await act(message, actions, stop, env);
  }
}
