/** Looks at a team's locks, and moves their time on. */
import { spawnSync } from "node:child_process";
import { renameSync } from "node:fs";
import { shellCommand, shellWord } from "../../lib/base/launch.ts";
import { commandOf } from "../support/sandbox.ts";

const ticketsPath = (team) => `${team.own}/queue/tickets.json`;

export function ticketsOf(team) {
  try {
    return team.readJson(ticketsPath(team)).tickets;
  } catch (error) {
    if (error.code === "ENOENT") return [];
    throw error;
  }
}

/** Each lock as `holders < queue`. */
export async function locksOf(team) {
  const names = (parties) => parties.map(({ name }) => name).join(" ");
  const locks = JSON.parse(await team.ok("lock", "--json"));
  return Object.fromEntries(
    locks.map(({ name, holders, queue }) => [name, `${names(holders)} < ${names(queue)}`.trim()]),
  );
}

/** Waits until `count` stand in queues. */
export function queued(team, count) {
  return team.until(() => ticketsOf(team).filter(({ state }) => state === "waiting").length === count);
}

/** Makes every lease older by `milliseconds`. */
export function age(team, milliseconds) {
  const queue = team.readJson(ticketsPath(team));
  for (const ticket of queue.tickets) ticket.renewed_at -= milliseconds;
  renameSync(team.write("aged.json", JSON.stringify(queue)), ticketsPath(team));
}

const UNSHARE = ["unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"];

export const whyNoSandbox =
  spawnSync("env", [...UNSHARE, "true"]).status === 0 ? undefined : "unshare cannot make namespaces here";
if (whyNoSandbox) console.warn(`note: ${whyNoSandbox}, so the tests of sandboxes are skipped`);

/** The arguments for `sh` that run crosstalk with processes of its own, and with nothing writable in the home but our folder. */
export function inSandbox(team, words) {
  const [home, own] = [team.home, team.own].map(shellWord);
  const mounts = `mount --bind ${own} ${own} && mount --rbind ${home} ${home} && mount -o remount,bind,ro ${home}`;
  // The command must not be the first process, which signals treat differently.
  const inside = `${mounts} && ${shellCommand([...commandOf("crosstalk"), ...words])}; exit $?`;
  return ["-c", `exec ${shellCommand([...UNSHARE, "sh", "-c", inside])}`];
}
