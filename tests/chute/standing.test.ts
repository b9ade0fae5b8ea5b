import { expect, test } from "bun:test";
import { existsSync, rmSync } from "node:fs";
import { askText, createPool, mailName } from "./pool.ts";

const LONG_AGO = { last_seen: "2020-01-01T00:00:00Z" };

test("pending describes mail and writes nothing", async () => {
  using pool = createPool();
  pool.write(`inbox/bob/${mailName("alice", 120000)}`, "---\nmessage_id: m\ntask: t\npriority: high\n---\n\nText\n");
  const result = await pool.run("bob", ["pending", "--json", "--fail-if-any", "--show-body", "--stale-after", "1h"]);
  expect(result.exitCode).toBe(2);
  expect(JSON.parse(result.stdout)).toEqual({
    count: 1,
    malformed_skipped: 0,
    replies_pending: 0,
    messages: [
      {
        message_id: "m",
        from: "alice",
        task: "t",
        filename: mailName("alice", 120000),
        timestamp: "2020-01-01T00:00:00.12Z",
        priority: "high",
        stale: true,
        body: "\nText\n",
      },
    ],
  });
  expect(await pool.json("nobody", ["pending"])).toMatchObject({ needs_boot: true, messages: [] });
  expect(existsSync(pool.path("state"))).toBe(false);
});

test("pending never fails while files come and go", async () => {
  using pool = createPool();
  const churn = setInterval(() => {
    for (const name of [".tmp_x", mailName("alice")]) {
      if (existsSync(pool.path("inbox/bob", name))) rmSync(pool.path("inbox/bob", name));
      else pool.write(`inbox/bob/${name}`, "hi");
    }
  }, 0);
  const results = await Promise.all(Array.from({ length: 10 }, () => pool.run("bob", ["pending", "--json"])));
  clearInterval(churn);
  expect(results.map(({ exitCode }) => exitCode)).toEqual(Array(10).fill(0));
});

test("hook context is capped, holds no bodies, and exits 0", async () => {
  using pool = createPool();
  const text = `---\ntask: ${"空".repeat(500)}\nreply_required: true\n---\nthe body\n`;
  for (let index = 0; index < 2000; index++) pool.write(`inbox/bob/${mailName("alice", index)}`, text);
  await pool.run("bob", ["check", "--limit", "100"]);
  for (const [args, event] of [
    [["pending", "--claude-hook", "UserPromptSubmit", "--show-body"], "UserPromptSubmit"],
    [["boot", "--codex-hook", "SessionStart", "--json"], "SessionStart"],
  ]) {
    const { exitCode, stdout } = await pool.run("bob", args);
    const { additionalContext, hookEventName } = JSON.parse(stdout).hookSpecificOutput;
    expect([exitCode, hookEventName]).toEqual([0, event]);
    expect(additionalContext).toContain("1900 unread messages");
    expect(additionalContext).not.toContain("the body");
    expect(Buffer.byteLength(additionalContext)).toBeLessThan(9000);
  }
});

test("gate only warns that nothing will wake the agent", async () => {
  using pool = createPool();
  expect(await pool.json("bob", ["gate", "--before", "finish"])).toMatchObject({
    blocked: false,
    liveness_ok: false,
    warnings: [expect.any(String)],
  });
  expect((await pool.run("bob", ["gate", "--before", "finish", "--codex-hook", "Stop"])).stdout).toBe("");
  expect((await pool.run("bob", ["gate", "--before", "continue", "--gemini-hook", "AfterAgent"])).stdout).toBe(
    '{"decision":"allow"}\n',
  );
});

test("a blocked gate gives its reasons on stderr, and in each hook's shape", async () => {
  using pool = createPool();
  pool.write(`inbox/bob/${mailName("alice")}`, askText("m"));
  const gate = (...flags) => pool.run("bob", ["gate", "--before", "finish", ...flags]);
  expect(await gate("--json")).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("1 unread message") });
  expect(JSON.parse((await gate("--codex-hook", "Stop")).stdout).decision).toBe("block");
  expect(JSON.parse((await gate("--gemini-hook", "AfterAgent")).stdout).decision).toBe("deny");
  expect((await gate("--codex-hook", "Other")).exitCode).toBe(2);
  expect(await pool.json("nobody", ["gate", "--before", "finish"])).toMatchObject({ missing_reg: true, blocked: true });
});

test("a stale registration blocks commit and release only, and a stale peer warns", async () => {
  using pool = createPool();
  pool.register("bob", { ...LONG_AGO, wake_method: "pager", wake_target: "7" });
  const exit = async (...flags) => (await pool.run("bob", ["gate", "--before", ...flags])).exitCode;
  expect([await exit("finish"), await exit("commit"), await exit("release", "--ack-stale-reg")]).toEqual([0, 2, 2]);
  expect(await exit("commit", "--ack-stale-reg", "--require-confirm")).toBe(0);
  expect(await pool.json("alice", ["gate", "--before", "release"])).toMatchObject({
    blocked: false,
    wake_stale_count: 1,
  });
});

test("status goes on past a corrupt registration, and follows new mail", async () => {
  using pool = createPool();
  pool.write("agents/broken.md", "---\nagent_id: broken\n");
  const { exitCode, stdout } = await pool.run(undefined, ["status"]);
  expect(exitCode).toBe(0);
  expect(stdout).toMatch(/^alice +active +0 /m);
  expect(stdout).toContain("broken.md");

  const follower = pool.start(undefined, ["status", "--follow", "--json"]);
  await follower.printed('"unread_count":0');
  await pool.send("alice", "bob", "hi");
  await follower.printed('"unread_count":1');
  follower.kill();
  expect((await follower.finished).exitCode).toBe(0);
});

test("a send refreshes an old last_seen, and leaves a fresh one as it is", async () => {
  using pool = createPool();
  const lately = `${new Date(Date.now() - 2000).toISOString().slice(0, 19)}Z`;
  pool.register("alice", { last_seen: lately });
  pool.register("bob", LONG_AGO);
  await pool.send("alice", "bob", "hello");
  await pool.send("bob", "alice", "hello");
  expect(pool.read("agents/alice.md")).toContain(lately);
  expect(pool.read("agents/bob.md")).not.toContain(LONG_AGO.last_seen);
});
