/** The stamp that spares a reading call the program may delay no news past the next shell call, and most not at all. */
import { expect, test } from "bun:test";
import { existsSync, readdirSync, renameSync, utimesSync } from "node:fs";
import { createTeam } from "../support/team.ts";
import { until } from "../support/until.ts";

const READ = { tool_name: "Read", tool_input: {} };

/** Two agents, of which the second has no news. `read` runs its installed hook for a Read, and says whether the program started. */
async function quietPair(team) {
  await team.ok("install", "--yes", "--host", "claude");
  const [lead, worker] = await team.gather("lead", "worker");
  await worker.sh("comms join build");
  const [{ command }] = team
    .readJson("home/.claude/settings.json")
    .hooks.PostToolUse.find(({ matcher }) => matcher === "Read|Grep|Glob|Bash").hooks;
  async function read(tool = READ) {
    const { stdout, stderr } = await worker.sh(`set -x; ${command}`, worker.payload("afterTool", tool));
    return { stdout, hasStarted: stderr.includes("+ exec") };
  }
  const settle = () => until(async () => !(await read()).hasStarted);
  await settle();
  return { lead, worker, read, settle };
}

test("with no news, a Read starts no program, and still hears every kind of news", async () => {
  using team = createTeam();
  const { lead, read, settle } = await quietPair(team);
  const inbox = `${team.own}/pools/${readdirSync(`${team.own}/pools`)[0]}/.agentchute/loop/inbox/worker`;
  const byScript = () =>
    renameSync(team.write("letter", "by-script\n"), `${inbox}/2020-01-01T00-00-00-000001Z_from-lead_msg-0001.md`);
  const news = [
    ["by-mail", () => lead.ok("send", "worker", "by-mail")],
    ["by-script", byScript],
    ["by-channel", () => lead.sh("comms send build by-channel")],
    ["by-roster", () => lead.sh("watch-hooks send worker by-roster")],
    ["newcomer", () => team.join("newcomer")],
  ];
  for (const [word, happen] of news) {
    await happen();
    expect((await read()).stdout).toContain(word);
    await settle();
  }
});

test("the program starts when the turn's state must change, and when a sibling has died", async () => {
  using team = createTeam();
  const { lead, worker, read, settle } = await quietPair(team);
  await worker.hook("dialog", READ);
  await read();
  expect(worker.record().phase).toBe("busy");
  await settle();
  await lead.kill();
  expect((await worker.shell("ls")).context).toContain("Left this repository: lead");
});

test("a stamp from the future delays news only to the next shell call", async () => {
  using team = createTeam();
  const { lead, worker, read } = await quietPair(team);
  const [stamp, later] = [`${team.own}/stamps/claude-${worker.id}`, Date.now() / 1000 + 3600];
  expect(existsSync(stamp)).toBe(true);
  utimesSync(stamp, later, later);
  await lead.ok("send", "worker", "After the clock went back");
  expect((await read()).hasStarted).toBe(false);
  expect((await worker.shell("ls")).context).toContain("After the clock went back");
});

test("the hook after a shell call starts only if that call may have written, whatever ran beside it", async () => {
  using team = createTeam();
  const { worker, read, settle } = await quietPair(team);
  const [listing, writing] = ["ls", "make"].map((command) => ({
    tool_name: "Bash",
    tool_use_id: command,
    tool_input: { command },
  }));
  await worker.hook("beforeTool", listing);
  expect((await read(listing)).hasStarted).toBe(false);

  await worker.hook("beforeTool", writing);
  team.write("repo/made.txt", "made\n");
  for (const tool of [READ, READ, READ, writing]) expect((await read(tool)).hasStarted).toBe(true);
  expect(await team.ok("lost", "--all")).toContain("made.txt");
  await settle();
});
