import { createPool } from "../chute/pool.ts";
import { createStore } from "../comms/store.ts";
import { connected, SERVER, startServer } from "../relay/server.ts";
import { until } from "../support/until.ts";
import { idleCost, timeDelivery } from "./support/measure.ts";

const MESSAGE = { from: "alice", body: "The parser is merged, and the lexer is next." };

async function deliveryRow(table, work, { startSend, startLocal, startRemote }) {
  const time = (startReader, to) => timeDelivery({ startReader, startSend: () => startSend(to), isAloneTimed: false });
  const [local, remote] = [await time(startLocal, "carol"), await time(startRemote, "bob")];
  table.ratio({ work, ms: remote.delivered, beside: "local reader", baseMs: local.delivered, atMost: 2 });
}

async function commsRows({ table, scale }) {
  using here = await createStore({ members: ["alice", "carol"] });
  using there = await createStore({ members: ["bob"] });
  const server = await startServer(here);
  const [relay] = await Promise.all(
    [here, there].map((store) => connected(store.start("comms", ["relay", server.url]))),
  );
  await until(() => here.members().length === 3);
  const wait = (store, name) => () => store.start("comms", ["poll", "demo", "--as", name, "--new", "--wait"]);
  await deliveryRow(table, "`comms send` to a reader behind two relays", {
    startSend: (to) => here.start("comms", ["send", "demo", "hello", "--as", "alice", "--to", to]),
    startLocal: wait(here, "carol"),
    startRemote: wait(there, "bob"),
  });
  table.idle("idle `comms relay`", await idleCost(relay.pid));

  const count = 20_000 * scale;
  const ids = Array.from({ length: count }, () => `msg-${crypto.randomUUID()}`);
  const lines = ids.map((id) => `${JSON.stringify({ id, ...MESSAGE })}\n`);
  const began = performance.now();
  here.append(lines.join(""));
  await until(async () => (await Bun.file(there.log).slice(-400).text()).includes(ids.at(-1)), undefined, 600_000);
  const rate = Math.round((count * 1000) / (performance.now() - began));
  const tool = Bun.which("redis-benchmark") ?? Bun.which("valkey-benchmark");
  const flags = ["-h", "127.0.0.1", "-p", server.port, "-c", "1", "-P", "500", "-n", String(count), "--csv"];
  const raw = tool && (await here.run(tool, [...flags, "XADD", "raw", "*", "data", "x".repeat(330)]));
  const rawRate = raw && Math.round(Number(/^"XADD.*?","([\d.]+)"/m.exec(raw.stdout)[1]));
  table.row({
    work: `\`comms relay\`, store to store, ${count.toLocaleString("en")} messages`,
    ours: `${rate.toLocaleString("en")} a second`,
    beside: `bare XADD, 500 a batch: ${rawRate ? `${rawRate.toLocaleString("en")} a second` : "absent"}`,
    result: rawRate ? `${(rate / rawRate).toFixed(2)}× its rate` : "",
  });
}

async function chuteRows({ table }) {
  using here = createPool({ agents: ["alice", "carol"] });
  using there = createPool({ agents: ["bob"] });
  const server = await startServer(here.sandbox);
  const [relay] = await Promise.all(
    [here, there].map((pool) => connected(pool.start(undefined, ["relay", server.url, "--pool", "shop"]))),
  );
  await until(() => here.list("agents").includes("bob.md"));
  await deliveryRow(table, "`chute send` to a reader behind two relays", {
    startSend: (to) => here.start("alice", ["send", "--to", to, "--body", "hello"]),
    startLocal: () => here.start("carol", ["check", "--wait"]),
    startRemote: () => there.start("bob", ["check", "--wait"]),
  });
  table.idle("idle `chute relay`", await idleCost(relay.pid));
}

export default async function (bench) {
  if (SERVER) for (const rows of [commsRows, chuteRows]) await rows(bench);
}
