/**
 * What a file in this folder says of its client, and the client-neutral terms in which the rest of the code speaks.
 *
 * Gemini CLI sends `AfterTool` for `run_shell_command`, say. `gemini.ts` lists those names, so `event.ts` makes of them the
 * moment `afterTool` and a tool of the kind `shell`.
 */

import type { ReadSettings, Setup } from "./setup.ts";

export type Moment =
  | "start"
  | "prompt"
  | "slashCommand"
  | "beforeTool"
  | "afterTool"
  | "dialog"
  | "subagentEnd"
  | "turnEnd"
  | "interrupt"
  | "end";

/** `delegate` is listed only where a subagent's events cannot be told from its parent's. */
export type ToolKind = "edit" | "shell" | "delegate" | "message";

export interface ToolCall {
  name: string;
  /** Absent for tools that we have no interest in. */
  kind: ToolKind | undefined;
  /** Empty if the client gives calls no id. */
  id: string;
  input: Record<string, unknown>;
  /** A shell tool's command line, and the folder that it runs in. */
  line: string | undefined;
  cwd: string;
  /** The files that an edit tool changes, as the call spells them. */
  paths: string[];
  hasFailed: boolean;
}

export const STOP_CAUSES = ["rate-limit", "context", "error"] as const;

/** Why a client that lives cannot work. */
export interface Stoppage {
  cause: (typeof STOP_CAUSES)[number];
  /** In the client's words. */
  text: string;
  resetsAt?: number;
  /** Who gets it going again: we with a wake, the client by itself, or only a person. */
  mender: "wake" | "client" | "person";
}

export interface HookEvent {
  host: Host;
  moment: Moment;
  sessionId: string;
  cwd: string;
  /** Why the session starts or ends: `startup`, `clear`, `resume`, `fork` or `compact`, or the client's own word. */
  cause: string;
  /** The subagent that acts, where the client says so. Empty for the main agent. */
  subagent: string;
  /** Changes with each prompt, where the client numbers its turns. */
  turn: string;
  prompt: string;
  /** Its context would be dropped. Such a prompt may begin no turn, and then no end follows. */
  dropsContext?: boolean;
  transcript: string;
  tool?: ToolCall;
  /** With `interrupt`: the error that ended the turn. With `turnEnd`: the one that did if the model never answered. */
  stoppage?: Stoppage;
  /** As the client sent it, with the usual names for its fields. */
  payload: Payload;
}

/** There is no way to say "allow": in Claude Code that would skip the user's permission check. */
export interface Answer {
  /** For the model, at `start`, `prompt` and `afterTool`. */
  context?: string;
  /** For the person. */
  notice?: string;
  /** Stops the tool call, the turn's end or the slash command, with this reason. */
  refusal?: string;
}

/**
 * Where an agent is in its turn. `held`: its end was
 * refused. `paused`: it rests, but its client takes no cue. `woken`: a cue is on its way, and its turn has not begun.
 */
export const PHASES = ["busy", "dialog", "held", "idle", "paused", "woken", "ended"] as const;
export type Phase = (typeof PHASES)[number];

/** The part of a session's record that a client's waker reads and corrects. */
export interface Whereabouts {
  session_id: string;
  client: string;
  cwd: string;
  transcript?: string;
  phase: Phase;
  phase_at: number;
  /** Under a shared client: the terminals of which one is this session's, and when one of them last closed. */
  terminals?: string[];
  terminal_closed_at?: number;
}

/** A client's own word on a session. `at` is when it last wrote that, in milliseconds. */
export interface OwnReport {
  phase: "busy" | "dialog" | "idle";
  at: number;
}

export type Missed = Partial<Whereabouts> & { stoppage?: Stoppage };

export interface Waker {
  /** What no hook has reported, such as a turn that failed or a terminal that closed. */
  catchUp?(session: Whereabouts): Promise<Missed | undefined>;
  /** Starts a turn with `cue`. Gives the problem, if it could not. */
  send(cue: string): Promise<string | undefined>;
}

export interface Waking {
  /**
   * Who starts the waiter. `client`: it runs `hook --wait` in the background, with `hookKeys` in that hook's entry.
   * `hook`: our ordinary hook starts it, detached. `plugin`: our module inside the client starts it, and reads its cues.
   */
  startedBy: "client" | "hook" | "plugin";
  hookKeys?: Record<string, unknown>;
  /** Set where a wake takes effect only once the waiter exits with this code. */
  exitCode?: number;
  open(session: Whereabouts, env: NodeJS.ProcessEnv): Promise<Waker>;
}

export type Payload = Record<string, unknown>;

/** Where the conversation stood at a tool call. */
interface Position {
  call: string;
  transcript_bytes: number;
}

/** How `spawn` and `resume` start a client. All of them take `--model`. */
interface Starting {
  /** The words that end its command line: for a new session, and to reopen one. */
  begin(prompt: string): string[];
  resume(id: string, prompt: string): string[];
  /** Set if a reopened session must have its prompt typed: what stands before the cursor at an empty one. */
  promptMark?: RegExp;
  /** The flag that trusts a folder for one run, if it needs that in a worktree and trusts the `main` checkout already. */
  trustFlag?(main: string, env: NodeJS.ProcessEnv, read: ReadSettings): string | undefined;
  /** The variables that tie a command to one of its sessions, as opposed to the user's settings. */
  sessionVariables: RegExp;
}

