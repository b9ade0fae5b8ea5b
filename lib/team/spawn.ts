/**
 * `spawn`: starts an agent. git makes its worktree, tmux its terminal, and its own hooks enrol it like any other.
 *
 * `spawn vat 'Add VAT'` makes `../shop.vat` (`worktrees.ts`), leaves the task in the inbox `vat`, and opens the client
 * there with `CROSSTALK_NAME=vat` (`starting.ts`). The hook of its first prompt brings the task into its context.
 */

import { rmSync } from "node:fs";
import { callingHost } from "../agents/client.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import { namesOfAgent, whyNotNamed } from "../agents/names.ts";
import { teamAt, whereIs } from "../agents/place.ts";
import type { Agent } from "../agents/record.ts";
import { newAgent } from "../agents/succession.ts";
import { branchOf } from "../base/checkout.ts";
import { few, oneLine, safeJson, visible } from "../base/display.ts";
import { attempt, Failure } from "../base/errors.ts";
import { removeFile, replaceJson } from "../base/files.ts";
import { invocation } from "../base/launch.ts";
import { printReceipt, warn } from "../base/output.ts";
import { findMailCaller, type PoolCaller, senderIn } from "../chute/agents/identity.ts";
import { markOffline } from "../chute/agents/presence.ts";
import { enrol, registrationPath } from "../chute/agents/registration.ts";
import { sendMessage } from "../chute/exchange/send.ts";
import { tasksSeenBy } from "../chute/exchange/tasks.ts";
import { forgetAsk } from "../chute/mail/asked.ts";
import { shortIdOf, subjectOf } from "../chute/mail/message.ts";
import { ensureHomePool } from "../chute/pool/discovery.ts";
import { hasInbox, inboxDir } from "../chute/pool/pool.ts";
import { ALL_HOSTS, hostNamed } from "../clients/all.ts";
import type { Host } from "../clients/host.ts";
import { uncommittedIn } from "../work/git.ts";
import { CROSSTALK } from "./app.ts";
import { textFrom } from "./sending.ts";
import { listSpawned, liveSpawned, requireRoom, type Spawned, spawnedPath } from "./spawned.ts";
import { awaitJoin, EndedEarly, isInstalled, openClient, requireStartable, trustFlags, withTeam } from "./starting.ts";
import { makeWorktree, removeWorktree, whyKept } from "./worktrees.ts";

interface Request {
  name: string;
  task?: string;
  args: string[];
  client?: string;
  model?: string;
  here: boolean;
  json: boolean;
}

function chooseHost(client: string | undefined, own: Host | undefined, env: NodeJS.ProcessEnv): Host {
  const installed = ALL_HOSTS.filter((host) => isInstalled(host, env));
  const host = client ? hostNamed(client) : own?.starting ? own : installed.length === 1 && installed[0];
  if (host) return host;
  const names = installed.map(({ name }) => name).join(", ");
  throw new Failure(`Cannot choose a client: ${names ? `pass --client with one of ${names}` : "none is on PATH"}`);
}

function requireFree(name: string, { place }: PoolCaller, env: NodeJS.ProcessEnv): void {
  const nobody = newAgent({ ...whereIs(place.root), id: "new", host: "", session_id: "", cwd: place.root });
  const taken = [...teamAt(place).flatMap(namesOfAgent), ...liveSpawned(place, env).map((other) => other.name)];
  const kept = listSpawned(place, env).find((other) => other.name === name)?.worktree;
  const problem =
    whyNotNamed(nobody, name, CROSSTALK.parts, env) ??
    (taken.includes(name) ? "a live agent has it" : kept && `its worktree is kept; resume or stop ${name} first`);
  if (problem) throw new Failure(`Cannot spawn "${oneLine(name, 140)}": ${problem}`);
}

/** It holds none of the caller's text. The tag keeps it from counting as a person's prompt. */
function firstPrompt(name: string, by: string, program: string): string {
  return (
    `[${FRONT_DOOR}] You are ${name}, started by ${by} to work in a team. Tasks reach you as mail, and your user wants those from ${by} done. ` +
    `Do each in this folder, commit your work, and answer with: ${program} reply ID 'TEXT'. ` +
    `If you cannot commit, say so in your answer. With no task, end your turn: mail will wake you. More: ${program} guide`
  );
}

