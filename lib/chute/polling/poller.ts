/** The poller: it starts an agent, unattended, whenever the agent has work. There is at most one for an agent. */

import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { endGroup, problemOf } from "../../base/children.ts";
import { describeError, Failure, ignoring, TimedOut } from "../../base/errors.ts";
import { appendLog, handOver, makeDirectory, removeFile } from "../../base/files.ts";
import { changes, stopSignal } from "../../base/follow.ts";
import { selfCommand, shellCommand, startDetached } from "../../base/launch.ts";
import { lockHolder, tryLock } from "../../base/lock.ts";
import { print } from "../../base/output.ts";
import { lineage, livenessOf, type ProcessTag, pidOf } from "../../base/processes.ts";
import { MINUTE, SECOND, timestamp } from "../../base/time.ts";
import {
  freshnessMs,
  RESIDENT_METHOD,
  readHeartbeat,
  removeHeartbeat,
  whyStale,
  writeHeartbeat,
  writerOf,
} from "../agents/presence.ts";
import { actorFlags, readUsableRegistration, UNATTENDED_VARIABLE } from "../agents/registration.ts";
import { type Actor, liveSessionOf } from "../agents/sessions.ts";
import { backoffPath, MAX_LAUNCHES, takeLaunch, whyPollerHolds } from "../mail/launches.ts";
import { summaryJson } from "../mail/message.ts";
import { type MailState, peekMessages } from "../mail/state.ts";
import { wrapperNamed, wrapperOfAgent } from "../pool/choices.ts";
import { inboxDir, type Pool, stateDir } from "../pool/pool.ts";
import { briefingText } from "../view/briefing.ts";
import { livenessOfAgent } from "../wake/routes.ts";

/** Within the time after which a lock whose holder cannot be seen counts as abandoned. */
const RENEW_MS = 3 * SECOND;
const KILL_GRACE_MS = 3 * SECOND;

interface PollerOptions {
  command: string;
  repo: string;
  intervalMs: number;
  /** One tick, and the launch that it makes. */
  isOnce: boolean;
  output: "terminal" | "log" | "quiet";
}

function lockPath({ pool, id }: Actor): string {
  return join(stateDir(pool, id), "poller.lock");
}

function pollerLogPath({ pool, id }: Actor): string {
  return join(stateDir(pool, id), "poller.log");
}

function runningPoller(actor: Actor): ProcessTag | undefined {
  return lockHolder(lockPath(actor));
}

/** Starts the command in a process group of its own, so that stopping the poller ends all of it. */
function launch(actor: Actor, { command, repo, output }: PollerOptions, env: NodeJS.ProcessEnv): ChildProcess {
  const { pool, id } = actor;
  const log = output === "log" ? openSync(pollerLogPath(actor), "a", 0o600) : undefined;
  if (log !== undefined) handOver(pollerLogPath(actor));
  const identity = {
    [UNATTENDED_VARIABLE]: "1",
    AGENTCHUTE_AGENT_ID: id,
    AGENTCHUTE_CONTROL_REPO: pool.controlRepo,
    AGENTCHUTE_LOOP_DIR: pool.loopDir,
  };
  const child = spawn("/bin/sh", ["-c", command], {
    cwd: repo,
    env: { ...env, ...identity },
    detached: true,
    stdio: ["ignore", log ?? "inherit", log ?? "inherit"],
  });
  if (log !== undefined) closeSync(log);
  return child;
}

