/** Claude Code's `/mw-status`, `/mw-send` and `/mw-watch`, answered inside the hook. */
import { describeError, Failure } from "../base/errors.ts";
import type { HookEvent } from "../clients/host.ts";
import type { Entry } from "./registry.ts";
import { type Asker, listWatched, send, stopWatching, watch } from "./requests.ts";
import { log, type Settings } from "./settings.ts";
import { readStatus, statusText } from "./status.ts";

async function carryOut(asker: Asker, name: string, line: string): Promise<string> {
  const [start = "", first = ""] = /^\s*(\S*)\s?/.exec(line) ?? [];
  const rest = line.slice(start.length);
  if (name === "status") {
    const status = await readStatus(asker.settings, asker.cwd, (problem) => log(asker.settings, problem));
    return statusText(status, asker.sessionId);
  }
  if (name === "send") {
    if (!rest) throw new Failure("Usage: /mw-send <session|all> <message>");
    return send(asker, first, rest);
  }
  if (first === "" || first === "--list") return listWatched(asker);
  return ["--stop", "--unwatch"].includes(first) ? stopWatching(asker, rest.trim().split(/\s+/)) : watch(asker, first);
}

/** If `event` is one of our slash commands, carries it out and gives what to show the person in place of a model's turn. */
export async function answerSlashCommand(
  session: { settings: Settings; roster: Entry[]; self: Entry },
  { payload, cwd }: HookEvent,
): Promise<string | undefined> {
  const name = /^(?:watch-hooks:)?mw-(status|send|watch)$/.exec(String(payload.command_name))?.[1];
  const asker = { ...session, env: process.env, cwd, sessionId: session.self.session_id };
  return name && carryOut(asker, name, String(payload.command_args ?? "")).catch(describeError);
}
