/** One agent's odd or damaged files must not stop the others, or trap it. */
import { expect, test } from "bun:test";
import { mkdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { askText, createPool, mailName } from "./pool.ts";

test.each([
  ["a line break", '"x\\ny"'],
  ["a header's closing line", "---"],
  ["more bytes than a header takes", "語".repeat(2000)],
])("an ask whose id is %s can be replied to and deferred", async (_, id) => {
  using pool = createPool();
  for (const index of [0, 1]) pool.write(`inbox/bob/${mailName("alice", index)}`, askText(id));
  await pool.bodies("bob");
  expect((await pool.run("bob", ["reply", mailName("alice", 0), "--body", "Yes"])).exitCode).toBe(0);
  expect((await pool.run("bob", ["defer", mailName("alice", 1), "--reason", "Later"])).exitCode).toBe(0);
  expect(pool.ledger("bob").map(({ status }) => status)).toEqual(["replied", "deferred"]);
});

test("gc spares the archive of an agent whose ledger is corrupt, and prunes the rest", async () => {
  using pool = createPool();
  const archived = (to) => `2020-01-01T00-00-00Z_to-${to}_${mailName("carol")}`;
  for (const to of ["alice", "bob"]) pool.write(`archive/${archived(to)}`, "old");
  pool.write("state/bob/pending-replies.json", "{");
  const result = await pool.run(undefined, ["gc"]);
  expect(result).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("pending-replies.json") });
  expect(pool.list("archive")).toEqual([archived("bob")]);
});

test("a peer's symlinked inbox is reported, and stops neither check, sent nor gc", async () => {
  using pool = createPool();
  await pool.send("alice", "bob", "Well?", "--ask");
  await pool.send("bob", "alice", "hello");
  pool.write(`inbox/alice/${mailName("bob")}`, "---\nbroken");
  renameSync(pool.path("inbox/bob"), pool.path("elsewhere"));
  symlinkSync(pool.path("elsewhere"), pool.path("inbox/bob"));
  for (const [command, output] of [
    ["check", "hello"],
    ["sent", "unread"],
    ["gc", "Deleted"],
  ]) {
    expect(await pool.run("alice", [command])).toMatchObject({
      exitCode: 0,
      stdout: expect.stringContaining(output),
      stderr: expect.stringContaining("symlink"),
    });
  }
});

test("mail for an agent whose registration is gone keeps the dialect that its traces show, with a warning", async () => {
  using pool = createPool({ agents: ["alice", "sender", "reader", "unknown"] });
  await pool.send("sender", "alice", "hello");
  mkdirSync(pool.path("inbox/reader/.claimed"));
  for (const [to, name] of Object.entries({ sender: /_r\w{32}\.md$/, reader: /_r\w{32}\.md$/, unknown: /_msg-/ })) {
    rmSync(pool.path(`agents/${to}.md`));
    const { stdout, stderr } = await pool.run("alice", ["send", "--to", to, "--body", "hello", "--json"]);
    expect(JSON.parse(stdout).filename).toMatch(name);
    expect(stderr).toContain("no usable registration");
  }
});

test("a poller refuses a --repo that is a file", async () => {
  using pool = createPool();
  const result = await pool.run("bob", ["poller", "run", "--once", "--command", "true", "--repo", "AGENTCHUTE.md"]);
  expect(result).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("no such folder") });
});