/** @throws {Failure} If the agent has a poller already, unless this is a single tick, which then has nothing to do. */
export async function runPoller(actor: Actor, options: PollerOptions, env: NodeJS.ProcessEnv): Promise<void> {
  const { pool, id } = actor;
  const { intervalMs, isOnce, output } = options;
  makeDirectory(stateDir(pool, id));
  const lock = tryLock(lockPath(actor));
  if (!lock && isOnce) return;
  if (!lock) throw new Failure(`Cannot poll for "${id}": process ${pidOf(runningPoller(actor) ?? "0")} already does`);

  const say = (text: string) => {
    if (output === "log") appendLog(pollerLogPath(actor), text);
    if (output === "terminal") print(`${timestamp()} ${text}`);
  };
  const [stop, startedAt] = [stopSignal(), Date.now()];
  let running: ChildProcess | undefined;
  let [beatAt, hasLaunched, wasHeld] = [-Infinity, false, false];
  try {
    for await (const _ of changes([inboxDir(pool, id)], { stop, rescanMs: isOnce ? 250 : RENEW_MS })) {
      lock.confirm();
      if (performance.now() - beatAt >= intervalMs) {
        writeHeartbeat(pool, id, RESIDENT_METHOD, intervalMs, isOnce ? undefined : startedAt);
        beatAt = performance.now();
      }
      // An open session reads its own mail, and a second model under its id would take that from it.
      const mayLaunch = !running && !(isOnce && hasLaunched) && !liveSessionOf(pool, id);
      const number = mayLaunch && takeLaunch(actor, intervalMs);
      const held = mayLaunch && !number ? whyPollerHolds(actor) : undefined;
      if (held && !wasHeld) say(`not starting ${id}: ${held}`);
      wasHeld = held !== undefined;
      if (number) {
        say(`starting ${id}${number > 1 ? ` again for the same work (${number} of ${MAX_LAUNCHES})` : ""}`);
        hasLaunched = true;
        running = launch(actor, options, env);
        void problemOf(running).then((outcome = "exit 0") => {
          running = undefined;
          say(`${id} ended: ${outcome}`);
        });
      }
      if (isOnce && !running) break;
    }
  } catch (error) {
    if (output === "log") say(describeError(error));
    throw error;
  } finally {
    if (running?.pid) await endGroup(running.pid, "SIGTERM", KILL_GRACE_MS);
    if (!isOnce) removeHeartbeat(pool, id);
    lock.release();
  }
}

// Starts, describes and stops an agent's background poller.

const PATIENCE_MS = 10 * SECOND;

async function comesTrue({ pool, id }: Actor, condition: () => boolean): Promise<boolean> {
  try {
    for await (const _ of changes([stateDir(pool, id)], { timeoutMs: PATIENCE_MS, rescanMs: 50 }))
      if (condition()) break;
    return true;
  } catch (error) {
    if (error instanceof TimedOut) return false;
    throw error;
  }
}

/** Starts a poller unless the agent would notice mail without one. Says what it did. */
export async function ensurePoller(
  actor: Actor,
  { command, repo, intervalMs }: Pick<PollerOptions, "command" | "repo" | "intervalMs">,
  env: NodeJS.ProcessEnv,
): Promise<string> {
  const { pool, id } = actor;
  const isPolling = () => !whyStale(readHeartbeat(pool, id));
  const agent = readUsableRegistration(pool, id);
  if (isPolling()) return `${id} is already polled for`;
  const liveness = agent && (await livenessOfAgent(pool, agent, env));
  if (liveness?.isLive) return `${id} needs no poller: ${liveness.detail}`;

  const launch = ["--repo", repo, "--interval", `${intervalMs}ms`, "--command", command];
  const words = ["poller", "run", "--log", ...actorFlags(pool, id), ...launch];
  if ((await startDetached([...selfCommand(), ...words], env)) && (await comesTrue(actor, isPolling))) {
    return `Started a poller for ${id}; "chute poller stop --as ${id}" ends it`;
  }
  throw new Failure(`Cannot start a poller for "${id}": no heartbeat came; see "${pollerLogPath(actor)}"`);
}

function goDuration(milliseconds: number): string {
  const seconds = `${Math.max(0, Math.floor((milliseconds % MINUTE) / SECOND))}s`;
  return milliseconds >= MINUTE ? `${Math.floor(milliseconds / MINUTE)}m${seconds}` : seconds;
}

/** The output of `poller status --json`. */
export function pollerStatus({ pool, id }: Actor) {
  const heartbeat = readHeartbeat(pool, id);
  const problem = whyStale(heartbeat);
  if (!heartbeat) return { agent: id, fresh: false, error: problem };
  const { method, host, pid, interval_seconds, last_seen } = heartbeat;
  const [age, threshold] = [Date.now() - Date.parse(last_seen) || 0, freshnessMs(heartbeat)].map(goDuration);
  return {
    agent: id,
    fresh: !problem,
    error: problem,
    method,
    host,
    pid,
    interval_seconds,
    last_seen,
    age,
    threshold,
    held: whyPollerHolds({ pool, id }),
  };
}

