import { until } from "../../support/until.ts";
import { addCodexTable, CLIENTS } from "./clients.ts";

/** Trusts every hook that Codex finds from `cwd`, as its user would at the review. Codex itself supplies the hashes. */
export async function trustCodexHooks(sandbox, cwd) {
  const server = sandbox.start("codex", ["app-server"], { cwd, env: CLIENTS.codex.env(), stdin: "open" });
  const call = (id, method, params) => {
    server.child.stdin.write(`${JSON.stringify({ id, method, params })}\n`);
    const replies = () =>
      server
        .stdout()
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    return until(
      () => replies().find((reply) => reply.id === id),
      () => `Codex to answer ${method}: ${server.stderr()}`,
    );
  };
  await call(1, "initialize", { clientInfo: { name: "tests", version: "1" } });
  const { result } = await call(2, "hooks/list", { cwds: [cwd] });
  server.child.stdin.end();
  await server.finished;
  for (const { key, currentHash } of result.data.flatMap(({ hooks }) => hooks)) {
    addCodexTable(sandbox, `hooks.state.${JSON.stringify(key)}`, `trusted_hash = "${currentHash}"`);
  }
}
