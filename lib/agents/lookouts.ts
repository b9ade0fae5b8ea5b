/**
 * Looks for an idle agent's news in every part that serves it. A part of another program, installed apart, is asked
 * through that program's `look` command, and only when its files have changed.
 */
import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";
import { eachReporting, ignoring } from "../base/errors.ts";
import { siblingCommand } from "../base/executables.ts";
import { checkJson, schema } from "../base/schema.ts";
import { SECOND } from "../base/time.ts";
import { FRONT_DOOR, PROGRAM_NAMES } from "./home.ts";
import type { Part, Wake } from "./part.ts";
import { isOffAt } from "./place.ts";
import { type Agent, HEARTBEAT_MS, isOver, keyOf, recordsFolder, updateAgent } from "./record.ts";

/** Another program is also asked this often, so that it can keep the agent looking alive. */
const ASK_EVERY_MS = 30 * SECOND;

const wakesSchema = schema((z) =>
  z.array(z.object({ cue: z.string(), reasons: z.array(z.string()), isUrgent: z.optional(z.boolean()) })),
);

export interface Lookouts {
  /** What to watch for `agent`, its record included. */
  paths(agent: Agent): string[];
  /** Keeps `agent` looking alive. If it `mayWake`, gives the one wake for all that it has not been woken for. */
  look(agent: Agent, mayWake: boolean): Wake | undefined;
}

/** One look by `part` alone. */
export function lookWith(part: Part, agent: Agent, mayWake: boolean, env: NodeJS.ProcessEnv): Wake[] {
  const lookout = part.lookout(agent, env);
  if (!isOver(agent)) lookout?.keepAlive?.();
  else if (agent.phase !== "ended") lookout?.onDeath?.();
  return (mayWake && lookout?.wakes()) || [];
}

/** A sandboxed agent can write its record, so that names only which of our programs to run, and never a path. */
function askProgram(name: string, agent: Agent, env: NodeJS.ProcessEnv): Wake[] {
  if (!PROGRAM_NAMES.includes(name)) return [];
  const frontDoor = siblingCommand(FRONT_DOOR, env);
  const [program, ...args] = siblingCommand(name, env) ?? (frontDoor ? [...frontDoor, name] : []);
  if (!program) return [];
  const { stdout } = spawnSync(program, [...args, "look", keyOf(agent)], {
    env,
    encoding: "utf8",
    timeout: 5 * SECOND,
  });
  return checkJson(stdout || "[]", wakesSchema).value ?? [];
}

function timesOf(paths: string[]): string {
  const stats = paths.map((path) => ignoring(["ENOTDIR", "EACCES"], () => statSync(path, { throwIfNoEntry: false })));
  return stats.map((found) => `${found?.mtimeMs} ${found?.size}`).join();
}

/** `parts` are this program's own. The part called `leftOut`, if any, wakes the agent by other means. */
export function openLookouts(
  parts: Part[],
  env: NodeJS.ProcessEnv,
  log: (problem: string) => void,
  leftOut = "",
): Lookouts {
  const answers = new Map<string, { state: string; at: number; wakes: Wake[] }>();
  const othersOf = (agent: Agent) =>
    Object.entries(agent.parts).filter(
      ([name, { paths }]) => paths.length > 0 && name !== leftOut && !parts.some((part) => part.name === name),
    );

  function wakesOfOther(name: string, paths: string[], agent: Agent, mayWake: boolean): Wake[] {
    const state = `${agent.phase_at} ${isOver(agent)} ${timesOf(paths)}`;
    const last = answers.get(name);
    const isDue =
      !last || performance.now() - last.at > ASK_EVERY_MS || ((mayWake || isOver(agent)) && last.state !== state);
    if (isDue) answers.set(name, { state, at: performance.now(), wakes: askProgram(name, agent, env) });
    return answers.get(name)?.wakes ?? [];
  }

  return {
    paths: (agent) => [
      recordsFolder(),
      ...eachReporting(parts, (part) => part.lookout(agent, env)?.paths ?? [], log).flat(),
      ...othersOf(agent).flatMap(([, { paths }]) => paths),
    ],
    look(agent, mayWake) {
      if (!isOver(agent) && Math.abs(Date.now() - agent.seen_at) > HEARTBEAT_MS) {
        updateAgent(keyOf(agent), (latest) => ({ ...latest, seen_at: Date.now() }));
      }
      const wakes = [
        ...eachReporting(parts, (part) => lookWith(part, agent, mayWake, env), log).flat(),
        ...othersOf(agent).flatMap(([name, { paths }]) => wakesOfOther(name, paths, agent, mayWake)),
      ];
      const known = new Set(agent.woken_for);
      const fresh =
        mayWake && !isOffAt(agent.cwd)
          ? wakes.filter(({ reasons }) => reasons.some((reason) => !known.has(reason)))
          : [];
      const first = fresh.find(({ isUrgent }) => isUrgent) ?? fresh[0];
      return first && { ...first, reasons: wakes.flatMap(({ reasons }) => reasons) };
    },
  };
}
