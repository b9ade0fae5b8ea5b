import { expect, test } from "bun:test";
import { until } from "../support/until.ts";
import { askText, createPool, mailName } from "./pool.ts";

const gate = async (pool, id) => (await pool.run(id, ["gate", "--before", "finish"])).exitCode;
const states = async (pool, id) => (await pool.json(id, ["sent"])).map(({ state }) => state);

test("a handoff: the ask holds its reader until the reply, and the asker sees each step", async () => {
  using pool = createPool();
  const ask = await pool.send("alice", "bob", "Take the parser?", "--ask", "--task", 'review "x"');
  expect([await gate(pool, "bob"), await states(pool, "alice")]).toEqual([2, ["unread"]]);
  expect((await pool.run("bob", ["reply", ask.message_id])).stderr).toContain("still unread");

  expect((await pool.run("bob", ["check"])).stdout).toContain(`chute reply ${ask.message_id}`);
  expect([await gate(pool, "bob"), await states(pool, "alice")]).toEqual([2, ["read"]]);

  const reply = await pool.json("bob", ["reply", ask.message_id, "--body", "Taken"]);
  expect(reply).toMatchObject({ to: "alice", reply_to_cleared: expect.any(String) });
  expect(pool.ledger("bob")).toMatchObject([
    { task: 'review "x"', status: "replied", reply_message_id: reply.message_id },
  ]);
  expect([await gate(pool, "bob"), await states(pool, "alice")]).toEqual([0, ["replied"]]);
  expect(await pool.json("alice", ["check"])).toMatchObject([{ in_reply_to: ask.message_id, body: "Taken" }]);
});

test("a review: two peers send findings, then sign off", async () => {
  const reviewers = ["codex", "gemini-cli"];
  using pool = createPool({ agents: ["claude-code", ...reviewers] });
  for (const status of ["findings", "signoff"]) {
    for (const peer of reviewers) {
      await pool.send("claude-code", peer, "Please look", "--ask");
      const [{ message_id }] = await pool.json(peer, ["check"]);
      await pool.send(peer, "claude-code", "Done", "--reply-to", message_id, "--status", status);
    }
    expect(await gate(pool, "claude-code")).toBe(2);
    expect(await pool.json("claude-code", ["check"])).toMatchObject(reviewers.map((from) => ({ from, status })));
  }
  for (const id of ["claude-code", ...reviewers]) expect(await gate(pool, id)).toBe(0);
  expect(await states(pool, "claude-code")).toEqual(Array(4).fill("replied"));
});

test("only a reply between the two parties settles an ask", async () => {
  using pool = createPool({ agents: ["alice", "bob", "carol"] });
  const { message_id } = await pool.send("alice", "bob", "?", "--ask");
  await pool.bodies("bob");
  expect((await pool.run("bob", ["send", "--to", "carol", "--reply-to", message_id])).stderr).toContain("still owe");
  expect((await pool.run("bob", ["send", "--to", "alice"])).stderr).toContain(`chute reply ${message_id}`);
  await pool.send("carol", "alice", "I answer for bob", "--reply-to", message_id);
  await pool.bodies("alice");
  expect([await gate(pool, "bob"), await states(pool, "alice")]).toEqual([2, ["read"]]);
});

test("defer settles an ask once, and tells the asker why", async () => {
  using pool = createPool();
  const { message_id } = await pool.send("alice", "bob", "?", "--ask");
  const defer = (...flags) => pool.run("bob", ["defer", "--message", message_id, "--reason", "CI is red", ...flags]);
  expect((await defer()).exitCode).toBe(1);
  await pool.bodies("bob");
  for (const until of ["2001-01-01T00:00:00Z", "soon", "2090-01-01T00:00:00"])
    expect((await defer("--until", until)).exitCode).toBe(1);

  expect((await defer("--until", "2090-01-01T02:00:00+02:00")).exitCode).toBe(0);
  expect(pool.ledger("bob")).toMatchObject([{ status: "deferred", deferred_until: "2090-01-01T00:00:00Z" }]);
  expect((await defer()).stderr).toContain("already deferred");
  expect(await pool.json("alice", ["check"])).toMatchObject([
    {
      task: "deferred-reply",
      in_reply_to: message_id,
      body: expect.stringContaining("\nreason: CI is red\ndeferred_until: 2090"),
    },
  ]);
  expect([await gate(pool, "bob"), await states(pool, "alice")]).toEqual([0, ["deferred"]]);

  await pool.json("bob", ["reply", message_id, "--body", "Green now"]);
  expect([pool.ledger("bob")[0].status, await states(pool, "alice")]).toEqual(["deferred", ["replied"]]);
});

