/** What `spawn`, `resume` and `stop` share: who may start a client, opening it in tmux, and waiting for its agent. */

import { basename } from "node:path";
import { type Caller, callingHost, isWired } from "../agents/client.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import { isOffAt, isOffByVariable, type Place, teamAt, topFolderOf } from "../agents/place.ts";
import { type Agent, recordsFolder } from "../agents/record.ts";
import { findCheckout } from "../base/checkout.ts";
import { fenced } from "../base/display.ts";
import { Failure, ignoring, WRITE_REFUSALS } from "../base/errors.ts";
import { removeFile, replaceFile } from "../base/files.ts";
import { changes } from "../base/follow.ts";
import { findPrograms, selfCommand, shellCommand, shellWord } from "../base/launch.ts";
import { acquireLock } from "../base/lock.ts";
import { printDiagnostic } from "../base/output.ts";
import { livenessOf, pidOf, processTag } from "../base/processes.ts";
import { MINUTE, SECOND } from "../base/time.ts";
import { PART_NAME } from "../chute/agents/sessions.ts";
import { ALL_HOSTS } from "../clients/all.ts";
import type { Host } from "../clients/host.ts";
import { parseSettings } from "../install/settings.ts";
import { isShim } from "../install/shims.ts";
import { closePane, lastLinesOf, openWindow, type PaneAddress } from "../terminal/tmux.ts";
import { needsShim } from "./install.ts";
import { shimFolder } from "./installed.ts";
import { isInPane, type Spawned, spawnedPath, spawnOf } from "./spawned.ts";

const JOIN_LIMIT_MS = 30 * SECOND;
/** What ties a process to a session of ours, a terminal or a checkout. */
const BOUND =
  /^(CROSSTALK_(NAME|CUED|TYPIST|HELD|HANDOVER|SCOPE|MCP_.*|PI_.*|OPENCODE_.*)|AGENTCHUTE_(AGENT_ID|RUNNER.*)|CHUTE_UNATTENDED|COMMS_AS|AI_AGENT|TMUX|TMUX_PANE|TERM|TERM_PROGRAM.*|COLUMNS|LINES|PWD|OLDPWD|SHLVL|_|GIT_(DIR|WORK_TREE|INDEX_FILE))$/;
/** What clients set for their shell commands, so that those neither prompt nor colour. */
const UNATTENDED =
  /^(NO_COLOR|(GIT_|GH_)?PAGER|GIT_(CONFIG.*|EDITOR|TERMINAL_PROMPT|OPTIONAL_LOCKS)|GH_PROMPT_DISABLED|GCM_INTERACTIVE)$/;

type Pane = Spawned["pane"];

export function addressOf({ id, socket }: Pane, env: NodeJS.ProcessEnv): PaneAddress {
  return { socket, target: id, env };
}

export function isInstalled({ name }: Host, env: NodeJS.ProcessEnv): boolean {
  return findPrograms(name, env).some((path) => !isShim(path));
}

/**
 * Runs `work` while the team has no other start or stop. Two `git worktree add` at once would race on the config.
 *
 * @throws {Failure} Inside a sandbox, from which a tmux window would be a way out.
 */
export async function withTeam<T>({ agent, shell, place }: Caller, env: NodeJS.ProcessEnv, work: () => T) {
  const takeLock = () => acquireLock(spawnedPath(place, "lock", env), 10 * MINUTE);
  const isHidden = agent?.client && livenessOf(agent.client) === "unseen";
  const isConfined = isHidden || env.CODEX_SANDBOX || env.SANDBOX_RUNTIME || env.SANDBOX;
  using lock = !shell ? takeLock() : isConfined ? undefined : ignoring(WRITE_REFUSALS, takeLock);
  const remedy = "ask for approval to run this command outside it, or have the person run it";
  if (!lock) throw new Failure(`Cannot start or stop agents from inside a sandbox: ${remedy}`);
  return await work();
}

/** @throws {Failure} Saying what to do, if `caller` cannot start `host` at `place`. */
export function requireStartable(caller: Caller, host: Host, place: Place, env: NodeJS.ProcessEnv): void {
  const refuse = (reason: string) => new Failure(`Cannot start ${host.title}: ${reason}`);
  if (caller.agent && spawnOf(caller.agent, env)) throw refuse("you were spawned yourself; ask whoever started you");
  if (!host.starting || !isInstalled(host, env)) throw refuse(`"${host.name}" is not on PATH`);
  if (isOffByVariable(env) || isOffAt(place.root)) throw refuse("our hooks are off here, so it would never join");
  if (findPrograms("tmux", env).length === 0) {
    throw refuse(`that needs tmux; install it, or run "CROSSTALK_NAME=NAME ${host.name}" in another terminal`);
  }
}

