/** Claude Code's `/mw-status`, `/mw-send` and `/mw-watch`, answered inside the hook. */
import { describeError, Failure } from "../errors.ts";
import type { HookEvent } from "../hosts/event.ts";
import { answerHost } from "../hosts/hook.ts";
import { attend } from "./lifecycle.ts";
import { type Asker, listWatched, send, stopWatching, watch } from "./requests.ts";
import { readRoster } from "./roster.ts";
import { log, type Settings } from "./settings.ts";
import { readStatus, statusText } from "./status.ts";

async function carryOut(asker: Asker, name: string, line: string): Promise<string> {
  const [start = "", first = ""] = /^\s*(\S*)\s?/.exec(line) ?? [];
  const rest = line.slice(start.length);
  if (name === "status") {
    const sessions = await readStatus(asker.settings, (problem) => log(asker.settings, problem));
    return statusText(sessions, asker.sessionId);
  }
  if (name === "send") {
    if (!rest) throw new Failure("Usage: /mw-send <session|all> <message>");
    return send(asker, first, rest);
  }
  if (first === "" || first === "--list") return listWatched(asker);
  return first === "--stop" ? stopWatching(asker, rest.trim()) : watch(asker, first);
}

/** If `event` is one of our slash commands, carries it out and shows the person the outcome in place of a model's turn. */
export async function answerSlashCommand(settings: Settings, event: HookEvent, env: NodeJS.ProcessEnv): Promise<void> {
  const { command_name, command_args } = event.payload;
  const name = /^(?:watch-hooks:)?mw-(status|send|watch)$/.exec(String(command_name))?.[1];
  if (!name) return;
  const run = async () => {
    const self = await attend(settings, event, false, env);
    const asker = { settings, roster: readRoster(settings), cwd: event.cwd, self, sessionId: self.session_id };
    return carryOut(asker, name, String(command_args ?? ""));
  };
  answerHost(event, { refusal: await run().catch(describeError) });
}
