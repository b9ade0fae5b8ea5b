import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { createStore, parseLines } from "../comms/store.ts";
import { compileMutant } from "./support/mutant.ts";
import { report } from "./support/size.ts";
import { killStorm } from "./support/storm.ts";
import { sweep } from "./support/sweep.ts";

const bodyOf = (label, size) => `${label}:${"x".repeat(size)}:end`;

/** The lines that were printed or stored whole. A killed writer may leave one that is not. */
function wholeLines(text) {
  return text.split("\n").flatMap((line) => (/^\{.*"\}$|,"redelivered":true\}$/.test(line) ? [JSON.parse(line)] : []));
}

function mixedWork(program) {
  let serial = 0;
  return (random) => {
    const kind = random.pick(["send", "send", "send", "poll", "poll", "join"]);
    const label = `n${serial++}`;
    if (kind === "poll") return { program, kind, args: ["poll", "demo", "--as", "bob", "--new"] };
    if (kind === "join") return { program, kind, label, args: ["join", "demo", "--as", label] };
    const body = bodyOf(label, random.below(20) === 0 ? 100_000 : 100);
    return {
      program,
      kind,
      body,
      args: ["send", "demo", "--as", "alice", "--body-file", "-"],
      options: { stdin: body },
    };
  };
}

/** What was lost, from the files and the captured output alone. */
async function audit(store, results) {
  const last = await store.comms("poll", "demo", "--as", "bob", "--new");
  const stored = Map.groupBy(wholeLines(store.logText()), ({ body }) => body);
  const polls = [...results.filter(({ kind }) => kind === "poll"), last];
  const shown = Map.groupBy(
    polls.flatMap(({ stdout }) => wholeLines(stdout)),
    ({ body }) => body,
  );
  const members = new Set(store.members().map(({ name }) => name));
  const sent = new Set(results.map(({ body }) => body));
  const succeeded = (wanted) => results.filter(({ kind, exitCode }) => kind === wanted && exitCode === 0);
  const short = (body) => body.slice(0, 12);
  return [
    ...[...results, last].filter(({ exitCode }) => exitCode).map(({ stderr }) => `failed: ${stderr}`),
    ...succeeded("send")
      .filter(({ body }) => !stored.has(body))
      .map(({ body }) => `not stored: ${short(body)}`),
    ...succeeded("join")
      .filter(({ label }) => !members.has(label))
      .map(({ label }) => `member lost: ${label}`),
    ...[...stored]
      .filter(([body, copies]) => copies.length > 1 || !sent.has(body))
      .map(([body]) => `torn or doubled: ${short(body)}`),
    ...[...stored.keys()].filter((body) => !shown.has(body)).map((body) => `never shown: ${short(body)}`),
    ...[...shown]
      .filter(([, copies]) => copies.filter((copy) => !copy.redelivered).length > 1)
      .map(([body]) => `repeat not marked: ${short(body)}`),
  ];
}

test("comms loses nothing when senders, readers and joiners are killed at random", async () => {
  using store = await createStore();
  const { results, figures } = await killStorm(store, { state: store.root, next: mixedWork("comms") });

  expect(await audit(store, results)).toEqual([]);
  expect(await store.comms("send", "demo", "no lock is stuck", "--as", "alice")).toMatchObject({ exitCode: 0 });
  report("comms storm", { ...figures, stored: wholeLines(store.logText()).length });
});

test("the audit catches a lock that excludes nobody", async () => {
  using store = await createStore();
  const open = "if (!enter(directory, ours)) return { confirm() {}, release() {}, [Symbol.dispose]() {} };";
  const program = compileMutant(
    store,
    "comms",
    "lib/base/lock.ts",
    "if (!enter(directory, ours)) return undefined;",
    open,
  );
  // With a holder in place, every command goes in at once.
  store.write(`${store.root}/channels.json.lock/someone`, "");
  const problems = [];
  for (let round = 0; round < 40 && problems.length === 0; round++) {
    const joins = Array.from({ length: 30 }, (_, at) => ({ kind: "join", label: `r${round}-${at}` }));
    const run = async (join) => ({ ...join, ...(await store.run(program, ["join", "demo", "--as", join.label])) });
    problems.push(...(await audit(store, await Promise.all(joins.map(run)))));
  }
  expect(problems.join("\n")).toContain("member lost");
});

async function sweepUnread(store, program, points) {
  const bodies = [bodyOf("one", 10), bodyOf("two", 10)];
  for (const body of bodies) await store.comms("send", "demo", body, "--as", "alice");
  const sends = bodies.map((body) => ({ kind: "send", body, exitCode: 0 }));
  return sweep(store, {
    state: store.root,
    points,
    command: { program, args: ["poll", "demo", "--as", "bob", "--new"] },
    audit: async ({ stdout }) => expect(await audit(store, [...sends, { kind: "poll", stdout }])).toEqual([]),
  });
}

test("poll --new drops nothing, whichever call fails", async () => {
  using store = await createStore();
  report("comms poll --new", await sweepUnread(store, "comms"));
});

test("the audit catches a reader that consumes before it writes", async () => {
  using store = await createStore();
  const program = compileMutant(store, "comms", "lib/comms/poll.ts", "reading.begin(batch);", "reading.commit(batch);");
  await expect(sweepUnread(store, program, Infinity)).rejects.toThrow("never shown");
});

test("send stores its message if it exits 0 and not if it exits 1, whichever call fails", async () => {
  using store = await createStore();
  store.editMember("alice", { lastSeen: "2020-01-01T00:00:00Z" });
  const figures = await sweep(store, {
    state: store.home,
    command: { program: "comms", args: ["send", "demo", "first", "--as", "alice"] },
    async audit({ exitCode }) {
      expect(await store.comms("send", "demo", "second", "--as", "bob")).toMatchObject({ exitCode: 0 });
      const bodies = parseLines(store.logText()).map(({ body }) => body);
      const allowed = { 0: [["first", "second"]], 1: [["second"]], null: [["first", "second"], ["second"]] }[exitCode];
      expect(allowed).toContainEqual(bodies);
      expect(store.members()).toHaveLength(2);
    },
  });
  report("comms send", figures);
});

test("join keeps the other members, whichever call fails", async () => {
  using store = await createStore();
  const figures = await sweep(store, {
    state: store.root,
    command: { program: "comms", args: ["join", "demo", "--as", "carol"] },
    async audit({ exitCode }) {
      expect(await store.comms("join", "demo", "--as", "dave")).toMatchObject({ exitCode: 0 });
      const expected = ["alice", "bob", "dave", ...(exitCode === 0 ? ["carol"] : [])];
      expect(store.members().map(({ name }) => name)).toEqual(expect.arrayContaining(expected));
    },
  });
  report("comms join", figures);
});

test("gc keeps a channel that is in use, whichever call fails", async () => {
  using store = await createStore();
  await store.comms("send", "demo", "keep me", "--as", "alice");
  store.editRegistry((registry) => Object.assign(registry, { old: { created: "2020-01-01T00:00:00Z" } }));
  const oldLog = store.write(`${store.root}/channels/old.jsonl`, "");
  const figures = await sweep(store, {
    state: store.root,
    command: { program: "comms", args: ["gc"] },
    async audit({ exitCode }) {
      expect(await store.bodies()).toEqual(["keep me"]);
      if (exitCode === 0) expect(existsSync(oldLog)).toBe(false);
      expect(await store.comms("gc")).toMatchObject({ exitCode: 0 });
      expect(Object.keys(store.registry())).toEqual(["demo"]);
    },
  });
  report("comms gc", figures);
});

test("the hook exits 0 and drops nothing, whichever call fails", async () => {
  using store = await createStore({ members: ["alice"] });
  const session = store.session();
  await session.comms("join", "demo", "--as", "bob");
  await store.comms("send", "demo", "for the model", "--as", "alice");
  const figures = await sweep(store, {
    state: store.home,
    command: { program: "comms", args: ["hook"], options: session.hookOptions("PostToolUse") },
    async audit({ exitCode, stdout, stderr }, fault) {
      if (fault !== "SIGKILL") expect({ exitCode, stderr }).toEqual({ exitCode: 0, stderr: "" });
      expect(stdout + (await session.context("PostToolUse"))).toContain("for the model");
    },
  });
  report("comms hook", figures);
});
