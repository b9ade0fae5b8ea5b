import { expect, test } from "bun:test";
import { existsSync, statSync } from "node:fs";
import { connect } from "node:net";
import { findPeer } from "../../support/sandbox.ts";
import { until } from "../../support/until.ts";
import { playClient } from "./clients.ts";
import { createTerminals, isGone, RUN_CUE } from "./terminals.ts";

const original = findPeer("agentchute-0.3.5");
const RUN = "chute run --as bob --vendor local --";
const stateOf = (pool) => JSON.parse(pool.read("state/bob/runner.json"));

/** Runs `script` under the runner, from a shell that then reports the exit code and whether the terminal is as before. */
function runScript(pool, script, options = {}) {
  const path = pool.sandbox.write("child.sh", script);
  const report = 'until [ "$(stty -g)" = "$before" ]; do sleep 0.1; done; echo "restored, exit $code"; exec sleep 100';
  return pool.open(["sh", "-c", `before=$(stty -g); ${RUN} sh ${path}; code=$?; ${report}`], options);
}

async function running(pool) {
  await until(() => existsSync(pool.path("state/bob/runner.json")));
  return stateOf(pool);
}

function request(path, text) {
  return new Promise((resolve, reject) => {
    const socket = connect(path, () => socket.end(text));
    socket
      .on("data", reject)
      .on("error", () => {})
      .on("close", resolve);
  });
}

test("the child has the terminal's size from its first instant, and follows a resize", async () => {
  using pool = createTerminals();
  const pane = runScript(pool, "stty size; trap 'stty size' WINCH; echo ready; while :; do sleep 0.1; done", {
    columns: 101,
    rows: 31,
  });
  await pane.shows("ready");
  expect(pane.screen()).toStartWith("31 101");
  pool.tmux.run("resize-window", "-t", pane.id, "-x", "90", "-y", "20");
  await pane.shows("20 90");
});

test("a quick child loses no output, passes on its status, and ends offline", async () => {
  for (const last of [1, 1, 1, 20_000, 20_000]) {
    using pool = createTerminals();
    const pane = runScript(pool, `seq ${last}; exit 7`);
    await pane.shows("restored");
    expect(pane.screen()).toEndWith(`${last}\nrestored, exit 7`);
    expect(stateOf(pool).status).toBe("offline");
    expect(await pool.status("bob")).toMatchObject({ status: "offline", wake_method: "agentchute-run" });
    expect(existsSync(pool.path("state/bob/runner.sock"))).toBe(false);
  }
});

test("Ctrl-C reaches the child, and a bare line feed reaches the terminal as it is", async () => {
  using pool = createTerminals();
  const pane = runScript(pool, "stty -opost; printf 'a\\nb\\r\\n'; exec sleep 100");
  await pane.shows("a\n b");
  pane.press("C-c");
  await pane.shows("restored, exit 130");
});

test("a long paste reaches a slow child whole", async () => {
  using pool = createTerminals();
  const pane = runScript(pool, "stty raw -echo; echo ready; sleep 1; head -c 300000 > pasted");
  await pane.shows("ready");
  const text = "0123456789".repeat(30_000);
  pool.tmux.run("load-buffer", pool.sandbox.write("text", text), ";", "paste-buffer", "-t", pane.id);
  await pane.shows("restored, exit 0");
  expect(pool.sandbox.read("repo/pasted")).toBe(text);
});

test("a pool that breaks during the run does not cost the child's status", async () => {
  using pool = createTerminals();
  const pane = runScript(pool, 'rm -rf "$AGENTCHUTE_LOOP_DIR"/agents; : > "$AGENTCHUTE_LOOP_DIR"/agents; exit 7');
  await pane.shows("restored");
  expect(pane.screen()).toBe("restored, exit 7");
});

