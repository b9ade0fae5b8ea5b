/** catalyst-comms's formats, written out here so that they are checked where that program is absent. */
import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { ROOT } from "../support/sandbox.ts";
import { createStore, parseLines } from "./store.ts";

const TIME = expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/);
const AT = "2026-03-02T09:15:00Z";
const MEMBER = {
  name: "OPS-12",
  joined: AT,
  ttl: 900,
  lastSeen: AT,
  capabilities: "db/**",
  parent: "boss",
  orch: "run-4",
  status: "active",
};
const CHANNEL = { name: "demo", topic: "move the schema", created: AT, participants: [MEMBER] };
const MESSAGE = {
  id: "msg-1772442900-71",
  from: "OPS-12",
  to: "all",
  ch: "demo",
  parent: null,
  orch: "run-4",
  ts: AT,
  type: "done",
  re: null,
  body: "done",
};

async function storeOfTheOriginal() {
  const store = await createStore({ members: [] });
  store.write(store.registryPath, `${JSON.stringify({ demo: CHANNEL }, null, 2)}\n`);
  store.write(store.log, `${JSON.stringify(MESSAGE)}\n`);
  return store;
}

test("its store is read as it is, and what we add has its keys in its order", async () => {
  using store = await storeOfTheOriginal();
  expect((await store.comms("poll", "demo")).stdout).toBe(store.logText());
  await store.comms("join", "demo", "--as", "boss");
  expect((await store.comms("done", "demo", "--as", "boss")).stdout).toStartWith("quorum reached");

  const member = {
    name: "boss",
    joined: TIME,
    ttl: 600,
    lastSeen: TIME,
    capabilities: "",
    parent: null,
    orch: null,
    status: "active",
  };
  expect(store.registry()).toEqual({ demo: { ...CHANNEL, participants: [MEMBER, member] } });
  const [, ours] = parseLines(store.logText());
  expect(ours).toEqual({
    ...MESSAGE,
    id: expect.stringMatching(/^msg-[\da-f-]{36}$/),
    from: "boss",
    orch: null,
    ts: TIME,
  });
  expect([ours, store.members()[1]].map(Object.keys)).toEqual([MESSAGE, MEMBER].map(Object.keys));
  expect(readdirSync(store.root)).not.toContain("channels.json.lock");
});

test("an event names this machine as Catalyst does", async () => {
  using store = await storeOfTheOriginal();
  store.write("home/.config/catalyst/config.json", JSON.stringify({ catalyst: { host: { name: "mini" } } }));
  for (const CATALYST_HOST_NAME of ["mini.local", ""])
    await store.run("comms", ["send", "demo", "hi", "--as", "boss"], { env: { CATALYST_HOST_NAME } });
  const [month] = readdirSync(store.path("home/catalyst/events"));
  const service = {
    "service.name": "catalyst.comms",
    "service.namespace": "catalyst",
    "service.version": expect.stringMatching(/^\d+\.\d+/),
  };
  expect(parseLines(store.read(`home/catalyst/events/${month}`)).map(({ resource }) => resource)).toEqual([
    { ...service, "host.name": "mini.local", "host.id": "9deb9890bfc92162" },
    { ...service, "host.name": "mini", "host.id": "43385991f0be5fed" },
  ]);
});

test.skipIf(!Bun.which("jq"))("the manual's jq line writes every key that Catalyst's readers need", async () => {
  using store = await storeOfTheOriginal();
  const [recipe] = /^jq -nc[\s\S]*?demo\.jsonl$/m.exec(readFileSync(`${ROOT}/docs/comms.md`, "utf8"));
  await store.sh(recipe);
  const [, written] = parseLines(store.logText());
  expect(Object.keys(written)).toEqual(Object.keys(MESSAGE));
  expect(written).toMatchObject({ id: expect.stringMatching(/^msg-/), ts: TIME, type: "info", to: "all", ch: "demo" });
});
