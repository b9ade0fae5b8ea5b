import { expect, test } from "bun:test";
import { existsSync, openSync, renameSync, rmSync, statSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { hasFullDevice } from "../support/full-device.ts";
import { until } from "../support/until.ts";
import { createPool, registrationText } from "./pool.ts";

test("send writes a v1 file to an agent that declares no version", async () => {
  using pool = createPool();
  pool.register("old", {});
  const sent = await pool.send("alice", "old", "Please look.\n\n", "--ask", "-task", "review: x", "--status=request");

  expect(sent.filename).toMatch(/^\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-\d{6}Z_from-alice_msg-[0-9a-f]{4}\.md$/);
  expect(sent).toMatchObject({ from: "alice", to: "old", wake_attempted: false });
  expect(sent.wake_result).toBe("skipped (no method declared)");
  expect(pool.sandbox.read(sent.path)).toBe(
    `---\nmessage_id: ${sent.message_id}\nfrom: alice\nto: old\ntask: "review: x"\nstatus: request\n` +
      "reply_required: true\n---\n\n## ASK\n\nPlease look.\n",
  );
  expect(statSync(sent.path).mode & 0o777).toBe(0o600);
  expect(pool.list("inbox/old")).toEqual([sent.filename]);
});

test("send writes a v2.5 name to an agent that declares v: 3, and its reference is the id", async () => {
  using pool = createPool();
  const { filename, message_id } = await pool.send("alice", "bob", "hi");
  const [, stamp, nonce] = /^(\d{8}T\d{12}Z)_from-alice_(r[0-9a-f]{32})\.md$/.exec(filename);
  expect(message_id).toBe(`to-bob_from-alice_${stamp}_${nonce}`);
});

test("send takes the body from a pipe or a file, and --from for --as", async () => {
  using pool = createPool();
  await pool.run(undefined, ["send", "--from", "alice", "--to", "bob"], { stdin: "piped\n" });
  await pool.run("alice", ["send", "--to", "bob", "--body-file", pool.sandbox.write("b.txt", "\ufefffiled\r\n")]);
  await pool.run("alice", ["send", "--to", "bob", "--body", "--not-a-flag"]);
  await pool.run("alice", ["send", "--to", "bob"]);
  expect(await pool.bodies("bob")).toEqual(["piped", "filed", "--not-a-flag", ""]);
});

test("send keeps every message when senders race", async () => {
  using pool = createPool();
  const bodies = Array.from({ length: 24 }, (_, index) => `finding ${index}`);
  const sent = await Promise.all(bodies.map((body) => pool.send("alice", "bob", body)));
  expect(new Set(sent.map(({ message_id }) => message_id)).size).toBe(24);
  expect((await pool.bodies("bob")).toSorted()).toEqual(bodies.toSorted());
});

test("a mistyped recipient is refused with the near name, and nothing is created", async () => {
  using pool = createPool();
  for (const to of ["bobb", "Bob"]) {
    const result = await pool.run("alice", ["send", "--to", to, "--body", "hi"]);
    expect(result.exitCode).toBe(1);
    expect(result.stderr).toContain('did you mean "bob"?');
  }
  expect((await pool.run("alice", ["send", "--to", "../agents", "--body", "hi"])).exitCode).toBe(1);
  expect(pool.list("inbox")).toEqual(["alice", "bob"]);
  expect(existsSync(pool.path("state"))).toBe(false);
});

test.each([
  ["an unregistered sender", ["--as", "zed"], undefined, "not registered"],
  ["a line break in the task", ["--task", "a\nreply_required: true"], undefined, "one line"],
  ["a task that closes the header", ["--task", "---"], undefined, "one line"],
  ["a body over the limit", [], "x".repeat(4 * 1024 * 1024 + 1), "4 MiB"],
  ["a body that leaves no room for the header", [], "x".repeat(4 * 1024 * 1024), "4 MiB"],
  ["a body that is not UTF-8", [], Buffer.from([0x63, 0xe9, 0x21]), "UTF-8"],
  ["--wait without --ask", ["--wait"], undefined, "--ask"],
  ["an unknown flag", ["--bdy", "x"], undefined, '"--body"'],
])("send refuses %s", async (_, flags, stdin, cause) => {
  using pool = createPool();
  const result = await pool.run("alice", ["send", "--to", "bob", ...flags], { stdin });
  expect(result).toMatchObject({ exitCode: 1, stdout: "" });
  expect(result.stderr).toContain(cause);
  expect(pool.list("inbox/bob")).toEqual([]);
});

test("an unknown command exits 1, since hosts read 2 as a block", async () => {
  using pool = createPool();
  expect((await pool.run("alice", ["snd"])).exitCode).toBe(1);
});

test("one sender's mail stays in order when the clock steps back", async () => {
  using pool = createPool();
  pool.write("inbox/bob/2090-01-01T00-00-00-000000Z_from-alice_msg-ffff.md", "first\n");
  await pool.send("alice", "bob", "second");
  expect(await pool.bodies("bob")).toEqual(["first", "second"]);
  expect((await pool.send("alice", "bob", "third")).filename).toStartWith("20900101T000000000002Z");
});

test.if(hasFullDevice())("a delivered message is exit 0 even if the receipt cannot be printed", async () => {
  using pool = createPool();
  const result = await pool.run("alice", ["send", "--to", "bob", "--body", "hi"], {
    stdout: openSync("/dev/full", "w"),
  });
  expect(result.exitCode).toBe(0);
  expect(await pool.bodies("bob")).toEqual(["hi"]);
});

test.if(hasFullDevice())("a deferral is exit 0 even if its receipt cannot be printed", async () => {
  using pool = createPool();
  const ask = await pool.run("alice", ["send", "--to", "bob", "--ask", "--body", "Well?", "--json"]);
  await pool.bodies("bob");
  const words = ["defer", JSON.parse(ask.stdout).message_id, "--reason", "busy"];
  expect(await pool.run("bob", words, { stdout: openSync("/dev/full", "w") })).toMatchObject({ exitCode: 0 });
  expect(await pool.bodies("alice")).toEqual([expect.stringContaining("busy")]);
});

test("every command refuses an inbox that is a symlink, and says so", async () => {
  using pool = createPool();
  renameSync(pool.path("inbox/bob"), pool.sandbox.path("elsewhere"));
  symlinkSync(pool.sandbox.path("elsewhere"), pool.path("inbox/bob"));
  for (const args of [["send", "--to", "bob", "--body", "hi"], ["check"], ["boot"], ["pending"]]) {
    const result = await pool.run("bob", args);
    expect(result.exitCode).toBe(1);
    expect(result.stderr).toContain("is a symlink");
  }
});

test("send pokes a runner on this host, and never one that another host registered", async () => {
  using pool = createPool();
  const heard = [];
  const path = pool.sandbox.path("r.sock");
  const server = createServer((socket) => socket.on("data", (data) => heard.push(String(data)) && socket.end()));
  await new Promise((done) => server.listen(path, done));
  const wake = { wake_method: "agentchute-run", wake_target: `"unix:${path}"` };
  pool.write("agents/bob.md", registrationText("bob", { ...wake, host: "another-host" }));
  expect(await pool.send("alice", "bob", "far")).toMatchObject({ wake_attempted: false });

  pool.register("bob", wake);
  expect(await pool.send("alice", "bob", "quiet", "--no-wake")).toMatchObject({ wake_result: "skipped (--no-wake)" });
  expect(await pool.send("alice", "bob", "near")).toMatchObject({ wake_attempted: true });
  await until(() => heard.length > 0);
  expect(heard).toEqual(['{"op":"wake","reason":"new_mail"}\n']);

  await new Promise((done) => server.close(done));
  expect((await pool.send("alice", "bob", "unheard")).wake_result).toStartWith("failed (");
  expect(await pool.bodies("bob")).toEqual(["far", "quiet", "near", "unheard"]);
});

test("agents with the longest ids can exchange and archive mail", async () => {
  const [from, to] = ["a".repeat(128), "b".repeat(128)];
  using pool = createPool({ agents: [from, to] });
  const { message_id } = await pool.send(from, to, "long", "--ask");
  expect(await pool.bodies(to)).toEqual(["## ASK\n\nlong"]);
  expect(await pool.json(to, ["log"])).toMatchObject([{ message_id }]);
  expect((await pool.run(`${from}a`, ["check"])).stderr).toContain("128-byte limit");
});

test("a repeated --to reaches everyone once, or nobody if one name is unknown", async () => {
  using pool = createPool({ agents: ["alice", "bob", "carol"] });
  expect((await pool.run("alice", ["send", "--to", "bob", "--to", "carl", "--body", "no"])).exitCode).toBe(1);
  const receipts = await pool.send("alice", "bob", "both", "--to", "carol,bob");
  expect(receipts.map(({ to }) => to)).toEqual(["bob", "carol"]);
  expect([await pool.bodies("bob"), await pool.bodies("carol")]).toEqual([["both"], ["both"]]);
});

test("a send to an agent that has ended is stored, and says so", async () => {
  using pool = createPool();
  pool.register("bob", { status: "offline" });
  const result = await pool.run("alice", ["send", "--to", "bob", "--body", "later"]);
  expect(result).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("bob has ended") });
  expect(await pool.bodies("bob")).toEqual(["later"]);
});

test("every command that chute teaches keeps a message about code whole", async () => {
  using pool = createPool();
  const inRepo = (line) => pool.sandbox.sh(line, { cwd: pool.repo });
  rmSync(`${pool.repo}/AGENTCHUTE.md`);
  await inRepo("chute init --yes");
  await pool.send("bob", "alice", "Well?", "--ask");
  const [protocol, letter] = [pool.sandbox.read("repo/AGENTCHUTE.md"), (await pool.run("alice", ["check"])).stdout];
  const help = (await inRepo("for name in send reply defer register; do chute $name --help; done")).stdout;
  expect(protocol + letter + help + pool.sandbox.read("repo/AGENTS.md")).not.toMatch(/--(body|task|reason|bio) "/);

  await inRepo(/chute reply .*/.exec(letter)[0].replace("TEXT", () => "Run `npm test` in $HOME"));
  const [example] = / {4}chute send[\s\S]*?END\n(?!')/.exec(protocol);
  await inRepo(example.replace(/^ {4}/gm, "").replace("ID", "alice").replace("PEER", "bob"));
  expect(await pool.bodies("bob")).toEqual(["Run `npm test` in $HOME", "It's in `src/parse.ts`, and needs $HOME."]);
});
