/**
 * What a client runs at each event. It reads the event, finds the agent once, has each part do its book-keeping, and
 * writes one answer.
 *
 * After a tool call, say: `clients/event.ts` makes a client-neutral event of the payload; `election.ts` says that this hook
 * is the one to serve; `serve.ts` finds the record and asks each part, of which the mail part yields an ask, then
 * writes that out and only then has it archived; and `turn.ts` notes that the agent is busy.
 */

import { currentFolder } from "../base/checkout.ts";
import { attempt, Failure, type Log, quietly } from "../base/errors.ts";
import { MIB, readUpTo } from "../base/input.ts";
import { childProcess, programName, siblingCommand } from "../base/launch.ts";
import { parseEvent } from "../clients/event.ts";
import type { HookEvent, Host } from "../clients/host.ts";
import { withCheckCache } from "./check-cache.ts";
import { elect, nameOfHook, programsOf, SCOPE_VARIABLE } from "./election.ts";
import { FRONT_DOOR, logProblem } from "./home.ts";
import { NOTICES_PART } from "./notices.ts";
import type { App, LoadApp } from "./part.ts";
import { isOffAt, isOffByVariable } from "./place.ts";
import { type Agent, agentOfSession, updateAgent } from "./record.ts";
import { isStampFresh } from "./stamp.ts";
import { isRoutine } from "./tool-calls.ts";

const MAX_PAYLOAD_BYTES = 64 * MIB;
const CLOSING_BRACE = 0x7d;

/** Trimming also drops a BOM. */
const textIn = (payload: Buffer) => payload.toString().trim();

/** Some clients leave the pipe open after the payload. */
function isWholeJson(bytes: Buffer): boolean {
  if (bytes.subarray(-3).findLast((byte) => byte > 0x20) !== CLOSING_BRACE) return false;
  return quietly(() => JSON.parse(textIn(bytes))) !== undefined;
}

interface HookOptions {
  host: Host;
  /** The programs that this hook was installed for. */
  programs: string[];
  /** Wait to wake the agent, and serve no event. */
  isWaiter: boolean;
  load: LoadApp;
}

/** Has the front door serve the event, for programs whose parts this one lacks. Gives its exit code, if it is there. */
function handOn(
  { host, programs, isWaiter }: HookOptions,
  payload: Buffer,
  env: NodeJS.ProcessEnv,
): number | undefined {
  const [file, ...words] = siblingCommand(FRONT_DOOR, env) ?? [];
  if (!file) return undefined;
  const args = [...words, "hook", "--host", host.name, "--parts", programs.join(), ...(isWaiter ? ["--wait"] : [])];
  const { status } = childProcess().spawnSync(file, args, {
    env,
    input: payload,
    stdio: ["pipe", "inherit", "inherit"],
  });
  return isWaiter && status === host.waking?.exitCode ? status : 0;
}

/** An end of a turn that may be an error's is taken for that only if the model has done nothing since it was prompted. */
function withSureStoppage(event: HookEvent, agent: Agent | undefined): HookEvent {
  if (event.moment !== "turnEnd" || !event.stoppage) return event;
  return agent?.given ? { ...event, moment: "interrupt" } : { ...event, stoppage: undefined };
}

async function serveEvent(
  options: HookOptions,
  event: HookEvent,
  payload: Buffer,
  mayStamp: boolean,
  env: NodeJS.ProcessEnv,
  log: Log,
): Promise<number> {
  const found = agentOfSession(event.host.name, event.sessionId);
  const known = found?.session_id === event.sessionId ? found : undefined;
  // An agent that was served before the switch was thrown must still be seen to end.
  if ((env.MW_SUMMARY_CHILD || isOffByVariable(env) || isOffAt(event.cwd)) && !(known && event.moment === "end"))
    return 0;
  const own = nameOfHook(options.programs, env[SCOPE_VARIABLE] === "project");
  const { hooks, isElected } = elect(own, event, known, env);
  const programs = programsOf(hooks);
  const canServeAll = programName() === FRONT_DOOR || programs.every((program) => program === programName());
  // With no front door to hold the parts of all, each hook serves its own.
  if (!isElected && (canServeAll || programs.includes(FRONT_DOOR) || siblingCommand(FRONT_DOOR, env))) {
    if (known && !known.hooks.includes(own))
      updateAgent(known.id, (agent) => ({ ...agent, hooks: [...agent.hooks, own] }));
    return 0;
  }
  const exitCode = canServeAll ? undefined : handOn(options, payload, env);
  if (exitCode !== undefined) return exitCode;

  const [{ parts }, { admit, serve }] = await Promise.all([options.load(programs), import("./serve.ts")]);
  const serving = { event: withSureStoppage(event, known), env, parts: [...parts, NOTICES_PART], hooks, log };
  const admitted = admit(serving, known, options.isWaiter);
  if (admitted && !options.isWaiter) await serve(admitted, serving, mayStamp);
  if (!admitted || !options.isWaiter || admitted.isGuest) return 0;
  return (await import("./waiter.ts")).waitAndWake(parts, admitted.agent, env, log);
}

/** Serves the event on standard input, or waits to wake its agent. Gives the exit code for the client. */
export async function runHook(options: HookOptions, env: NodeJS.ProcessEnv): Promise<number> {
  const { host, programs, isWaiter, load } = options;
  let cwd = "";
  const logs: Promise<void>[] = [];
  function log(problem: string): void {
    const write = ({ logPath }: App) =>
      logProblem(`hook (${host.name}): ${problem}`, logPath && (() => logPath(env, cwd || currentFolder())));
    logs.push(load(programs).then(write));
  }
  const exitCode = await attempt(log, async () => {
    const payload = readUpTo(0, MAX_PAYLOAD_BYTES, isWholeJson);
    if (!payload) throw new Failure("Cannot use the hook payload: it is over the 64 MiB limit");
    const event = parseEvent(host, textIn(payload), env);
    if (!event) return 0;
    cwd = event.cwd;
    const mayStamp = !isWaiter && event.moment.endsWith("Tool") && event.tool !== undefined && isRoutine(event.tool);
    if (mayStamp && quietly(() => isStampFresh(event))) return 0;
    const work = () => serveEvent(options, event, payload, mayStamp, env, log);
    return isWaiter ? work() : withCheckCache(`${host.name}-${event.sessionId}`, work);
  });
  await Promise.all(logs);
  return exitCode ?? 0;
}