/** The flag that trusts a worktree of `place` for one run, if the client needs one and trusts the main checkout. */
export function trustFlags(host: Host, { root }: Place, env: NodeJS.ProcessEnv): string[] {
  return [host.starting?.trustFlag?.(findCheckout(root)?.mainRoot ?? root, env, parseSettings) ?? []].flat();
}

/** The caller's settings and keys, without anything of its own session. */
function freshEnvironment(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const isAgents = callingHost(env);
  const isKept = ([name, value]: [string, string?]) =>
    /^[A-Za-z_]\w*$/.test(name) &&
    !BOUND.test(name) &&
    !ALL_HOSTS.some(({ starting }) => starting?.sessionVariables.test(name)) &&
    !(isAgents && (value === "" || UNATTENDED.test(name)));
  return Object.fromEntries(Object.entries(env).filter(isKept));
}

interface Launch {
  name: string;
  host: Host;
  args: string[];
  place: Place;
  folder: string;
  variables?: NodeJS.ProcessEnv;
}

/** Opens a client in a tmux window of its own. Call it with the team locked. */
export function openClient({ name, host, args, place, folder, variables }: Launch, env: NodeJS.ProcessEnv) {
  const shim = [...selfCommand(), "shims", "exec", "--name", host.name, "--shim-dir", shimFolder(env), "--"];
  const words = [...(needsShim(host) ? shim : [host.name]), ...args];
  const fresh = freshEnvironment(env);
  // In a file, since any user can read a command line, and these hold keys.
  const script = [
    'rm "$0"',
    ...Object.entries({ ...fresh, ...variables }).map(([key, value = ""]) => `export ${key}=${shellWord(value)}`),
    `cd ${shellWord(folder)} && exec ${shellCommand(host.inOwnProcess?.(words, fresh) ?? words)}`,
  ];
  const path = spawnedPath(place, `${crypto.randomUUID()}.sh`, env);
  replaceFile(path, `${script.join("\n")}\n`);
  const session = `${FRONT_DOOR}-${basename(topFolderOf(place)).replace(/[^\w-]/g, "_")}`;
  const opened = openWindow(name, session, path, { ...fresh, TMUX: env.TMUX, TMUX_PANE: env.TMUX_PANE });
  if (!opened) {
    removeFile(path);
    throw new Failure(`Cannot start ${name}: tmux opens no window; see whether "tmux new-session" works here`);
  }
  if (opened.isDetached)
    printDiagnostic(`${name} starts in a detached session. See it with: tmux attach -t ${session}`);
  return { id: opened.id, socket: opened.socket, server: opened.server, process: processTag(opened.pid) };
}

/** A client that ended before its agent joined. Its pane has been closed. */
export class EndedEarly extends Failure {}

/** The agent in `pane`, once mail can reach it. `nudge` runs between looks. */
export async function awaitJoin(
  { name, host, place }: Pick<Launch, "name" | "host" | "place">,
  pane: Pane,
  env: NodeJS.ProcessEnv,
  nudge?: (address: PaneAddress) => Promise<void>,
): Promise<Agent> {
  const [address, deadline] = [addressOf(pane, env), performance.now() + JOIN_LIMIT_MS];
  const isDead = () => livenessOf(pane.process) === "dead";
  for await (const _ of changes([recordsFolder()], { rescanMs: SECOND / 4 })) {
    const agent = teamAt(place).find((one) => isInPane(one, pane) && one.runs_seen[PART_NAME] === one.run);
    if (agent) return agent;
    if (isDead() || performance.now() > deadline) break;
    await nudge?.(address);
  }
  const screen = fenced(`the screen of ${name}`, lastLinesOf(address, 20));
  if (isDead()) {
    closePane(address, pidOf(pane.process));
    throw new EndedEarly(`Cannot start ${name}: ${host.title} ended before it joined\n${screen}`);
  }
  const cause = isWired(host, env) ? "it may wait at a dialog" : `run "${FRONT_DOOR} install" to wire ${host.title}`;
  const visit = shellCommand(["tmux", "-S", pane.socket, env.TMUX ? "switch-client" : "attach", "-t", pane.id]);
  throw new Failure(
    `${name} has not joined after ${JOIN_LIMIT_MS / SECOND}s: ${cause}. All is kept, and the person can see it with: ${visit}\n${screen}`,
  );
}
