/** Three stores as three machines, while their relays are killed and the server is killed and restarted. */
import { describe, expect, test } from "bun:test";
import { renameSync } from "node:fs";
import { createPool, mailName } from "../chute/pool.ts";
import { createStore } from "../comms/store.ts";
import { SERVER, startServer } from "../relay/server.ts";
import { seededRandom } from "../support/random.ts";
import { until } from "../support/until.ts";
import { ageEmptyLocks } from "./support/locks.ts";
import { report } from "./support/size.ts";

const NAMES = ["ann", "ben", "cy"];
const ROUNDS = 100;
/** For each sender: 5,100 messages in all. */
const COUNT = 1700;
const numbered = (name) => Array.from({ length: COUNT }, (_, at) => `${name} ${at}`);

/** `write(machine, number)` puts one message in a store as an agent with only a shell would, which is quicker than `send`. */
async function storm(server, machines, { startRelay, write, between = async () => {} }) {
  const random = seededRandom();
  const relays = machines.map(startRelay);
  const figures = { messages: COUNT * machines.length, relayKills: 0, serverKills: 0 };
  for (let round = 0; round < ROUNDS; round++) {
    for (const machine of machines.keys()) {
      for (let at = 0; at < COUNT / ROUNDS; at++) write(machine, (round * COUNT) / ROUNDS + at);
    }
    await Promise.all([Bun.sleep(random.below(40)), between()]);
    if (round % 25 === 12) {
      await server.kill();
      await server.start();
      figures.serverKills++;
    }
    const victim = random.below(machines.length);
    relays[victim].kill("SIGKILL");
    const { signal, stderr } = await relays[victim].finished;
    expect(signal, stderr).toBe("SIGKILL");
    figures.relayKills++;
    ageEmptyLocks([machines[victim].loop ?? machines[victim].root]);
    relays[victim] = startRelay(machines[victim]);
  }
  return { figures, stop: () => Promise.all(relays.map((relay) => relay.kill() && relay.finished)) };
}

describe.skipIf(!SERVER)("nothing is lost, stored twice or reordered", () => {
  test("by comms relay", async () => {
    using stack = new DisposableStack();
    const stores = [];
    for (const name of NAMES) stores.push(stack.use(await createStore({ members: [name] })));
    const server = await startServer(stores[0]);
    const { figures, stop } = await storm(server, stores, {
      startRelay: (store) => store.start("comms", ["relay", server.url]),
      write(machine, at) {
        const message = { id: `msg-${crypto.randomUUID()}`, from: NAMES[machine], body: `${NAMES[machine]} ${at}` };
        // The newline ahead keeps it clear of a line that a killed relay cut short.
        stores[machine].append(`\n${JSON.stringify(message)}\n`);
      },
    });
    await until(
      () => stores.every((store) => NAMES.every((name) => store.logText().includes(`"${name} ${COUNT - 1}"`))),
      undefined,
      120_000,
    );
    await stop();

    for (const store of stores) {
      for (const name of NAMES) expect(await store.bodies("--from", name)).toEqual(numbered(name));
      expect(
        store
          .members()
          .map(({ name }) => name)
          .sort(),
      ).toEqual(NAMES);
    }
    report("comms relay", figures);
  });

  test("by chute relay, while the recipients read", async () => {
    using stack = new DisposableStack();
    const pools = NAMES.map((name) => stack.use(createPool({ agents: [name] })));
    const server = await startServer(pools[0].sandbox);
    const args = ["relay", server.url, "--pool", "shop"];
    for (const pool of [...pools, ...pools]) await pool.run(undefined, [...args, "--once"]);
    const received = NAMES.map(() => []);
    const readAll = () =>
      Promise.all(pools.map(async (pool, at) => received[at].push(...(await pool.bodies(NAMES[at])))));

    const { figures, stop } = await storm(server, pools, {
      startRelay: (pool) => pool.start(undefined, args),
      write(machine, at) {
        const [pool, from, to] = [pools[machine], NAMES[machine], NAMES[(machine + 1) % 3]];
        renameSync(
          pool.write(`inbox/${to}/.tmp_draft`, `${from} ${at}`),
          pool.path(`inbox/${to}/${mailName(from, at)}`),
        );
      },
      between: readAll,
    });
    await until(
      async () => (await readAll()) && received.every((bodies) => bodies.length >= COUNT),
      undefined,
      120_000,
    );
    await until(() => pools.every((pool, at) => pool.list(`state/${NAMES[(at + 1) % 3]}/in-transit`).length === 0));
    await stop();
    await readAll();

    expect(received).toEqual([numbered("cy"), numbered("ann"), numbered("ben")]);
    report("chute relay", figures);
  });
});
