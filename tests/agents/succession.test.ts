/** The one rule of succession: every client, by every way that a session starts, changes its id or ends. */
import { describe, expect, test } from "bun:test";
import { createTeam } from "../support/team.ts";

/** Each way gives the session that follows `first`, once it is in a turn. */
const renumbered = (end, start) => async (team, first) => {
  await first.stop();
  if (end) await first.end(end);
  const next = team.agent({ host: first.host, client: first.client });
  return begin(next, start);
};
const restarted = (how) => async (team, first) => {
  if (how === "exit") await first.end();
  await first.kill();
  return begin(team.agent({ host: first.host, id: first.id }), "resume");
};
const compacted = (_, first) => begin(first, "compact");
const another = (how) => async (team, first) => {
  if (how === "after") await first.end();
  if (how === "after") await first.kill();
  return begin(
    team.agent({
      host: first.host,
      args: how === "nested" ? ["-p"] : [],
      env: how === "nested" ? { CLAUDE_CODE_SESSION_ATTENDED: "0" } : {},
    }),
    "startup",
  );
};

async function begin(agent, source) {
  return Object.assign(agent, { heard: (source ? await agent.start(source) : "") + (await agent.prompt()) });
}

const SAME = [
  ["claude", "/clear", renumbered("clear", "clear")],
  ["claude", "/branch", renumbered("resume", "fork")],
  ["codex", "/clear", renumbered(undefined, "clear")],
  ["codex", "/new", renumbered(undefined, "startup")],
  ["codex", "/fork", renumbered(undefined, "fork")],
  ["gemini", "/clear", renumbered("clear", "clear")],
  ["gemini", "/resume", renumbered(undefined, undefined)],
  ...["claude", "codex", "gemini"].flatMap((host) => [
    [host, "compaction", compacted],
    [host, "an exit and a resume", restarted("exit")],
    [host, "a kill and a resume", restarted("kill")],
  ]),
];
const OTHER = ["claude", "codex", "gemini"].flatMap((host) => [
  [host, "a second client", another("beside")],
  [host, "a client that it starts", another("nested")],
  [host, "a new client after its end", another("after")],
]);

async function workingAgent(team, host) {
  const first = await team.join({ host });
  await first.edit("a.txt");
  await first.sh("crosstalk claim docs && crosstalk comms join build");
  await first.news();
  return first;
}

const post = (team, name) =>
  team.sh(`crosstalk send ${name} by-mail && comms send build by-channel --as pat`, { cwd: "repo" });

describe.concurrent("the same agent goes on", () => {
  test.each(SAME)("in %s after %s", async (host, _way, follow) => {
    using team = createTeam();
    const first = await workingAgent(team, host);
    const next = await follow(team, first);
    await post(team, `${host}-1`);

    expect(next.heard).not.toContain("sibling sessions");
    expect(next.record().name).toBe(`${host}-1`);
    expect(await next.news()).toMatch(/by-mail.*by-channel/s);
    const { sessions } = JSON.parse((await team.run("watch-hooks", ["status", "--json"])).stdout);
    expect(sessions).toMatchObject([{ name: `${host}-1`, edited: ["a.txt"], claims: [{ glob: "docs" }] }]);
  });
});

describe.concurrent("another agent begins", () => {
  test.each(OTHER)("in %s with %s", async (host, _, follow) => {
    using team = createTeam();
    const next = await follow(team, await workingAgent(team, host));
    await post(team, `${host}-1`);
    expect(next.record().name).toBe(`${host}-2`);
    expect(next.heard + (await next.news())).not.toMatch(/by-mail|by-channel/);
  });
});
