/** What the tests of the view share. */
import { existsSync } from "node:fs";
import { commandOf } from "../support/sandbox.ts";
import { until } from "../support/until.ts";

export async function statusOf(team, ...flags) {
  const status = JSON.parse(await team.ok("status", "--json", ...flags));
  return {
    ...status,
    of: (name) => status.agents.find((agent) => agent.name === name),
    kinds: status.attention.map(({ kind, agent }) => `${kind} ${agent}`),
  };
}

export async function logOf(team, ...flags) {
  return (await team.ok("log", "--json", ...flags))
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

/** Writes the file in which Claude Code says what a session is doing. */
export function reportAs(team, agent, status) {
  const { pid } = agent.client;
  return team.write(`home/.claude/sessions/${pid}.json`, JSON.stringify({ pid, sessionId: agent.id, status }));
}

export function changeRecord(team, agent, fields) {
  team.replace(`${team.own}/agents/recent/${agent.agentId()}.json`, JSON.stringify({ ...agent.record(), ...fields }));
}

/** Puts a notifier on the PATH, and gives a function that lists what it has shown. It fails while `no-desktop` exists. */
export function watchDesktop(team) {
  const [shown, absent] = [team.path("notified"), team.path("no-desktop")];
  team.script("terminal-notifier", `[ ! -e ${absent} ] && echo "$2: $4" >> ${shown}`);
  return () => (existsSync(shown) ? team.read(shown).trim().split("\n") : []);
}

export async function openTop(tmux, options = {}) {
  const pane = tmux.open([...commandOf("crosstalk"), "top"], { cwd: "repo", columns: 80, rows: 24, ...options });
  await pane.shows("q quit");
  const shows = (wanted) =>
    until(
      () => (wanted.test ? wanted.test(pane.screen()) : pane.screen().includes(wanted)),
      () => `"${wanted}" on:\n${pane.screen()}`,
      20_000,
    );
  return { ...pane, shows };
}
