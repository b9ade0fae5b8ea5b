import { describe, expect, test } from "bun:test";
import { closeSync, existsSync, openSync } from "node:fs";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { HARMLESS_COMMANDS } from "../../lib/team/install.ts";
import { commandOf } from "../support/sandbox.ts";
import { createTeam } from "../support/team.ts";

/** The SDK's own client, on a server in the team's repository. Use with `await using`. */
async function connect(team, env = {}, options = {}) {
  const [command, ...args] = [...commandOf("crosstalk"), "mcp"];
  const transport = new StdioClientTransport({
    command,
    args,
    cwd: team.repo,
    env: { ...team.env, ...env },
    stderr: "ignore",
  });
  const client = new Client({ name: "tests", version: "1" }, options);
  await client.connect(transport);
  return {
    client,
    pid: transport.pid,
    async call(name, given = {}, _meta = undefined) {
      const { content, isError } = await client.callTool({ name, arguments: given, _meta });
      return { text: content.map(({ text }) => text).join("\n"), isError };
    },
    [Symbol.asyncDispose]: () => client.close(),
  };
}

/** What a client writes to make one call, after which it closes the pipe. */
function scriptOf(name, given) {
  const hello = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "tests", version: "1" } };
  const messages = [
    { id: 1, method: "initialize", params: hello },
    { method: "notifications/initialized" },
    { id: 2, method: "tools/call", params: { name, arguments: given } },
  ];
  return messages.map((message) => `${JSON.stringify({ jsonrpc: "2.0", ...message })}\r\n`).join("");
}

const liveNames = async (team) =>
  JSON.parse(await team.ok("status", "--json")).agents.flatMap(({ name, state }) => (state === "ended" ? [] : name));

