/** Codex. */
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { foldersUpFrom } from "../base/checkout.ts";
import { textOf, USUAL_EVENTS } from "./event.ts";
import type { Host } from "./host.ts";

function userFolder(env: NodeJS.ProcessEnv): string {
  return env.CODEX_HOME || join(homedir(), ".codex");
}

function whyRootIgnored(settings: Record<string, unknown>, folder: string): string | undefined {
  const profile = settings.default_permissions;
  if (typeof profile !== "string" || profile === ":danger-full-access") return undefined;
  const rules = Object(Object(Object(settings.permissions)[profile]).filesystem);
  const isGranted = (path: string) => [path, path.replace(homedir(), "~")].some((key) => rules[key] === "write");
  if (foldersUpFrom(folder).some(isGranted)) return undefined;
  const rule = `${JSON.stringify(folder)} = "write"`;
  const fix = profile.startsWith(":")
    ? `choose a profile of your own, with extends = "${profile}", and add ${rule} to its filesystem table`
    : `add ${rule} under [permissions.${profile}.filesystem]`;
  return `Codex ignores writable roots while default_permissions is set; in config.toml, ${fix}`;
}

/** It has no `allow`: a command inside its sandbox needs no prompt, and an allowing rule would run it outside. */
export const codex: Host = {
  name: "codex",
  title: "Codex",
  vendor: "openai",
  longName: "codex",

  userFolder,
  projectFolder: ".codex",
  hooksFile: "hooks.json",
  timeoutScale: 1,
  trustNote: "Codex runs a hook only once you trust it: start codex and accept its review of the new hooks.",
  sandbox: {
    isOnByDefault: true,
    grant: (folder, env) => ({
      file: join(userFolder(env), "config.toml"),
      list: ["sandbox_workspace_write", "writable_roots"],
      values: [folder],
    }),
    whyIgnored: whyRootIgnored,
  },
  mcpEntry: ({ name, command, args, variables }, env) => ({
    file: join(userFolder(env), "config.toml"),
    key: ["mcp_servers", name],
    // It gives a server none of the user's variables unless they are named.
    value: { command, args, env_vars: variables },
  }),
  shellOfMcpCall(meta) {
    const { session_id, thread_id } = Object(meta["x-codex-turn-metadata"]);
    return textOf(session_id)
      ? { CODEX_SESSION_ID: session_id, CODEX_THREAD_ID: textOf(thread_id) || session_id }
      : undefined;
  },

  events: { ...USUAL_EVENTS, afterTool: ["PostToolUse"] },
  tools: { edit: ["apply_patch"], shell: ["Bash"], delegate: [], message: [] },
  shellOutputBytes: 9000,

  isProcess: ([program = ""]) => /^codex(-|$)/.test(basename(program)),
  isShared: (args) => args.includes("app-server"),
  inOwnProcess: async (words, env) => (await import("./codex-queue.ts")).outsideDaemon(words, env),
  isHeadless: (args) => args.includes("exec") || args.includes("e"),
  shellVariable: "CODEX_SESSION_ID",
  holdsSessionId: true,
  isSubagentShell: (env) => (env.CODEX_THREAD_ID ?? env.CODEX_SESSION_ID) !== env.CODEX_SESSION_ID,

  startsAtPrompt: true,
  // `/new` is a plain start, and neither that nor `/resume` ends the session that it replaces.
  switchesSession: "start",
  whyPaused: "Codex takes no queued prompt after Esc; prompt the agent to go on",
  waking: {
    startedBy: "hook",
    open: async (session, env) => (await import("./codex-queue.ts")).openQueue(session, env),
  },
  oneShot: "codex exec",
  async hasAnswered({ transcript }, denial) {
    const lines = (await import("./transcript.ts")).readTail(transcript, denial.transcript_bytes);
    const items = lines?.map(({ payload }) => payload?.type ?? "");
    const resultAt = items?.findIndex((type) => type.endsWith("_call_output")) ?? -1;
    return items && resultAt >= 0 && items.slice(resultAt).some((type) => type.endsWith("_call"));
  },
};
