/** The poller: it starts an agent, unattended, whenever the agent has work. There is at most one for an agent. */

import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { join, resolve } from "node:path";
import { comesTrue, endGroup, problemOf } from "../../base/children.ts";
import { describeError, Failure, ignoring } from "../../base/errors.ts";
import { appendLog, isFolder } from "../../base/files.ts";
import { changes, stopSignal } from "../../base/follow.ts";
import { selfCommand, shellCommand, startDetached } from "../../base/launch.ts";
import { print } from "../../base/output.ts";
import { argumentsOf, livenessOf, type ProcessTag, pidOf } from "../../base/processes.ts";
import { MINUTE, SECOND, timestamp } from "../../base/time.ts";
import { beat, heartbeatFile, holderOf, judgeHeartbeat, RESIDENT_METHOD, takeRole } from "../agents/presence.ts";
import { actorFlags, actorVariables, readUsableRegistration, UNATTENDED_VARIABLE } from "../agents/registration.ts";
import { type Actor, liveSessionOf } from "../agents/sessions.ts";
import { backoffFile, MAX_LAUNCHES, takeLaunch, whyPollerHolds } from "../mail/launches.ts";
import { summaryJson } from "../mail/message.ts";
import { type MailState, peekMessages } from "../mail/state.ts";
import { wrapperNamed, wrapperOfAgent } from "../pool/choices.ts";
import { inboxDir, type Pool, stateDir } from "../pool/pool.ts";
import { briefingText } from "../view/briefing.ts";
import { livenessOfAgent } from "../wake/poke.ts";

/** Within the time after which a lock whose holder cannot be seen counts as abandoned. */
const RENEW_MS = 3 * SECOND;
const KILL_GRACE_MS = 3 * SECOND;

/** The flags that say how an agent is started, and how often its work is looked for. */
interface LaunchChoice {
  command?: string;
  vendor?: string;
  repo?: string;
  interval: number;
}
type RunChoice = LaunchChoice & Record<"once" | "log" | "quiet", boolean>;

const logPath = ({ pool, id }: Actor) => join(stateDir(pool, id), "poller.log");

export function launchFolder(repo = "."): string {
  if (isFolder(repo)) return resolve(repo);
  throw new Failure(`Cannot use "${repo}" for --repo: no such folder`);
}

/** Starts the command in a process group of its own, so that stopping the poller ends all of it. */
function launch(actor: Actor, command: string, cwd: string, isLogged: boolean, outer: NodeJS.ProcessEnv): ChildProcess {
  const output = isLogged ? openSync(logPath(actor), "a", 0o600) : "inherit";
  const env = { ...outer, ...actorVariables(actor.pool, actor.id), [UNATTENDED_VARIABLE]: "1" };
  const child = spawn("/bin/sh", ["-c", command], { cwd, env, detached: true, stdio: ["ignore", output, output] });
  if (output !== "inherit") closeSync(output);
  return child;
}

/** @throws {Failure} If the agent has a poller already, unless this is a single tick, which then has nothing to do. */
export async function runPoller(actor: Actor, flags: RunChoice, env: NodeJS.ProcessEnv): Promise<void> {
  const { pool, id } = actor;
  const { interval: intervalMs, once: isOnce, log: isLogged } = flags;
  const [command, repo] = [launchCommand(pool, id, flags), launchFolder(flags.repo)];
  using lock = takeRole(actor, "poller");
  if (!lock && isOnce) return;
  if (!lock)
    throw new Failure(`Cannot poll for "${id}": process ${pidOf(holderOf(actor, "poller") ?? "0")} already does`);

  const say = (text: string) =>
    isLogged ? appendLog(logPath(actor), text) : flags.quiet || print(`${timestamp()} ${text}`);
  const stop = stopSignal();
  let running: ChildProcess | undefined;
  let [beatAt, hasLaunched, wasHeld] = [-Infinity, false, false];
  try {
    for await (const _ of changes([inboxDir(pool, id)], { stop, rescanMs: isOnce ? 250 : RENEW_MS })) {
      lock.confirm();
      if (performance.now() - beatAt >= intervalMs) {
        beat(actor, RESIDENT_METHOD, intervalMs, !isOnce);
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
        running = launch(actor, command, repo, isLogged, env);
        void problemOf(running).then((outcome = "exit 0") => {
          running = undefined;
          say(`${id} ended: ${outcome}`);
        });
      }
      if (isOnce && !running) break;
    }
  } catch (error) {
    if (isLogged) say(describeError(error));
    throw error;
  } finally {
    if (running?.pid) await endGroup(running.pid, "SIGTERM", KILL_GRACE_MS);
    if (!isOnce) heartbeatFile.remove(actor);
  }
}