describe("crosstalk mcp", () => {
  test.each(["legacy", "auto"])("lists only harmless commands, in under 4,000 bytes (%s handshake)", async (mode) => {
    using team = createTeam();
    await using server = await connect(team, { CROSSTALK_NAME: "desk" }, { versionNegotiation: { mode } });
    const list = await server.client.listTools();
    const names = list.tools.map(({ name }) => name);
    expect(names).toEqual(expect.arrayContaining(["send", "inbox", "reply", "status", "claim"]));
    expect(HARMLESS_COMMANDS).toEqual(expect.arrayContaining(names));
    expect(Object.keys(list.tools[0].inputSchema.properties)).toEqual(["to", "text", "ask", "after", "no-wake"]);
    expect(Buffer.byteLength(JSON.stringify({ jsonrpc: "2.0", id: 1, result: list }))).toBeLessThan(4000);
    expect((await server.call("name")).text).toBe("desk");
  });

  test("enrols an agent that asks, is told of mail by any result, answers, claims, and ends with it", async () => {
    using team = createTeam();
    const anna = await team.join("anna");
    const server = await connect(team, { CROSSTALK_NAME: "desk" });
    const [id] = (await anna.ok("send", "desk", "Which port?", "--ask")).split(" ");

    const status = await server.call("status");
    expect(status.text).toMatch(/anna[\s\S]*You have mail: 1 unread/);
    expect(await server.call("send", { to: "ana", text: "Hi" })).toEqual({
      isError: true,
      text: expect.stringMatching(/"anna"[\s\S]*You have mail/),
    });
    expect((await server.call("inbox")).text).toContain("Which port?");
    const reply = await server.call("reply", { id, text: "8080" });
    expect(reply).toMatchObject({ isError: false, text: expect.not.stringContaining("You have") });
    expect(await anna.news()).toMatch(/desk answers[\s\S]*8080/);

    expect(await server.call("claim", { glob: "a.txt", why: "tidying" })).toMatchObject({ isError: false });
    expect((await anna.edit("a.txt")).refusal).toContain("desk");
    await server.client.close();
    await team.until(async () => (await liveNames(team)).join() === "anna");
    expect((await anna.edit("a.txt")).refusal).toBe("");
  });

  test("takes every value as text, and refuses what it does not offer", async () => {
    using team = createTeam();
    const anna = await team.join("anna");
    await using server = await connect(team);
    const texts = ["-", "--", "--as=anna", "$(touch made) `touch made`", "é".repeat(100_000)];
    for (const text of texts) expect(await server.call("send", { to: "anna", text })).toMatchObject({ isError: false });
    const read = async () => JSON.parse(await anna.ok("inbox", "--json")).map(({ from, body }) => [from, body]);
    expect([...(await read()), ...(await read())]).toEqual(texts.map((text) => ["mcp-1", text]));
    expect(existsSync(team.path("repo/made"))).toBe(false);
    expect((await server.call("summary", { text: "--help" })).text).toEndWith(": --help");

    for (const [name, given, remedy] of [
      ["send", { to: "--as=anna", text: "Hi" }, "--as=anna"],
      ["send", { to: "anna" }, 'Missing "text"'],
      ["send", { to: "anna", text: "Hi", ask: "maybe" }, "true or false"],
      ["send", { to: "anna", text: "x".repeat(4 * 1024 * 1024 + 1) }, "4 MiB"],
      ["inbox", { as: "anna" }, 'Unknown parameter "as"'],
      ["claim", { glob: ["a.txt"], for: "soon" }, "such as 90s"],
    ]) {
      expect(await server.call(name, given)).toEqual({ isError: true, text: expect.stringContaining(remedy) });
    }
    await expect(server.call("with-lock")).rejects.toThrow("Unknown tool");
    expect(await read()).toEqual([]);
  });

  test.each(["claude", "gemini", "opencode"])(
    "acts as the agent of the %s that started it, after /clear too",
    async (host) => {
      using team = createTeam();
      const [anna, lead] = [await team.join("anna"), await team.join({ host })];
      const [env, { name }] = [lead.shellEnv(), lead.record()];
      await lead.stop();
      lead.id = crypto.randomUUID();
      await lead.start("clear");
      const { stdout } = await lead.client.run("crosstalk mcp", {
        cwd: team.dir,
        env,
        stdin: scriptOf("send", { to: "anna", text: "Hi" }),
      });
      expect(JSON.parse(stdout.trim().split("\n")[1]).result.isError).toBe(false);
      expect(await anna.news()).toContain(`${name} writes`);
      expect((await liveNames(team)).sort()).toEqual(["anna", name]);
    },
  );

  test("under Codex's daemon, acts as the session that each call names, and keeps mail from a subagent", async () => {
    using team = createTeam();
    await team.ok("install", "--yes", "--host", "codex");
    const client = team.startClient("codex", ["app-server"]);
    const agents = [await team.join({ host: "codex", client }), await team.join({ host: "codex", client })];
    await using server = await connect(team);
    const metaOf = ({ id }, thread_id = id) => ({ "x-codex-turn-metadata": { session_id: id, thread_id } });
    expect((await server.call("name", {}, metaOf(agents[1]))).text).toBe("codex-2");
    expect((await server.call("name", {}, metaOf(agents[0]))).text).toBe("codex-1");
    expect(await server.call("inbox", {}, metaOf(agents[0], "other"))).toMatchObject({ isError: true });
    expect((await liveNames(team)).sort()).toEqual(["codex-1", "codex-2"]);
  });

  test.each(["killed", "cancelled"])("keeps the mail of an inbox call that is %s unanswered", async (fate) => {
    using team = createTeam();
    const anna = await team.join("anna");
    // A client that has stopped reading, whose pipe the lists fill.
    await team.sh("mkfifo answers");
    const stdout = openSync(team.path("answers"), "r+");
    using _closing = { [Symbol.dispose]: () => closeSync(stdout) };
    const env = { CROSSTALK_NAME: "desk" };
    const server = team.start("crosstalk", ["mcp"], { cwd: team.repo, env, stdin: "open", stdout });
    const write = (message) => server.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
    server.child.stdin.write(scriptOf("name", {}));
    await team.until(async () => (await liveNames(team)).includes("desk"));
    await anna.ok("send", "desk", "Do not lose this");
    for (let id = 10; id < 50; id++) write({ id, method: "tools/list" });
    write({ id: 3, method: "tools/call", params: { name: "inbox" } });

    const hasFile = async (pattern) => pattern.test((await team.sh("find home")).stdout);
    await team.until(() => hasFile(/\/(\.claimed-\w+|archive)\/.*\.md$/m));
    if (fate === "cancelled") write({ method: "notifications/cancelled", params: { requestId: 3 } });
    else server.kill("SIGKILL");
    await team.until(async () => !(await hasFile(/\.claimed-\w+\.lock$/m)));
    server.kill("SIGKILL");
    await team.until(async () => !(await liveNames(team)).includes("desk"));

    await using next = await connect(team, env);
    expect((await next.call("inbox")).text).toContain("Do not lose this");
    expect((await next.call("inbox")).text).toBe("No unread mail.");
  });

  test("brings an agent without hooks the other programs' news, once", async () => {
    using team = createTeam();
    const anna = await team.join("anna");
    await using server = await connect(team, { CROSSTALK_NAME: "desk" });
    await anna.ok("watch-hooks", "send", "desk", "Mind the lockfile");
    const { text } = await server.call("inbox");
    expect(text).toContain("Mind the lockfile");
    expect(text).toMatch(/Your name is desk\..*call the inbox tool/);
    expect(text).not.toContain("Shell:");
    expect((await server.call("inbox")).text).toBe("No unread mail.");
  });

  test("frees its name when it is killed, and says so when crosstalk is off", async () => {
    using team = createTeam();
    await using first = await connect(team, { CROSSTALK_NAME: "desk" });
    await team.ok("send", "desk", "For the role");
    process.kill(first.pid, "SIGKILL");
    await team.until(async () => (await liveNames(team)).length === 0);
    await using second = await connect(team, { CROSSTALK_NAME: "desk" });
    expect((await second.call("inbox")).text).toContain("For the role");

    await using silenced = await connect(team, { CROSSTALK: "off" });
    expect(await silenced.call("status")).toEqual({ isError: true, text: expect.stringContaining("CROSSTALK is off") });
  });
});
