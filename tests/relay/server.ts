import { mkdirSync } from "node:fs";
import { until } from "../support/until.ts";

/** `RELAY_SERVER` names another server to test against. */
export const SERVER = process.env.RELAY_SERVER ?? Bun.which("redis-server") ?? Bun.which("valkey-server");
if (!SERVER) console.warn("note: neither redis-server nor valkey-server is on PATH, so the relay is not tested");

/** Starts a server on loopback with the persistence that the docs ask for. It ends with `sandbox`. */
export async function startServer(sandbox, { flags = [], isTls = false } = {}) {
  const probe = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  const port = String(probe.port);
  probe.stop(true);
  const dir = sandbox.path("server");
  mkdirSync(dir, { recursive: true });
  const ports = isTls ? ["--port", "0", "--tls-port", port] : ["--port", port];
  const persistence = ["--dir", dir, "--appendonly", "yes", "--appendfsync", "always", "--save", ""];
  let running = null;

  const server = {
    port,
    dir,
    url: `redis${isTls ? "s" : ""}://127.0.0.1:${port}`,
    async start() {
      running = sandbox.start(SERVER, ["--bind", "127.0.0.1", ...ports, ...persistence, ...flags]);
      await running.printed("Ready to accept connections");
    },
    async kill() {
      running.kill("SIGKILL");
      await running.finished;
    },
    async send(name, ...args) {
      const client = new Bun.RedisClient(server.url, { autoReconnect: false });
      return client.send(name, args).finally(() => client.close());
    },
  };
  await server.start();
  return server;
}

export function connected(relay) {
  return until(
    () => / connected: /.test(relay.stderr()),
    () => `the relay to connect: ${relay.stderr()}`,
  ).then(() => relay);
}
