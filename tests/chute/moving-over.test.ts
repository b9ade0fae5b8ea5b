/** agentchute's formats and commands, from files written here in its manner, so that no copy of it is needed. */
import { expect, test } from "bun:test";
import { existsSync, renameSync } from "node:fs";
import { createPool, mailName } from "./pool.ts";

const [STAMP, SUFFIX] = ["20200101T000000000001Z", "ab".repeat(16)];
const LATER_NAME = `${STAMP}_from-them_r${SUFFIX}.md`;

function mixedPool(fields) {
  const pool = createPool({ agents: ["us"] });
  pool.register("them", fields);
  return pool;
}

test("0.3.5 gets a name, an id and a header of its own kind, and its reply closes our ask", async () => {
  using pool = mixedPool({});
  const { filename, message_id } = await pool.send("us", "them", "Well?", "--ask", "--task", "a: b");
  expect(filename).toMatch(/^\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-\d{6}Z_from-us_msg-[0-9a-f]{4}\.md$/);
  expect(message_id).toMatch(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$/);
  expect(pool.read(`inbox/them/${filename}`)).toBe(
    `---\nmessage_id: ${message_id}\nfrom: us\nto: them\ntask: "a: b"\nreply_required: true\n---\n\n## ASK\n\nWell?\n`,
  );
  pool.write(`inbox/us/${mailName("them")}`, `---\nfrom: them\nto: us\nin_reply_to: "${message_id}"\n---\n\nYes\n`);
  expect(await pool.bodies("us")).toEqual(["Yes"]);
  expect(await pool.json("us", ["sent"])).toMatchObject([{ state: "replied" }]);
});

test("an ask of 0.3.5's is a task, and to that release word of progress is its reply", async () => {
  using pool = mixedPool({});
  const id = "2020-01-01T00:00:00.000000Z";
  pool.write(
    `inbox/us/${mailName("them")}`,
    `---\nmessage_id: ${id}\nfrom: them\nreply_required: true\n---\n\n## ASK\n\nWell?\n`,
  );
  expect(await pool.json("us", ["tasks"])).toMatchObject([{ from: "them", to: "us", title: "Well?", state: "unread" }]);
  await pool.bodies("us");
  const { filename } = await pool.json("us", ["reply", id, "--working", "--body", "On it"]);
  expect(pool.read(`inbox/them/${filename}`)).toContain(`\nin_reply_to: "${id}"\n`);
  expect(pool.ledger("us")).toMatchObject([
    {
      message_id: id,
      from: "them",
      to: "us",
      original_filename: mailName("them"),
      status: "replied",
      deferred_at: null,
    },
  ]);
  expect(await pool.json("us", ["tasks"])).toMatchObject([{ title: "Well?", state: "working" }]);
});

test("1.6.1 gets a name and a reference of its own kind, and what it has claimed counts as read", async () => {
  using pool = mixedPool({ v: 3 });
  const { filename, message_id } = await pool.send("us", "them", "Well?", "--ask");
  const [, stamp, suffix] = /^(\d{8}T\d{12}Z)_from-us_r([0-9a-f]{32})\.md$/.exec(filename);
  expect(message_id).toBe(`to-them_from-us_${stamp}_r${suffix}`);
  renameSync(pool.path("inbox/them", filename), pool.write(`inbox/them/.claimed/${filename}`, ""));
  expect(await pool.json("us", ["sent"])).toMatchObject([{ state: "read" }]);
  pool.write(`inbox/us/${LATER_NAME}`, `---\nfrom: them\nin_reply_to: ${message_id}\n---\n\nYes\n`);
  expect(await pool.bodies("us")).toEqual(["Yes"]);
  expect(await pool.json("us", ["sent"])).toMatchObject([{ state: "replied" }]);
});

test("an ask of 1.6.1's is answered by its reference, and null in its header is no text", async () => {
  using pool = mixedPool({ v: 3 });
  pool.write(`inbox/us/${LATER_NAME}`, "---\nfrom: them\ntask: null\nstatus: ~\nreply_required: true\n---\n\nWell?\n");
  const [{ message_id, task, status }] = await pool.json("us", ["check"]);
  expect([message_id, task, status]).toEqual([`to-us_from-them_${STAMP}_r${SUFFIX}`, undefined, undefined]);
  const { filename } = await pool.json("us", ["reply", message_id, "--body", "Yes"]);
  expect(pool.read(`inbox/them/${filename}`)).toContain(`\nin_reply_to: ${message_id}\n`);
});

