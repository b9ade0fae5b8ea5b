/** Finds the agent client that a hook or a shell command runs under. */
import { basename } from "node:path";
import { type Ancestor, lineage, type ProcessTag, processTag } from "../processes.ts";
import { SESSION_ID } from "./event.ts";
import { HOST_NAMES, type HostName } from "./host.ts";

export interface Client {
  process: ProcessTag;
  /** Codex's daemon runs many sessions, so its life and its environment say nothing about any one of them. */
  isShared: boolean;
  /** A one-shot run, with nobody to come back to an idle prompt. */
  isHeadless: boolean;
}

/** The session that ran a shell command. Gemini CLI gives shell commands no session id, only its process. */
export type Caller =
  | { host: "claude" | "codex"; sessionId: string; isKnownSubagent: boolean }
  | { host: "gemini"; process: ProcessTag; isKnownSubagent: false };

function isClient(host: HostName, { pid, args }: Ancestor, env: NodeJS.ProcessEnv): boolean {
  if (host === "claude") return pid === Number(env.CLAUDE_PID);
  const [program = "", script = ""] = args.filter((word) => !word.startsWith("-"));
  if (host === "codex") return /^codex(-|$)/.test(basename(program));
  // Gemini CLI is a script, unless it was started by its own name.
  return /(^|\/)gemini(\.[cm]?js)?$|\/gemini-cli\//.test(/^(node|bun)/.test(basename(program)) ? script : program);
}

/** The nearest client of `host` above this process, if it can be seen. */
export async function findClient(host: HostName, env: NodeJS.ProcessEnv): Promise<Client | undefined> {
  if (host === "claude") {
    const pid = Number(env.CLAUDE_PID);
    const isHeadless = env.CLAUDE_CODE_SESSION_ATTENDED === "0";
    return Number.isInteger(pid) && pid > 0 ? { process: processTag(pid), isShared: false, isHeadless } : undefined;
  }
  for await (const ancestor of lineage()) {
    if (!isClient(host, ancestor, env)) continue;
    const has = (...words: string[]) => ancestor.args.some((word) => words.includes(word));
    const isHeadless = host === "codex" ? has("exec", "e") : has("-p", "--prompt");
    return { process: processTag(ancestor.pid), isShared: host === "codex" && has("app-server"), isHeadless };
  }
  return undefined;
}

/** The host whose shell tool ran this command, if any. */
export async function callingHost(env: NodeJS.ProcessEnv): Promise<HostName | undefined> {
  const marks = { claude: env.CLAUDE_CODE_SESSION_ID, codex: env.CODEX_SESSION_ID, gemini: env.GEMINI_CLI };
  const marked = HOST_NAMES.filter((host) => marks[host]);
  if (marked.length < 2) return marked[0];
  // One client started another, which inherited its variables. The nearer one is the caller.
  for await (const ancestor of lineage()) {
    const host = marked.find((name) => isClient(name, ancestor, env));
    if (host) return host;
  }
  // Codex's sandbox hides the processes above it.
  return marks.codex ? "codex" : marked[0];
}

/** The session whose shell tool ran this command, or `undefined` in a plain shell. */
export async function findCaller(env: NodeJS.ProcessEnv): Promise<Caller | undefined> {
  const host = await callingHost(env);
  if (host === "gemini") {
    const client = await findClient(host, env);
    return client && { host, process: client.process, isKnownSubagent: false };
  }
  const sessionId = (host === "claude" ? env.CLAUDE_CODE_SESSION_ID : env.CODEX_SESSION_ID) ?? "";
  const isKnownSubagent = host === "codex" && (env.CODEX_THREAD_ID ?? sessionId) !== sessionId;
  return host && SESSION_ID.test(sessionId) ? { host, sessionId, isKnownSubagent } : undefined;
}
