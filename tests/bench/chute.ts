import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { askText, createPool, mailName } from "../chute/pool.ts";
import { commandOf, findPeer } from "../support/sandbox.ts";
import { idleCost, peakMegabytes, timeDelivery, timeInTurn } from "./support/measure.ts";

const CHUTE = commandOf("chute");
const SEND = ["send", "--from", "alice", "--to", "bob", "--body", "The parser is merged."];
const ORIGINALS = {
  "agentchute 0.3.5": findPeer("agentchute-0.3.5"),
  "agentchute 1.6.1": findPeer("agentchute-1.6.1"),
};

function commandIn(pool, words, more = {}) {
  return { words, cwd: pool.repo, ...more };
}

/** A pool whose agents `program` registered itself. */
function poolOf(program) {
  const pool = createPool({ agents: [] });
  for (const id of ["alice", "bob"]) {
    Bun.spawnSync([...program, "register", "--as", id, "--vendor", "local"], { cwd: pool.repo, env: pool.sandbox.env });
  }
  return pool;
}

async function sendRows({ table, floor }) {
  using stack = new DisposableStack();
  const programs = [CHUTE, ...Object.values(ORIGINALS).map((path) => path && [path])];
  const pools = programs.map((program) => program && stack.use(poolOf(program)));
  const sends = programs.map((program, at) => program && commandIn(pools[at], [...program, ...SEND]));
  const [floorMs, ms, v1Ms, v2Ms] = timeInTurn(pools[0].sandbox, [floor, ...sends], 201);
  const [work, megabytes] = ["`chute send`", peakMegabytes(pools[0].sandbox, sends[0])];
  table.ratio({ work, ms, beside: "agentchute 0.3.5", baseMs: v1Ms });
  table.ratio({ work, ms, beside: "agentchute 1.6.1", baseMs: v2Ms });
  table.ratio({ work, ms, beside: "floor", baseMs: floorMs, atMost: 2.3, megabytes });
}

/** A command that makes `program` check `count` asks, each time in a pool with nothing else in it. */
function checkOfAsks(pool, program, count, nameOf) {
  const before = () => {
    for (const folder of ["inbox/bob", "archive", "state/bob"]) {
      rmSync(pool.path(folder), { recursive: true, force: true });
      mkdirSync(pool.path(folder), { recursive: true });
    }
    for (let index = 0; index < count; index++)
      writeFileSync(pool.path("inbox/bob", nameOf(index)), askText(`m${index}`));
  };
  const check = ({ exitCode, stdout }) => exitCode === 0 && stdout.split("Well?").length === count + 1;
  return commandIn(pool, [...program, "check", "--as", "bob"], { before, check });
}

async function backlogRows({ table, scale }) {
  const count = 1000 * scale;
  const v1Name = (index) => mailName("alice", index);
  const v2Name = (index) => `20200101T000000${String(index).padStart(6, "0")}Z_from-alice_r${"a".repeat(32)}.md`;
  using pool = poolOf(CHUTE);
  const ours = checkOfAsks(pool, CHUTE, count, v1Name);
  const [ms] = timeInTurn(pool.sandbox, [ours], 7);
  const [work, megabytes] = [
    `\`chute check\` of ${count.toLocaleString("en")} asks`,
    peakMegabytes(pool.sandbox, ours),
  ];

  const timeOriginal = (path, nameOf) => {
    using theirs = poolOf([path]);
    return timeInTurn(theirs.sandbox, [checkOfAsks(theirs, [path], count, nameOf)], 1)[0];
  };
  const [v1, v2] = Object.values(ORIGINALS);
  // The time of 0.3.5 grows with the square of the count, so it is run only at the usual size.
  if (scale === 1)
    table.ratio({
      work,
      ms,
      beside: "agentchute 0.3.5",
      baseMs: v1 && timeOriginal(v1, v1Name),
      timesFaster: 50,
      megabytes,
    });
  const beside = "agentchute 1.6.1, which leaves archiving to `ack`";
  table.ratio({ work, ms, beside, baseMs: v2 && timeOriginal(v2, v2Name), megabytes });
}

async function historyRows({ table, scale }) {
  const count = 100_000 * scale;
  using fresh = createPool({ agents: ["alice", "bob", "carol"] });
  using old = createPool({ agents: ["alice", "bob", "carol"] });
  for (let index = 0; index < count; index++) {
    writeFileSync(old.path("archive", `2020-01-01T00-00-00Z_to-carol_${mailName("alice", index)}`), "");
  }
  let serial = 0;
  const commandsIn = (pool) => ({
    send: commandIn(pool, [...CHUTE, ...SEND]),
    check: commandIn(pool, [...CHUTE, "check", "--as", "carol"], {
      before: () => pool.write(`inbox/carol/${mailName("bob", serial++)}`, "One message.\n"),
      check: ({ stdout }) => stdout.includes("One message."),
    }),
    gate: commandIn(pool, [...CHUTE, "gate", "--as", "carol", "--before", "finish"]),
  });
  for (const [name, command] of Object.entries(commandsIn(old))) {
    const [ms, baseMs] = timeInTurn(old.sandbox, [command, commandsIn(fresh)[name]]);
    const work = `\`chute ${name}\` beside ${count.toLocaleString("en")} archived messages`;
    table.ratio({
      work,
      ms,
      beside: "beside none",
      baseMs,
      atMost: 1.3,
      megabytes: peakMegabytes(old.sandbox, command),
    });
  }
}

async function waitingRows({ table }) {
  using pool = createPool();
  const startReader = () => pool.start("bob", ["check", "--wait"]);
  const { delivered, alone } = await timeDelivery({
    startReader,
    startSend: () => pool.start("alice", SEND),
    drain: () => pool.run("bob", ["check"]),
  });
  table.ratio({
    work: "`chute send` to a waiting `check`'s output",
    ms: delivered,
    beside: "`send` alone",
    baseMs: alone,
    atMost: 1.3,
  });
  table.idle("idle `chute check --wait`", await idleCost(startReader().pid));
}

export default async function (bench) {
  for (const rows of [sendRows, backlogRows, historyRows, waitingRows]) await rows(bench);
}
