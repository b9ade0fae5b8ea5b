/** Codex. */

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, isAbsolute, join } from "node:path";
import { foldersUpFrom } from "../base/checkout.ts";
import { readEnd } from "../base/files.ts";
import { childProcess } from "../base/launch.ts";
import { IS_MAC, platform } from "../base/platform.ts";
import { argumentsOf, fromSubcommand, livenessOf, type ProcessTag, pidOf, processTag } from "../base/processes.ts";
import { SECOND } from "../base/time.ts";
import { stoppageOf, textOf, USUAL_EVENTS } from "./event.ts";
import type { Host, Missed, Payload, Waker, Whereabouts } from "./host.ts";
import type { ReadSettings, Setup } from "./setup.ts";

function userFolder(env: NodeJS.ProcessEnv): string {
  return env.CODEX_HOME || join(homedir(), ".codex");
}

function whyGrantIgnored(folder: string, settings: Record<string, unknown>): string | undefined {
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
function setup(env: NodeJS.ProcessEnv, read: ReadSettings, isOurs: (line: string) => boolean): Setup {
  const [file, hooksFile] = [join(userFolder(env), "config.toml"), join(userFolder(env), "hooks.json")];

  /** Under each hook's place, Codex notes whether the user has switched it off, and a hash of the entry that they trusted. */
  function reviewOfOurHooks() {
    const { createHash }: typeof import("node:crypto") = require("node:crypto");
    const events = Object.entries<{ matcher?: string; hooks?: Payload[] }[]>(Object(read(hooksFile).hooks));
    const states = Object(Object(read(file).hooks).state);
    return events.flatMap(([event, groups]) =>
      groups.flatMap(({ matcher, hooks: [{ command, timeout, type } = {}] = [] }, at) => {
        const event_name = event.replace(/\B[A-Z]/g, "_$&").toLowerCase();
        const { enabled, trusted_hash } = Object(states[`${hooksFile}:${event_name}:${at}:0`]);
        const entry = JSON.stringify({ event_name, hooks: [{ async: false, command, timeout, type }], matcher });
        const isTrusted = trusted_hash === `sha256:${createHash("sha256").update(entry).digest("hex")}`;
        return isOurs(textOf(command)) ? { event, isOff: enabled === false, isTrusted } : [];
      }),
    );
  }

  return {
    grant: (folder) => ({ file, list: ["sandbox_workspace_write", "writable_roots"], values: [folder] }),
    whyGrantIgnored,
    // It gives a server none of the user's variables unless they are named.
    mcpEntry: ({ name, command, args, variables }) => ({
      file,
      key: ["mcp_servers", name],
      value: { command, args, env_vars: variables },
    }),
    files: {
      user: ["config.toml"],
      project: ["config.toml"],
      managed: ["/etc/codex/managed_config.toml", "/etc/codex/requirements.toml"],
    },
    offKeys: { "features.hooks": false, "features.codex_hooks": false, allow_managed_hooks_only: true },
    whyNoHooks() {
      const off = reviewOfOurHooks().find(({ isOff }) => isOff);
      return off && { problem: `${file} switches off our hook for ${off.event}`, fix: "switch it on under /hooks" };
    },
    dialogs: (main, valuesOf) => ({
      folder:
        Object(read(file).projects)[main]?.trust_level !== "trusted" &&
        `set trust_level = "trusted" under [projects."${main}"] in ${file}`,
      hooks: reviewOfOurHooks().some(({ isTrusted }) => !isTrusted) && "start codex and accept its review of the hooks",
      edits: valuesOf("sandbox_mode")[0] === "read-only" && `set sandbox_mode = "workspace-write" in ${file}`,
      // It asks only when the model wants to leave the sandbox, as for a commit.
      commands: valuesOf("approval_policy")[0] !== "never" && `set approval_policy = "never" at the top of ${file}`,
    }),
  };
}

const VALUED_FLAG =
  /^-[acimpsC]$|^--(config|model|profile|sandbox|ask-for-approval|cd|image|add-dir|(en|dis)able|local-provider|remote(-auth-token-env)?)$/;

const isShared = (args: string[]) => fromSubcommand(args, VALUED_FLAG)[0] === "app-server";

function isHeadless(args: string[]): boolean {
  const [subcommand, next = "-"] = fromSubcommand(args, VALUED_FLAG);
  // macOS shows a prompt that begins with "review" just as it shows the subcommand.
  return subcommand === "review" ? !IS_MAC || next.startsWith("-") : subcommand === "exec" || subcommand === "e";
}

export const codex: Host = {
  name: "codex",
  title: "Codex",
  vendor: "openai",
  longName: "codex",

  userFolder,
  projectFolder: ".codex",
  hooksFile: "hooks.json",
  trustNote: "Codex runs a hook only once you trust it: start codex and accept its review of the new hooks.",
  setup,
  sandbox: { isOnByDefault: true },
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
  isShared,
  inOwnProcess: outsideDaemon,
  isHeadless,
  shellVariable: "CODEX_SESSION_ID",
  holdsSessionId: true,
  isSubagentShell: (env) => (env.CODEX_THREAD_ID ?? env.CODEX_SESSION_ID) !== env.CODEX_SESSION_ID,

  startsAtPrompt: true,
  // `/new` is a plain start, and neither that nor `/resume` ends the session that it replaces.
  switchesSession: "start",
  whyPaused: "Codex takes no queued prompt after Esc; prompt the agent to go on",
  waking: {
    startedBy: "hook",
    open: openQueue,
  },
  starting: {
    begin: (prompt) => ["--", prompt],
    resume: (id, prompt) => ["resume", id, prompt],
    sessionVariables: /^CODEX_(SESSION|THREAD|TOOL_CALL|SANDBOX|MANAGED|APPLY_PATCH|VERSION$|CI$)/,
  },
  oneShot: "codex exec",
  async hasAnswered({ transcript }, denial) {
    const lines = (await import("./transcript.ts")).readTail(transcript, denial.transcript_bytes);
    const items = lines?.map(({ payload }) => payload?.type ?? "");
    const resultAt = items?.findIndex((type) => type.endsWith("_call_output")) ?? -1;
    return items && resultAt >= 0 && items.slice(resultAt).some((type) => type.endsWith("_call"));
  },
};

// Starts a turn in an idle Codex session with `codex queue`, and finds out what no hook of Codex reports.

const TRANSCRIPT_TAIL_BYTES = 65_536;

/** The Codex terminals among which is that of a session in `cwd`; the daemon does not say which. */
function possibleTerminals(cwd: string): ProcessTag[] {
  const all: ProcessTag[] = [];
  const nearby: ProcessTag[] = [];
  for (const { pid, cwd: folder = cwd } of platform.onTerminals("codex")) {
    const args = argumentsOf(pid);
    if (isHeadless(args) || isShared(args)) continue;
    all.push(processTag(pid));
    if (folder === cwd || args.some((word) => /^(-C|--cd)/.test(word))) nearby.push(processTag(pid));
  }
  return nearby.length > 0 ? nearby : all;
}

/** A turn that an API error ends fires no hook. Only the transcript shows that it is over, and why. */
function unreportedEnd({ phase, phase_at, transcript }: Whereabouts): Missed | undefined {
  if (!["busy", "dialog", "held"].includes(phase) || !transcript) return undefined;
  const line = readEnd(transcript, TRANSCRIPT_TAIL_BYTES)?.trimEnd().split("\n").at(-1) ?? "";
  const endedAt = /"timestamp":"([^"]+)".*"type":"task_complete".*}$/.exec(line)?.[1];
  if (!(Date.parse(endedAt ?? "") >= phase_at)) return undefined;
  const { error } = Object(JSON.parse(line).payload);
  const stoppage = error && stoppageOf(JSON.stringify(error.codex_error_info ?? "other"), textOf(error.message));
  return { phase: "idle", phase_at: Date.now(), stoppage };
}

