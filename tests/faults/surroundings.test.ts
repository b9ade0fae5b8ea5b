/** Faults in what surrounds a command: other holders of its lock, its watches and its pipes. */
import { expect, test } from "bun:test";
import { existsSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createStore, parseLines } from "../comms/store.ts";
import { commandOf } from "../support/sandbox.ts";
import { until } from "../support/until.ts";

const COMMS = commandOf("comms");
const UNSHARE = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"];
const canUnshare = Bun.spawnSync([...UNSHARE, "true"]).exitCode === 0;

/** Starts a `join` that stops itself once it holds the lock and has opened the registry. */
async function startFrozenJoin(store, prefix = []) {
  const freeze = [
    "strace",
    "-qq",
    "-o",
    store.path("trace"),
    "-P",
    store.registryPath,
    "-e",
    "inject=openat:signal=STOP:when=1",
  ];
  const [file, ...args] = [...prefix, ...freeze, ...COMMS, "join", "demo", "--as", "frozen"];
  const joining = store.start(file, args);
  await until(() => existsSync(store.path("trace")) && store.read("trace").includes("stopped by SIGSTOP"));
  const childOf = (pid) => Number.parseInt(store.read(`/proc/${pid}/task/${pid}/children`), 10);
  const pid = prefix.length > 0 ? childOf(childOf(joining.pid)) : childOf(joining.pid);
  return { pid, thaw: () => process.kill(pid, "SIGCONT") && joining.finished };
}

test("a frozen holder keeps its lock: others fail, naming it, and it commits when thawed", async () => {
  using store = await createStore();
  const frozen = await startFrozenJoin(store);
  const blocked = await store.comms("join", "demo", "--as", "carol");
  const thawed = await frozen.thaw();

  expect(blocked).toMatchObject({ exitCode: 1, stderr: expect.stringContaining(`process ${frozen.pid}`) });
  expect(thawed.exitCode).toBe(0);
  expect(store.members().map(({ name }) => name)).toEqual(["alice", "bob", "frozen"]);
});

test("a lock that keeps changing hands is waited for past the limit for one holder", async () => {
  using store = await createStore();
  const holderPath = (turn) => `${store.registryPath}.lock/holder-${turn}`;
  store.write(holderPath(0), "");
  const joined = store.comms("join", "demo", "--as", "carol");
  for (let turn = 1; turn <= 12; turn++) {
    await Bun.sleep(1000);
    store.write(holderPath(turn), "");
    rmSync(holderPath(turn - 1));
  }
  rmSync(`${store.registryPath}.lock`, { recursive: true });
  expect(await joined).toMatchObject({ exitCode: 0, stderr: "" });
});

test.skipIf(!canUnshare)(
  "a holder frozen in another pid namespace loses its lock by age, and then commits nothing",
  async () => {
    using store = await createStore();
    const frozen = await startFrozenJoin(store, UNSHARE);
    const taker = await store.comms("join", "demo", "--as", "carol");
    const thawed = await frozen.thaw();

    expect(taker.exitCode).toBe(0);
    expect(thawed).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("taken over") });
    expect(store.members().map(({ name }) => name)).toEqual(["alice", "bob", "carol"]);
  },
);

test.skipIf(!canUnshare)("a read-only store gives the cause, and inside Codex the remedy", async () => {
  using store = await createStore();
  const line = `mount --bind -o ro '${store.root}' '${store.root}' && comms send demo hi --as bob`;
  const result = await store.run("unshare", ["--map-root-user", "--mount", "sh", "-c", line], {
    env: { CODEX_SESSION_ID: "s1" },
  });
  expect(result).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/read-only.*comms install --host codex --writable-root/s),
  });
});

test.skipIf(!canUnshare)("a full disk gives the cause, and leaves the store as it was", async () => {
  using store = await createStore({ members: [] });
  const line = `mount -t tmpfs -o size=64k tmpfs "$HOME" && comms join demo --as bob >/dev/null && comms send demo first --as bob >/dev/null
    comms send demo --as bob --body-file -; echo "exit $?"; comms poll demo`;
  const { stdout, stderr } = await store.run("unshare", ["--map-root-user", "--mount", "sh", "-c", line], {
    stdin: "x".repeat(200_000),
  });
  expect(stderr).toMatch(/^error: Cannot write ".*demo\.jsonl": the disk is full.*\n$/);
  expect(stdout).toMatch(/^exit 1\n\{.*"first"\}\n$/);
});

test("a waiter outlives the removal of its store", async () => {
  using store = await createStore();
  await store.send("alice", "before");
  const following = store.start("comms", ["poll", "demo", "--as", "bob", "--new", "--follow", "--limit", "2"]);
  await following.printed("before");
  await until(() => readdirSync(join(store.root, "cursors/demo")).join() === "bob.json");
  // At one stroke: a log that outlived its cursor would rightly be shown again.
  renameSync(store.root, store.path("removed"));
  rmSync(store.path("removed"), { recursive: true, maxRetries: 5 });
  await store.comms("join", "demo", "--as", "alice");
  await store.send("alice", "after");
  expect(await following.finished).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("after") });
});

test("a waiter hears without fs.watch", async () => {
  using store = await createStore();
  const noWatches = [
    "-f",
    "-qq",
    "-o",
    store.path("trace"),
    "-e",
    "trace=inotify_init1",
    "-e",
    "inject=inotify_init1:error=EMFILE",
  ];
  const waiting = store.start("strace", [...noWatches, ...COMMS, "poll", "demo", "--wait"]);
  await until(() => existsSync(store.path("trace")) && store.read("trace").includes("INJECTED"));
  await store.send("alice", "by the timer");
  expect(await waiting.finished).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("by the timer") });
});

test("a slow pipe gets every byte, and a closed one consumes nothing", async () => {
  using store = await createStore();
  for (let count = 0; count < 50; count++) store.append(`{"from":"alice","body":"${"x".repeat(100_000)}"}\n`);
  const poll = ["poll", "demo", "--as", "bob", "--new"];
  const closed = store.start("comms", poll);
  closed.child.stdout.destroy();
  await closed.finished;

  const slow = store.start("comms", poll);
  slow.child.stdout.on("data", () => {
    slow.child.stdout.pause();
    setTimeout(() => slow.child.stdout.resume(), 5);
  });
  expect(parseLines((await slow.finished).stdout)).toHaveLength(50);
});