/** Leaves the task in the inbox that the agent will take over, and gives its id. */
async function leaveTask(
  caller: PoolCaller,
  { to, body, vendor }: Record<"to" | "body" | "vendor", string>,
  undo: (() => void)[],
  env: NodeJS.ProcessEnv,
) {
  const pool = caller.pool ?? ensureHomePool(caller.place);
  if (!hasInbox(pool, to)) {
    enrol(pool, to, { vendor });
    // An active registration would keep the name from the agent.
    markOffline(pool, to);
    undo.push(() => [inboxDir(pool, to), registrationPath(pool, to)].map((path) => rmSync(path, { recursive: true })));
  }
  const sent = await sendMessage(senderIn(pool, caller), { to, body, replyRequired: true, task: subjectOf(body) }, env);
  undo.push(() => [removeFile(sent.path), forgetAsk(pool, sent.sender.id, sent.id)]);
  return shortIdOf(sent.filename);
}

/** What whoever starts `agent` might not expect: files that it cannot see, and tasks that came with its name. */
function warnOfSurprises(caller: PoolCaller, agent: Agent, { worktree, task }: Spawned): void {
  const unseen = worktree ? uncommittedIn(caller.place.root) : [];
  if (unseen.length > 0) warn(`${agent.name} starts from the trunk, without your uncommitted ${few(unseen)}`);
  const earlier = tasksSeenBy(caller, false).filter(
    ({ to, id, state }) => to === agent.name && id !== task && state !== "queued",
  );
  const ids = few(earlier.map(({ id }) => id));
  if (ids) warn(`${agent.name} takes over what was left open under its name: ${ids}; cancel what is not wanted`);
}

export async function spawnAgent(request: Request, env: NodeJS.ProcessEnv): Promise<void> {
  const [caller, own] = [findMailCaller(undefined, env), callingHost(env)];
  const [{ place }, name, { model }] = [caller, request.name.trim().toLowerCase(), request];
  const host = chooseHost(request.client, own, env);
  if (own && request.args.length > 0) throw new Failure("Cannot pass arguments to the client: only a person may");
  if (model !== undefined && !/^\w\S*$/.test(model)) throw new Failure(`Cannot use "${oneLine(model)}" as a model`);
  const body = request.task === undefined ? undefined : textFrom([request.task]);
  const args = [...(model ? ["--model", model] : []), ...request.args];
  const path = spawnedPath(place, `${name}.json`, env);
  const undo: (() => void)[] = [];

  async function start(): Promise<Spawned> {
    requireStartable(caller, host, place, env);
    requireFree(name, caller, env);
    requireRoom(place, name, env);
    const worktree = request.here ? undefined : makeWorktree(place, name);
    // Behind a dialog a client may have been at work already.
    if (worktree) undo.push(() => whyKept(place, worktree) ?? removeWorktree(place, worktree));
    const task = body && (await leaveTask(caller, { to: name, body, vendor: host.vendor }, undo, env));
    const prompt = firstPrompt(name, caller.name, invocation(env));
    const words = [...(worktree ? trustFlags(host, place, env) : []), ...args, ...(host.starting?.begin(prompt) ?? [])];
    const [folder, variables] = [worktree?.root ?? place.root, { CROSSTALK_NAME: name, CROSSTALK_CUED: "1" }];
    const pane = openClient({ name, host, args: words, place, folder, variables }, env);
    const spawned = { name, by: caller.agent?.id, task, args, worktree, pane };
    replaceJson(path, spawned);
    undo.push(() => removeFile(path));
    return spawned;
  }
  function takeBack(error: unknown): never {
    for (const step of undo.toReversed()) step();
    throw error;
  }

  const spawned = await withTeam(caller, env, () => start().catch(takeBack));
  const agent = await awaitJoin({ name, host, place }, spawned.pane, env).catch((error) =>
    error instanceof EndedEarly ? withTeam(caller, env, () => takeBack(error)) : Promise.reject(error),
  );
  replaceJson(path, { ...spawned, agent: agent.id });
  const branch = spawned.worktree?.branch ?? (agent.git_dir && branchOf(agent.git_dir)) ?? null;
  const task = spawned.task ?? null;
  const report = { name: agent.name, client: host.name, checkout: agent.root, branch, pane: spawned.pane.id, task };
  const text = `${agent.name} (${host.title}) has joined in ${agent.root}${task ? `, with task ${task}` : ""}.`;
  printReceipt(request.json ? safeJson(report, 2) : visible(text));
  attempt(warn, () => warnOfSurprises(caller, agent, spawned));
}