test("an agent that joins behind the hooks of 0.3.5 gets mail that 0.3.5 can read", async () => {
  using pool = createPool({ agents: ["us"] });
  const env = { AGENTCHUTE_BIN: "chute" };
  await pool.run("new", ["boot", "--vendor", "anthropic", "--context-only"], { env });
  expect((await pool.send("us", "new", "Well?")).filename).toContain("_msg-");
  await pool.run("served", ["boot", "--vendor", "anthropic"], { env: { ...env, AGENTCHUTE_SERVE_TOKEN: "t" } });
  expect(pool.read("agents/served.md")).toContain("\nv: 3\n");
});

test("an ask that its reader set aside is not shown as read", async () => {
  using pool = createPool();
  const { filename } = await pool.send("alice", "bob", "Well?", "--ask");
  renameSync(pool.path("inbox/bob", filename), pool.path(`malformed/2020-01-01T00-00-00Z_to-bob_${filename}`));
  expect(await pool.json("alice", ["sent"])).toMatchObject([{ state: "unread", set_aside: true }]);
});

test("turn-end and ack archive what 1.6.1 has shown, and then apply the gate", async () => {
  using pool = mixedPool({ v: 3 });
  pool.write(`inbox/us/.claimed/${LATER_NAME}`, "shown\n");
  expect(await pool.json("us", ["ack"])).toMatchObject({
    count: 1,
    acked: [{ filename: LATER_NAME }],
    gate_clear: true,
  });
  await pool.send("them", "us", "unread");
  const exits = [["ack"], ["ack", "--quiet"], ["turn-end", "--json"]].map(
    async (args) => (await pool.run("us", args)).exitCode,
  );
  expect(await Promise.all(exits)).toEqual([2, 0, 2]);
  expect(JSON.parse((await pool.run("us", ["turn-end", "--codex-hook", "Stop"])).stdout).decision).toBe("block");
  await pool.bodies("us");
  expect(await pool.run("us", ["turn-end", "--codex-hook", "Stop"])).toMatchObject({ exitCode: 0, stdout: "" });
  expect(await pool.run("us", ["turn-end", "--json"], { cwd: pool.sandbox.home })).toMatchObject({
    exitCode: 0,
    stdout: "",
  });
});

test("guard denies only while this session's latch is set, and turn-end clears that", async () => {
  using pool = mixedPool({ v: 3 });
  const env = { AGENTCHUTE_SERVE_TOKEN: "token", AGENTCHUTE_GUARD: "1" };
  const guard = async (command) =>
    (await pool.run("us", ["guard", "--pre-tool-use"], { env, stdin: JSON.stringify({ tool_input: { command } }) }))
      .stdout;
  expect(await guard("rm -rf build")).toBe("");
  const latch = pool.write("state/us/guard.latch", '{"v": 1, "session": "token"}');
  pool.write(`inbox/us/.claimed/${LATER_NAME}`, "shown\n");
  expect(JSON.parse(await guard("rm -rf build")).hookSpecificOutput.permissionDecision).toBe("deny");
  expect(await guard("git push")).toBe("");
  expect((await pool.run("us", ["ack"], { env })).exitCode).toBe(1);
  expect(await pool.json("us", ["turn-end"], { env })).toMatchObject({
    blocked: false,
    archived: [{ filename: LATER_NAME }],
  });
  expect(existsSync(latch)).toBe(false);
});

test("an ask past its --reply-by only warns its sender", async () => {
  using pool = createPool();
  await pool.send("alice", "bob", "Soon", "--ask", "--reply-by", "1ms");
  await pool.send("alice", "bob", "Later", "--ask", "--reply-by", "1h");
  const verdict = await pool.json("alice", ["gate", "--before", "finish"]);
  expect(verdict).toMatchObject({ blocked: false, owed_outstanding: 2, owed_expired: 1 });
  expect(verdict.warnings.join()).toContain("overdue");
});
