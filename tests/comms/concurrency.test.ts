import { expect, test } from "bun:test";
import { acquireLock } from "../../lib/base/lock.ts";
import { findPeer } from "../support/sandbox.ts";
import { createStore, parseLines } from "./store.ts";

const original = findPeer("catalyst-comms");
const numbers = (count) => [...Array(count).keys()];

test("30 joins at once keep all 30 members", async () => {
  using store = await createStore({ members: [] });
  const results = await Promise.all(numbers(30).map((at) => store.comms("join", "demo", "--as", `agent-${at}`)));
  for (const result of results) expect(result).toMatchObject({ exitCode: 0, stderr: "" });
  expect(new Set(store.members().map(({ name }) => name)).size).toBe(30);
});

test("16 senders of 100 KB bodies lose and tear nothing, under a reader's eyes", async () => {
  using store = await createStore();
  const bodies = numbers(48).map((at) => `${at} `.repeat(50_000).slice(0, 100_000));
  const reader = store.start("comms", ["poll", "demo", "--as", "bob", "--new", "--follow", "--limit", "48"]);
  const send = (stdin) => store.run("comms", ["send", "demo", "--as", "alice", "--body-file", "-"], { stdin });
  await Promise.all(
    numbers(16).map(async (lane) => {
      for (const body of bodies.slice(lane * 3, lane * 3 + 3)) await send(body);
    }),
  );

  expect(
    parseLines(store.logText())
      .map(({ body }) => body)
      .sort(),
  ).toEqual(bodies.toSorted());
  expect(await reader.finished).toMatchObject({ exitCode: 0, stdout: store.logText(), stderr: "" });
});

test("gc keeps a message that arrives while it runs", async () => {
  using store = await createStore();
  const lock = acquireLock(`${store.registryPath}.lock`);
  const gc = store.start("comms", ["gc", "--older-than", "0"]);
  // As catalyst-comms does: without the lock. It goes on for as long as a slow start might take.
  for (let count = 0; count < 10; count++) {
    await store.comms("channels");
    store.append('{"from":"alice","body":"just in time"}\n');
  }
  lock.release();
  expect((await gc.finished).stdout).toBe("no channels removed\n");
  expect(await store.bodies()).toHaveLength(10);
});

test.skipIf(!original)("catalyst-comms and comms work on one store at once", async () => {
  using store = await createStore({ members: [] });
  const theirs = (...args) => store.run(original, args);
  await theirs("join", "demo", "--as", "old");
  await Promise.all(
    numbers(4).flatMap((at) => [
      theirs("send", "demo", `old ${at}`, "--as", "old"),
      store.comms("send", "demo", `new ${at}`, "--as", "new-0"),
      store.comms("join", "demo", "--as", `new-${at}`),
    ]),
  );

  expect(await store.bodies()).toHaveLength(8);
  expect((await theirs("poll", "demo")).stdout).toBe((await store.comms("poll", "demo")).stdout);
  expect(JSON.parse((await theirs("channels")).stdout).demo.participants).toHaveLength(5);
  for (const at of numbers(4)) await store.comms("done", "demo", "--as", `new-${at}`);
  expect((await theirs("done", "demo", "--as", "old")).exitCode).toBe(0);
});
