import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { createTeam } from "../support/team.ts";
import { until } from "../support/until.ts";
import { createWorld } from "./world.ts";

const TRANSCRIPTS = {
  claude: [
    { type: "user", message: { content: "Fix the lexer" } },
    { type: "user", isMeta: true, message: { content: "Hook feedback" } },
    { type: "user", message: { content: [{ type: "tool_result", content: "Tool output" }] } },
    { type: "assistant", message: { id: "m1", content: [{ type: "text", text: "Fixed\nit" }] } },
  ],
  codex: [
    { type: "response_item", payload: { type: "message", role: "user", content: [{ text: "Injected" }] } },
    {
      type: "event_msg",
      payload: { type: "item_completed", item: { type: "UserMessage", content: [{ text: "Fix the lexer" }] } },
    },
    {
      type: "event_msg",
      payload: { type: "item_completed", item: { type: "AgentMessage", content: [{ text: "Fixed it" }] } },
    },
  ],
  gemini: [
    { id: "1", type: "user", content: [{ text: "Fix the lexer" }] },
    { $set: { lastUpdated: "now" } },
    { id: "2", type: "gemini", content: "Fix" },
    { id: "2", type: "gemini", content: "Fixed it" },
  ],
};

/** A world whose summariser records how it was called, and then runs `body`. */
function createSummarising(body, env = {}) {
  const world = createWorld({ env: { MW_CLAUDE_BIN: "summariser", ...env } });
  const record = `echo "$MW_SUMMARY_CHILD $CLAUDE_CODE_DISABLE_ATTACHMENTS $*" >> calls`;
  world.script("summariser", `cd ${world.dir}; cat > digest; ${record}\n${body}`);
  return Object.assign(world, {
    calls: () => (existsSync(world.path("calls")) ? world.read("calls").trim().split("\n") : []),
    isSettled: () => !world.list("locks").some((name) => name.startsWith("summary-")),
    async talker(host = "claude", lines = TRANSCRIPTS[host]) {
      world.original();
      const session = await world.join({ host });
      world.write(session.transcript, lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
      return session;
    },
  });
}

test("the summary is made once, in the background, with the one-shot flags", async () => {
  using world = createSummarising("until [ -e go ]; do sleep 0.05; done; printf '  Fixing\\nthe lexer %0300d' 0", {
    MW_SUMMARY_MODEL: "small",
  });
  const ann = await world.talker();
  await Promise.all([ann.hook("turnEnd"), ann.hook("turnEnd")]);
  world.write("go", "");
  await until(() => ann.entry().summary && world.isSettled());
  await world.run("watch-hooks", ["summarize", ann.id, ann.transcript]);

  expect(ann.entry().summary).toMatch(/^Fixing the lexer 0+…$/);
  expect(ann.entry().summary).toHaveLength(280);
  expect(world.calls()).toEqual([
    expect.stringMatching(/^1 1 -p --model small --safe-mode --tools {2}--no-session-persistence /),
  ]);
});

test("under crosstalk the hook starts the summariser too", async () => {
  using team = createTeam({ env: { MW_CLAUDE_BIN: "summariser" } });
  team.script("summariser", "echo Fixing the lexer");
  const [ann] = await team.gather("ann", "bob");
  await ann.hook("turnEnd", { transcript_path: team.write("ann.jsonl", `${JSON.stringify(TRANSCRIPTS.claude[0])}\n`) });
  await until(async () => (await team.ok("status")).includes("Fixing the lexer"));
});

test.each(Object.keys(TRANSCRIPTS))("the digest of a %s transcript is what the two said", async (host) => {
  using world = createSummarising("echo Working", { MW_SUMMARY_HOSTS: "Claude, codex,gemini" });
  const session = await world.talker(host);
  await session.hook("turnEnd");
  await until(() => session.entry().summary && world.isSettled());
  expect(world.read("digest")).toBe("user: Fix the lexer\nassistant: Fixed it");
});

test("the digest is the last 40 texts, cut to 300 characters", async () => {
  using world = createSummarising("echo Working");
  const lines = Array.from({ length: 1000 }, (_, at) => ({
    type: "user",
    message: { content: `${at} `.padEnd(20_000, "x") },
  }));
  const ann = await world.talker("claude", lines);
  await world.run("watch-hooks", ["summarize", ann.id, ann.transcript]);
  const digest = world.read("digest").split("\n");
  expect(digest).toHaveLength(40);
  expect(digest[0]).toBe(`user: ${"960 ".padEnd(299, "x")}…`);
});

test("no model is asked about another host's transcript by default, nor once the agent has stated its work", async () => {
  using world = createSummarising("echo Working");
  const [codex, ann] = [await world.talker("codex"), await world.talker()];
  await ann.run("summary", "My own words");
  for (const { id, transcript } of [codex, ann]) await world.run("watch-hooks", ["summarize", id, transcript]);
  expect(world.calls()).toEqual([]);
});

test("MW_SUMMARY_REFRESH summarises at every turn's end", async () => {
  using world = createSummarising("wc -l < calls", { MW_SUMMARY_REFRESH: "1" });
  const ann = await world.talker();
  for (const expected of ["1", "2"]) {
    await ann.hook("turnEnd");
    await until(() => ann.entry().summary === expected && world.isSettled());
  }
  expect(world.calls()).toHaveLength(2);
});

test("a summariser that hangs is killed, and one that keeps failing is given up on", async () => {
  using world = createSummarising("sleep 600", { MW_SUMMARY_TIMEOUT: "0.2" });
  const ann = await world.talker();
  for (let turn = 0; turn < 5; turn++) await world.run("watch-hooks", ["summarize", ann.id, ann.transcript]);
  expect(world.log().match(/ran out of time/g)).toHaveLength(3);
});

test("the lock of a killed summariser is recovered", async () => {
  using world = createSummarising("if [ -e killed ]; then echo Recovered; else touch killed; kill -9 $PPID; fi");
  const ann = await world.talker();
  expect(await world.run("watch-hooks", ["summarize", ann.id, ann.transcript])).toMatchObject({ signal: "SIGKILL" });
  await ann.hook("turnEnd");
  await until(() => world.isSettled());
  expect(ann.entry().summary).toBe("Recovered");
});

test("the summariser's own hooks do nothing", async () => {
  using world = createWorld({ env: { MW_SUMMARY_CHILD: "1" } });
  await world.join();
  expect(existsSync(world.state)).toBe(false);
});

test("a lone session's transcript goes nowhere, and later goes with its credentials masked", async () => {
  using world = createSummarising("echo Working");
  const ann = await world.join();
  const said = "Deploy with STRIPE_KEY=sk_live_51Habc and ghp_0123456789abcdefghijABCDEFGHIJ012345";
  world.write(ann.transcript, `${JSON.stringify({ type: "user", message: { content: said } })}\n`);
  await world.run("watch-hooks", ["summarize", ann.id, ann.transcript]);
  expect(world.calls()).toEqual([]);

  await world.join();
  await world.run("watch-hooks", ["summarize", ann.id, ann.transcript]);
  expect(world.read("digest")).toContain("Deploy with");
  expect(world.read("digest")).not.toMatch(/51Habc|0123456789/);
});