test("with its output in a pipe, the client gets one Ctrl-C as one signal", async () => {
  using pool = createTerminals();
  const client = pool.sandbox.write(
    "client.ts",
    `let count = 0;
    process.on("SIGINT", () => console.error("interrupted", ++count));
    process.on("SIGTERM", () => process.exit(count));
    console.error("under", process.ppid, "ready");
    setInterval(() => {}, 1000);`,
  );
  const pane = pool.open([
    "sh",
    "-c",
    `trap : INT; ${RUN} ${process.execPath} ${client} >/dev/null; echo "exit $?"; sleep 100`,
  ]);
  await pane.shows("ready");
  pane.press("C-c");
  await pane.shows("interrupted");
  process.kill(Number(/under (\d+)/.exec(pane.screen())[1]), "SIGTERM");
  await pane.shows("exit");
  expect(pane.screen()).toEndWith("exit 1");
});

test("nothing is typed into a shell that follows the client under the runner", async () => {
  using pool = createTerminals();
  const pane = runScript(pool, `${playClient(pool, "true")}; exec env 'PS1=❯ ' bash --norc --noprofile`);
  await pane.shows("❯");
  await pool.send("alice", "bob", "hello");
  await pool.held("bob", "has ended");
  expect(pane.screen()).toBe("❯");
});

test("the child learns its identity and pool, and the runner publishes itself", async () => {
  using pool = createTerminals();
  const pane = runScript(pool, "env | grep AGENTCHUTE | sort; chute self-check --quiet; echo ready; sleep 100");
  await pane.shows("ready");
  expect(pane.screen().split("\n").slice(0, 4)).toEqual([
    "AGENTCHUTE_AGENT_ID=bob",
    `AGENTCHUTE_CONTROL_REPO=${pool.repo}`,
    `AGENTCHUTE_LOOP_DIR=${pool.loop}`,
    "AGENTCHUTE_RUNNER=1",
  ]);
  const socket = pool.path("state/bob/runner.sock");
  // self-check ran inside tmux, and must not have put the pane in the socket's place.
  expect(await pool.status("bob")).toMatchObject({ status: "active", wake_target: `unix:${socket}` });
  expect(await running(pool)).toMatchObject({
    agent_id: "bob",
    socket_path: socket,
    last_injection: "0001-01-01T00:00:00Z",
  });
  expect(statSync(socket).mode & 0o777).toBe(0o600);
});

const STUBBORN = `trap '' HUP TERM; sleep 100 & echo $! > grandchild; printf '\\033[?1049h\\033[?25lready'; read _; echo heard; wait`;

test.each([
  ["SIGTERM", 143],
  ["SIGKILL", 137],
])("%s to the runner ends the whole group and resets the display", async (signal, code) => {
  using pool = createTerminals();
  const pane = runScript(pool, STUBBORN);
  await pane.shows("ready");
  // The runner shows output before it has read the modes in it. By the end of a further exchange it has.
  pane.press("Enter");
  await pane.shows("heard");
  const { runner_pid, child_pid } = await running(pool);
  process.kill(runner_pid, signal);
  await pane.shows(`restored, exit ${code}`);
  await until(() => isGone(child_pid) && isGone(Number(pool.sandbox.read("repo/grandchild"))));
  await until(async () => (await pool.status("bob")).status === "offline");
  expect([pane.ask("alternate_on"), pane.ask("cursor_flag"), stateOf(pool).status]).toEqual(["0", "1", "offline"]);
});

test("the socket ignores what it does not know, never replies, and takes a shutdown", async () => {
  using pool = createTerminals();
  const pane = runScript(pool, "echo ready; sleep 100");
  const { socket_path, child_pid } = await running(pool);
  for (const text of ["", "{", '{"op":"dance"}\n', "x".repeat(100_000), '{"op":"status"}', '{"op":"wake"}\n'])
    await request(socket_path, text);
  expect(isGone(child_pid)).toBe(false);
  await request(socket_path, '{"op":"shutdown"}');
  await pane.shows("restored, exit 143");
});

