import { appendFileSync } from "node:fs";
import { createStore } from "../comms/store.ts";
import { commandOf, findPeer } from "../support/sandbox.ts";
import { assertNoChildProcess, idleCost, peakMegabytes, timeDelivery, timeInTurn } from "./support/measure.ts";

const COMMS = commandOf("comms");
const isSilent = ({ exitCode, stdout }) => exitCode === 0 && stdout === "";

/** A store in which bob, who is a host session, has read a channel of `count` lines. */
async function storeWithHistory(count) {
  const store = await createStore({ members: ["alice"] });
  const session = store.session();
  await session.comms("join", "demo", "--as", "bob");
  const line = () =>
    `${JSON.stringify({ id: `msg-${crypto.randomUUID()}`, from: "alice", to: "all", ch: "demo", parent: null, orch: null, ts: "2026-01-01T00:00:00Z", type: "info", re: null, body: "The parser is merged, and the lexer is next." })}\n`;
  for (let left = count; left > 0; left -= 10_000)
    appendFileSync(store.log, Array.from({ length: Math.min(left, 10_000) }, line).join(""));
  await store.run("comms", ["poll", "demo", "--as", "bob", "--new"], { stdout: "ignore" });
  await session.hook("PostToolUse");

  const env = { HOME: store.home };
  const hook = session.hookOptions("PostToolUse");
  const run = (...args) => ({ words: [...COMMS, ...args], env });
  return Object.assign(store, {
    bob: session,
    command: run,
    commands: {
      hook: { ...run("hook"), stdin: hook.stdin, env: { ...hook.env, ...env }, check: isSilent },
      "poll --new": { ...run("poll", "demo", "--as", "bob", "--new"), check: isSilent },
      send: run("send", "demo", "hello", "--as", "bob"),
    },
  });
}

async function startUpRows({ table, floor, scale }) {
  const lines = 100_000 * scale;
  using small = await storeWithHistory(10);
  using large = await storeWithHistory(lines);

  const { hook, send } = small.commands;
  assertNoChildProcess(small, hook);
  const [ms, baseMs] = timeInTurn(small, [hook, floor], 301);
  table.ratio({
    work: "`comms hook`, no news",
    ms,
    beside: "floor",
    baseMs,
    atMost: 2.3,
    megabytes: peakMegabytes(small, hook),
  });

  for (const [name, command] of Object.entries(large.commands)) {
    const [ms, baseMs] = timeInTurn(small, [command, small.commands[name]]);
    const work = `\`comms ${name}\` on ${lines.toLocaleString("en")} read lines`;
    table.ratio({ work, ms, beside: "on 10", baseMs, atMost: 1.3, megabytes: peakMegabytes(large, command) });
  }

  const original = findPeer("catalyst-comms");
  const [ours, theirs] = timeInTurn(
    small,
    [send, original && { words: [original, "send", "demo", "hello", "--as", "alice"] }],
    41,
  );
  table.ratio({
    work: "`comms send`",
    ms: ours,
    beside: "catalyst-comms",
    baseMs: theirs,
    timesFaster: 10,
    megabytes: peakMegabytes(small, send),
  });
}

async function wholeLogRows({ table, scale }) {
  const lines = 1_000_000 * scale;
  using tenth = await storeWithHistory(lines / 10);
  using whole = await storeWithHistory(lines);
  const pollOn = (store, count) => ({ ...store.command("poll", "demo", "--since", String(count / 2)), isQuiet: true });
  const [ms, tenthMs] = timeInTurn(whole, [pollOn(whole, lines), pollOn(tenth, lines / 10)], 3);
  const megabytes = peakMegabytes(whole, pollOn(whole, lines));
  table.row({
    work: `\`comms poll --since\` on ${lines.toLocaleString("en")} lines`,
    ours: `${(ms / 1000).toFixed(2)} s`,
    beside: `on a tenth: ${(tenthMs / 1000).toFixed(2)} s`,
    result: `${(ms / tenthMs).toFixed(1)}×`,
    target: "linear, under 150 MB",
    // Ten times the work, with room for noise.
    isMet: ms / tenthMs < 12 && !(megabytes >= 150),
    megabytes,
  });

  using small = await storeWithHistory(10);
  const commandsOn = (store) => ({
    status: store.command("status", "demo"),
    done: { ...store.command("done", "demo", "--as", "bob"), check: ({ stdout }) => stdout === "waiting on: alice\n" },
  });
  for (const [name, command] of Object.entries(commandsOn(whole))) {
    // The first run, which reads the whole log, is among those that warm up.
    const [ms, baseMs] = timeInTurn(whole, [command, commandsOn(small)[name]], 21);
    const work = `\`comms ${name}\` on ${lines.toLocaleString("en")} lines, the second time`;
    table.ratio({ work, ms, beside: "on 10", baseMs, atMost: 2, megabytes: peakMegabytes(whole, command) });
  }
}

async function waitingRows({ table }) {
  using store = await storeWithHistory(10);
  const poll = ["poll", "demo", "--as", "bob", "--new"];
  const { delivered, alone } = await timeDelivery({
    startReader: () => store.start("comms", [...poll, "--wait"]),
    startSend: () => store.start("comms", ["send", "demo", "hello", "--as", "alice"]),
    drain: () => store.comms(...poll),
  });
  table.ratio({
    work: "`comms send` to a waiting `poll`'s output",
    ms: delivered,
    beside: "`send` alone",
    baseMs: alone,
    atMost: 1.3,
  });

  await store.bob.hook("Stop");
  table.idle("idle `comms` waiter", await idleCost(store.bob.startWaiter().pid));
}

export default async function (bench) {
  for (const rows of [startUpRows, wholeLogRows, waitingRows]) await rows(bench);
}