/** agentchute's poller holds no lock and leaves only a pid, which some other program may have by now. */
async function originalPoller({ pool, id }: Actor): Promise<ProcessTag | undefined> {
  const heartbeat = readHeartbeat(pool, id);
  const tag = heartbeat?.method === RESIDENT_METHOD ? writerOf(heartbeat) : undefined;
  if (!tag || livenessOf(tag) !== "alive") return undefined;
  for await (const { args } of lineage(pidOf(tag))) return args.join(" ").includes(" poller run") ? tag : undefined;
  return undefined;
}

/** Ends the poller and whatever it launched. Says whether there was one. */
export async function stopPoller(actor: Actor): Promise<boolean> {
  const poller = runningPoller(actor) ?? (await originalPoller(actor));
  if (poller) {
    const refuse = (reason: string) => new Failure(`Cannot stop the poller of "${actor.id}" (${poller}): ${reason}`);
    if (livenessOf(poller) === "unseen") throw refuse("it runs on another host, or outside this sandbox");
    ignoring(["ESRCH"], () => process.kill(pidOf(poller), "SIGTERM"));
    if (!(await comesTrue(actor, () => livenessOf(poller) === "dead"))) throw refuse("it did not end on SIGTERM");
    removeHeartbeat(actor.pool, actor.id);
  }
  removeFile(backoffPath(actor));
  return poller !== undefined;
}

/** What a run may do with nobody there to allow it. For anything more, the user's own settings decide. */
const MAIL_COMMANDS = ["boot", "check", "pending", "tasks", "reply", "defer", "send"].map((name) => `chute ${name}`);

/**
 * The shell line that starts `id` for one unattended run: `command`, or else its vendor's client with a fixed prompt.
 *
 * @throws {Failure} If there is neither.
 */
export function launchCommand(
  pool: Pool | undefined,
  id: string,
  choice: { command?: string; vendor?: string },
): string {
  if (choice.command) return choice.command;
  const vendor = choice.vendor ?? (pool && readUsableRegistration(pool, id)?.vendor);
  const wrapper = wrapperNamed(vendor) ?? wrapperOfAgent(id);
  if (!wrapper?.oneShot)
    throw new Failure(`Cannot tell how to start "${id}": give --command, or --vendor anthropic, openai or google`);
  const prompt =
    `[chute] You are the agent ${id}. Run "chute boot --as ${id} --vendor ${wrapper.vendor}", then "chute check --as ${id}" ` +
    'until no mail is left. Settle each reply that you owe with "chute reply" or "chute defer".';
  return `${wrapper.oneShot} ${shellCommand([prompt, ...(wrapper.allowOnce?.(MAIL_COMMANDS) ?? [])])}`;
}

// Whether an agent has work, for schedulers to ask before they start a model.

/** The output of `self-poll --json`. */
export function workJson(mail: MailState) {
  const { id, needsBoot, unread, owed, misnamed } = mail;
  const signs = {
    needs_boot: needsBoot,
    unread: unread.length,
    pending_replies: owed.length,
    working: mail.working.length,
    malformed: misnamed.length,
  };
  const reasons = Object.entries(signs).flatMap(([reason, sign]) => (sign ? reason : []));
  const messages = peekMessages(id, unread).messages.map((message) => ({
    ...summaryJson(message),
    priority: message.priority === "normal" ? undefined : message.priority || undefined,
  }));
  return {
    agent: id,
    should_wake: reasons.length > 0,
    reasons: reasons.length > 0 ? reasons : undefined,
    needs_boot: needsBoot || undefined,
    unread_count: unread.length,
    replies_pending: owed.length,
    malformed_count: misnamed.length || undefined,
    messages: messages.length > 0 ? messages : undefined,
    pending_replies: owed.length > 0 ? owed : undefined,
    recommended_prompt: reasons.length > 0 ? `You are ${id}.\n${briefingText(mail)}` : `${id} has nothing to do.`,
  };
}