test("a long pool path, id and TMPDIR, with corrupt state, still give a runner with a socket", async () => {
  using pool = createTerminals();
  const id = "b".repeat(100);
  pool.write(`state/${id}/runner.json`, "{ not JSON");
  pool.write(`state/${id}/cue.json`, "[]");
  const bob = await pool.agent("runner", { flags: ["--as", id], env: { TMPDIR: `/${"t".repeat(120)}` } });
  await pool.send("alice", id, "hello");
  expect(await bob.prompts()).toEqual([RUN_CUE]);
  expect(statSync((await pool.status(id)).wake_target.slice("unix:".length)).isSocket()).toBe(true);
});

test("a socket that cannot be bound costs no cue and no word on the terminal", async () => {
  using pool = createTerminals();
  pool.write("state/bob/runner.sock/in-the-way", "");
  const bob = await pool.agent("runner");
  await pool.send("alice", "bob", "hello");
  expect(await bob.prompts()).toEqual([RUN_CUE]);
  expect(pool.read("state/wake.log")).toContain("without the socket");
});

test("runners in one folder are numbered, and an id that is running is refused", async () => {
  using pool = createTerminals();
  pool.sandbox.script("claude", 'echo "I am $AGENTCHUTE_AGENT_ID."; sleep 100');
  const panes = [1, 2].map(() => pool.open(["chute", "run", "--", "claude"]));
  await Promise.all(panes.map((pane) => pane.shows("I am")));
  expect(panes.map((pane) => pane.screen()).sort()).toEqual(["I am claude-code-repo-2.", "I am claude-code-repo."]);
  await pool.open(["sh", "-c", "chute run --as claude-code-repo -- claude; sleep 100"]).shows("already running");
  expect((await pool.status("claude-code-repo")).vendor).toBe("anthropic");
});

test("a client that cannot start gives exit 1 and its name", async () => {
  using pool = createTerminals();
  const pane = pool.open(["sh", "-c", `${RUN} no-such-client; echo "exit $?"; sleep 100`]);
  await pane.shows("exit 1");
  expect(pane.screen()).toContain("no-such-client");
  expect(pool.list("agents")).toEqual(["alice.md"]);
});

test("in a pipe the client runs as it is, and nobody is registered", async () => {
  using pool = createTerminals();
  const result = await pool.run(undefined, ["run", "--vendor", "google", "--", "sh", "-c", "cat; exit 3"], {
    stdin: "a\nb",
  });
  expect(result).toMatchObject({ exitCode: 3, stdout: "a\nb", stderr: "" });
  expect(pool.list("agents")).toEqual(["alice.md"]);
});

test("--ready names the prompt of an unusual client", async () => {
  using pool = createTerminals();
  const client = ["sh", "-c", 'printf "You: "; read -r line; echo "heard $line"; sleep 100'];
  const pane = pool.open([
    ..."chute run --as bob --vendor local --idle-grace 0.1 --ready".split(" "),
    "You: ",
    "--",
    ...client,
  ]);
  await pane.shows("You:");
  await pool.send("alice", "bob", "hello");
  await pane.shows(`heard ${RUN_CUE}`);
});

test.skipIf(!original)("agentchute 0.3.5 and chute wake each other's runners", async () => {
  using pool = createTerminals();
  const bob = await pool.agent("runner");
  const carol = pool.standIn();
  pool.open([
    original,
    ..."run --as carol --vendor local --interval 600 --idle-grace 100ms --".split(" "),
    ...carol.words,
  ]);
  await carol.started();
  await until(async () => (await pool.status("carol"))?.wake_target);

  const sent = await pool.sandbox.run(original, "send --from carol --to bob --body hello --json".split(" "), {
    cwd: pool.repo,
  });
  expect(JSON.parse(sent.stdout).wake_result).toBe("ok");
  expect((await pool.send("bob", "carol", "hello")).wake_result).toBe("ok");
  expect(await bob.prompts()).toEqual([RUN_CUE]);
  expect(await carol.prompts()).toEqual([RUN_CUE]);
});