export interface Host {
  /** The value of `--host`, the name of its program, and the start of its agents' given names. */
  name: string;
  title: string;
  /** Who makes it, and what agentchute calls it. */
  vendor: string;
  longName: string;

  /** The folder of its settings: for the user, and within a project. */
  userFolder(env: NodeJS.ProcessEnv): string;
  projectFolder: string;
  hooksFile: string;
  /** `isOurs` knows our hooks by their shell lines. */
  setup?(env: NodeJS.ProcessEnv, read: ReadSettings, isOurs: (line: string) => boolean): Setup;
  /** Whether it denies a tool whose hook fails, however that came about. */
  deniesOnFailure?: boolean;
  /** A hook's `timeout` is this many to the second, if it is not in seconds. */
  timeoutScale?: number;
  /** It shows a hook without a name by its whole line, which wraps and puts its cursor off the prompt. */
  namesHooks?: boolean;
  /** Set if it trusts each hook by its position in the file: what the user must do before ours run. */
  trustNote?: string;
  /** Set if it has a sandbox: whether that confines shell commands unless the user says otherwise. */
  sandbox?: { isOnByDefault: boolean };
  /** The variables that its shell commands would have, from the `_meta` of a call to an MCP tool. */
  shellOfMcpCall?(meta: Payload): NodeJS.ProcessEnv | undefined;

  events: Record<Moment, string[]>;
  /** Those of `events` that the client itself does not know, and that get no hook entry. */
  unsentEvents?: string[];
  tools: Record<ToolKind, string[]>;
  /** For those of its shell tools that take no command: the line that has the same effect. */
  shellLines?: Record<string, (input: Payload) => string>;
  /** Tools that only read. Listed where a hook's shell has the session id, and matchers are regular expressions. */
  readingTools?: string[];
  /** Whether another client has picked up this one's hook files and sent `payload`. */
  isImpostor?(payload: Payload, env: NodeJS.ProcessEnv): boolean;
  /** `payload` with the usual names for its fields. `undefined` ignores the event. */
  translate?(payload: Payload): Payload | undefined;
  /** Corrects the usual reading of a payload. `undefined` ignores the event. */
  refine?(event: HookEvent): HookEvent | undefined;
  /** Its own shape for `answer`, where that is not the usual one. */
  shapeAnswer?(event: HookEvent, answer: Answer): object | undefined;
  /** How much of a shell command's output reaches the model uncut, with a margin. */
  shellOutputBytes: number;
  /** Its agent has our commands only as MCP tools, and gets mail only by asking for it. */
  hasOnlyTools?: boolean;

  /** Whether the process with these `args` is the client. `pidVariable` names it instead, where there is one. */
  isProcess?(args: string[]): boolean;
  pidVariable?: string;
  /** Whether that process serves many terminals, so that its life and its environment say nothing about any one. */
  isShared?(args: string[]): boolean;
  /** `words`, changed so that they start a session outside the shared process. */
  inOwnProcess?(words: string[], env: NodeJS.ProcessEnv): string[];
  /** Whether this session's variables are those of whichever terminal first started a daemon. */
  hasBorrowedEnvironment?(env: NodeJS.ProcessEnv): boolean;
  /** What the person has told the client to call the session. */
  ownName?(args: string[], payload: Payload): string | undefined;
  /** Whether it is a one-shot run, with nobody to come back to an idle prompt. */
  isHeadless(args: string[], env: NodeJS.ProcessEnv): boolean;
  /** Set in its shell commands. Without `holdsSessionId`, they find their session by the client's process. */
  shellVariable: string;
  holdsSessionId: boolean;
  /** Where our plugin puts the session id, which is surer than the process. */
  sessionVariable?: string;
  isSubagentShell?(env: NodeJS.ProcessEnv): boolean;
  /** Whether a subagent's shell holds an id that no hook ever sees. */
  hidesSubagentIds?: boolean;
  /** The folder in which the session began, where `cwd` follows the agent's `cd`. */
  projectVariable?: string;

  /** What the client with this pid says of the session itself, which may be newer than any hook. */
  ownReport?(pid: number, sessionId: string, env: NodeJS.ProcessEnv): OwnReport | undefined;

  /** Whether it reports a start only with the first prompt. */
  startsAtPrompt?: boolean;
  /**
   * How it shows that a new session id takes the place of the last in one process. `cause`: by the start's cause.
   * `start`: by any start while the last one rests. `silently`: by nothing but the id.
   */
  switchesSession: "cause" | "start" | "silently";
  /** Set if it takes no cue after Esc: why, in words for `status`. */
  whyPaused?: string;
  /** The dialog by which it says that it has met a limit, where no hook does. */
  limitDialog?: RegExp;
  /** How the prompts begin that it makes by itself. */
  automaticPrompt?: RegExp;
  /** Without this, only typing into its terminal wakes it. */
  waking?: Waking;
  starting?: Starting;
  /** The command with which chute's poller runs one unattended turn, before the prompt. */
  oneShot?: string;
  /** What follows that prompt, so that the run may use commands with these prefixes unasked. */
  allowOnce?(prefixes: string[]): string[];
  /** Whether the model has answered since the call at `denial`, or `undefined` while the transcript does not show it. */
  hasAnswered?(event: HookEvent, denial: Position): Promise<boolean | undefined>;
}