// Starts, describes and stops an agent's background poller.

const PATIENCE_MS = 10 * SECOND;

/** Starts a poller unless the agent would notice mail without one. Says what it did. */
export async function ensurePoller(actor: Actor, flags: LaunchChoice, env: NodeJS.ProcessEnv): Promise<string> {
  const { pool, id } = actor;
  const launch = ["--repo", launchFolder(flags.repo), "--command", launchCommand(pool, id, flags)];
  const isPolling = () => !judgeHeartbeat(actor).problem;
  const agent = readUsableRegistration(pool, id);
  if (isPolling()) return `${id} is already polled for`;
  const liveness = agent && (await livenessOfAgent(pool, agent, env));
  if (liveness?.isLive) return `${id} needs no poller: ${liveness.detail}`;

  const words = ["poller", "run", "--log", ...actorFlags(pool, id), ...launch, "--interval", `${flags.interval}ms`];
  if ((await startDetached([...selfCommand(), ...words], env)) && (await comesTrue(isPolling, PATIENCE_MS))) {
    return `Started a poller for ${id}; "chute poller stop --as ${id}" ends it`;
  }
  throw new Failure(`Cannot start a poller for "${id}": no heartbeat came; see "${logPath(actor)}"`);
}

function goDuration(milliseconds: number): string {
  const seconds = `${Math.max(0, Math.floor((milliseconds % MINUTE) / SECOND))}s`;
  return milliseconds >= MINUTE ? `${Math.floor(milliseconds / MINUTE)}m${seconds}` : seconds;
}

/** What `poller status` says, as JSON and in words. */
export function pollerStatus({ pool, id }: Actor) {
  const { heartbeat, ageMs, limitMs, problem: error } = judgeHeartbeat({ pool, id });
  const json = { agent: id, fresh: !error, error };
  if (!heartbeat) return { json, text: `${id}: ${error}` };
  const { method, host, pid, interval_seconds, last_seen } = heartbeat;
  const [age, threshold] = [ageMs || 0, limitMs].map(goDuration);
  const held = whyPollerHolds({ pool, id });
  const text = `${id}: ${error ?? `polled by ${method} every ${interval_seconds}s, last ${age} ago`}${held ? `\nheld: ${held}` : ""}`;
  return { json: { ...json, method, host, pid, interval_seconds, last_seen, age, threshold, held }, text };
}

/** agentchute's poller holds no lock and leaves only a pid, which some other program may have by now. */
function originalPoller(actor: Actor): ProcessTag | undefined {
  const { method, writer = "" } = judgeHeartbeat(actor);
  const args = method === RESIDENT_METHOD && livenessOf(writer) === "alive" ? argumentsOf(pidOf(writer)) : [];
  return args.join(" ").includes(" poller run") ? writer : undefined;
}

/** Ends the poller and whatever it launched. Says whether there was one. */
export async function stopPoller(actor: Actor): Promise<boolean> {
  const poller = holderOf(actor, "poller") ?? originalPoller(actor);
  if (poller) {
    const refuse = (reason: string) => new Failure(`Cannot stop the poller of "${actor.id}" (${poller}): ${reason}`);
    if (livenessOf(poller) === "unseen") throw refuse("it runs on another host, or outside this sandbox");
    ignoring(["ESRCH"], () => process.kill(pidOf(poller), "SIGTERM"));
    if (!(await comesTrue(() => livenessOf(poller) === "dead", PATIENCE_MS))) throw refuse("it did not end on SIGTERM");
    heartbeatFile.remove(actor);
  }
  backoffFile.remove(actor);
  return poller !== undefined;
}

/** What a run may do with nobody there to allow it. For anything more, the user's own settings decide. */
const MAIL_COMMANDS = ["boot", "check", "pending", "tasks", "reply", "defer", "send"].map((name) => `chute ${name}`);

/** The shell line that starts `id` for one unattended run: `command`, or else its vendor's client with a fixed prompt. */
export function launchCommand(pool: Pool | undefined, id: string, choice: LaunchChoice): string {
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