test("replies that race each other and a check lose no ledger entry", async () => {
  using pool = createPool();
  const plant = (index) => pool.write(`inbox/bob/${mailName("alice", index)}`, askText(`m${index}`));
  const first = Array.from({ length: 16 }, (_, index) => index);
  first.forEach(plant);
  await pool.bodies("bob");
  for (let index = 16; index < 216; index++) plant(index);

  await Promise.all([...first.map((index) => pool.json("bob", ["reply", `m${index}`])), pool.bodies("bob")]);
  const statuses = pool.ledger("bob").map(({ status }) => status);
  expect(statuses).toEqual([...Array(16).fill("replied"), ...Array(200).fill("pending")]);
});

test("a huge ledger is read, and shrinks at its next write with unknown fields kept", async () => {
  using pool = createPool();
  const ask = await pool.send("alice", "bob", "?", "--ask");
  await pool.bodies("bob");
  const [open] = pool.ledger("bob");
  // Dated ahead, as after the clock was set back: the ask that is settled now must outlast them all the same.
  const later = { ...open, status: "replied", reply_sent_at: "2099-01-01T00:00:00Z" };
  const settled = Array.from({ length: 9000 }, (_, index) => ({ ...later, message_id: `m${index}` }));
  pool.write(
    "state/bob/pending-replies.json",
    JSON.stringify({ note: 1, pending: [{ ...open, mine: 2 }, ...settled] }, null, 2),
  );
  expect(await gate(pool, "bob")).toBe(2);

  await pool.json("bob", ["reply", ask.message_id]);
  const ledger = JSON.parse(pool.read("state/bob/pending-replies.json"));
  expect([ledger.note, ledger.pending.length, ledger.pending[0].mine]).toEqual([1, 100, 2]);
});

test("send --ask --wait prints the reply and consumes only that", async () => {
  using pool = createPool();
  const asker = pool.start("alice", ["send", "--to", "bob", "--ask", "--wait", "--json", "--body", "?"]);
  const [{ message_id }] = await pool.json("bob", ["check", "--wait"]);
  await pool.send("bob", "alice", "something else");
  await pool.json("bob", ["reply", message_id, "--body", "the answer"]);
  expect(JSON.parse((await asker.finished).stdout)).toMatchObject({ message_id, reply: { body: "the answer" } });
  expect(await pool.bodies("alice")).toEqual(["something else"]);
});

test("send --ask --wait still gets a reply that the asker's other check took", async () => {
  using pool = createPool();
  const asker = pool.start("alice", ["send", "--to", "bob", "--ask", "--wait", "--body", "?"]);
  await until(() => asker.stderr().includes("Sent to bob"));
  asker.kill("SIGSTOP");
  const [{ message_id }] = await pool.json("bob", ["check"]);
  await pool.json("bob", ["reply", message_id, "--body", "the answer"]);
  await pool.bodies("alice");
  asker.kill("SIGCONT");
  expect(await asker.finished).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("the answer") });
});

test("send --ask --wait exits 124 at its timeout, and the ask stands", async () => {
  using pool = createPool();
  const result = await pool.run("alice", ["send", "--to", "bob", "--ask", "--wait", "--timeout", "50ms"]);
  expect([result.exitCode, await states(pool, "alice")]).toEqual([124, ["unread"]]);
});