async function openQueue(first: Whereabouts, env: NodeJS.ProcessEnv): Promise<Waker> {
  const [running = "", ...rest] = argumentsOf(pidOf(first.client));
  // An editor runs an app server of its own, and has no terminal.
  const isManaged = rest.includes("--managed-daemon");
  /** The rest, by its `phase_at`, in which the terminals were last listed. */
  let listedFor = 0;

  async function newsOfTerminals({ phase, phase_at, cwd, terminals }: Whereabouts) {
    const living = terminals?.filter((tag) => livenessOf(tag) !== "dead");
    if (living?.length !== terminals?.length) return { terminals: living, terminal_closed_at: Date.now() };
    if (phase !== "idle" || phase_at === listedFor) return undefined;
    const isFirstLook = listedFor === 0;
    listedFor = phase_at;
    const found = possibleTerminals(cwd);
    // It may have closed before this waiter could see it.
    if (found.length === 0) return isFirstLook ? { terminal_closed_at: Date.now() } : undefined;
    return found.join() === terminals?.join() ? undefined : { terminals: found };
  }

  return {
    catchUp: async (session) => unreportedEnd(session) ?? (isManaged ? newsOfTerminals(session) : undefined),
    async send(cue) {
      // The session's own binary is of the right version, and need not be on PATH.
      const program = isAbsolute(running) && running.endsWith("/codex") && existsSync(running) ? running : "codex";
      const args = ["queue", "--thread", first.session_id, "--message", cue];
      const { status, stderr, error } = childProcess().spawnSync(program, args, {
        env,
        encoding: "utf8",
        timeout: 20 * SECOND,
      });
      return status === 0 ? undefined : `Cannot wake Codex through "codex queue": ${error?.message ?? stderr}`;
    },
  };
}

/** The shared daemon would give this terminal's variables to every later session, and an earlier one's to this. */
function outsideDaemon(words: string[], env: NodeJS.ProcessEnv): string[] {
  const [program = "", ...args] = words;
  if (args.some((word) => /^--(no-daemon|remote)\b/.test(word))) return words;
  const { stdout } = childProcess().spawnSync(program, ["--help"], { env, encoding: "utf8", timeout: 10 * SECOND });
  return stdout?.includes("--no-daemon") ? [program, "--no-daemon", ...args] : words;
}
