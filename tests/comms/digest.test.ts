import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { MESSAGE_TYPES, openLog } from "../../lib/comms/log.ts";
import { readRegistry, requireChannel } from "../../lib/comms/registry.ts";
import { statusOf } from "../../lib/comms/status.ts";
import { locateStore } from "../../lib/comms/store.ts";
import { seededRandom } from "../support/random.ts";
import { createStore } from "./store.ts";

test("a stored digest gives what reading the whole log gives, as that grows, and after either is damaged", async () => {
  using store = await createStore();
  const random = seededRandom();
  const files = locateStore({ CATALYST_COMMS_DIR: store.root });
  const [log, channel] = [openLog(files, "demo"), requireChannel(readRegistry(files), "demo")];
  const uncached = { ...log, digestPath: `${store.log}/nowhere` };
  const name = () => random.pick(["alice", "bob", "all"]);
  let count = 0;
  for (let round = 0; round < 60; round++) {
    const hasReplies = random.below(3) === 0;
    for (let left = random.pick([0, 1, 3, 40, 150]); left > 0; left--) {
      const [type, re] = [random.pick([...MESSAGE_TYPES, "attention", "done"]), `m${random.below(count)}`];
      const message = {
        id: `m${count++}`,
        from: name(),
        to: name(),
        type,
        re: hasReplies ? re : null,
        body: "x".repeat(99),
      };
      store.append(`${JSON.stringify(message)}\n`);
    }
    if (round === 40) store.write(log.digestPath, store.read(log.digestPath).slice(0, 99));
    if (round === 50) store.write(store.log, store.logText().replace(/.*\n/, ""));
    expect(statusOf(channel, log, [], 0)).toEqual(statusOf(channel, uncached, [], 0));
  }
  expect(existsSync(log.digestPath)).toBe(true);
});

test("status and done read a long log once", async () => {
  using store = await createStore();
  const lines = '{"from":"alice","body":"padding"}\n'.repeat(1000);
  store.append(`${lines}damaged\n${lines}`);
  expect((await store.comms("status", "demo")).stderr).toContain("damaged");
  expect(await store.comms("done", "demo", "--as", "bob")).toMatchObject({ stdout: "waiting on: alice\n", stderr: "" });
  expect(await store.comms("status", "demo")).toMatchObject({
    stdout: expect.stringContaining("2001 messages"),
    stderr: "",
  });
});
