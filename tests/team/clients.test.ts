/** The clients that only the front door serves, played by their payloads. tests/hosts runs the real ones. */
import { describe, expect, test } from "bun:test";
import { existsSync, readdirSync, statSync } from "node:fs";
import { createServer } from "node:net";
import { parse } from "smol-toml";
import { ALL_HOSTS } from "../../lib/clients/all.ts";
import { parseJsonText } from "../../lib/install/json-text.ts";
import { createTeam } from "../support/team.ts";

const ALL = ALL_HOSTS.map(({ name }) => name).join();
const PATCH = "*** Begin Patch\n*** Update File: a.txt\n@@\n+x\n*** End Patch\n";

function filesIn(team) {
  const paths = readdirSync(team.home, { recursive: true }).filter((path) => !/^\.(local|bun|cache)\b/.test(path));
  return Object.fromEntries(
    paths.map((path) => [path, statSync(`${team.home}/${path}`).isFile() && team.read(`home/${path}`)]),
  );
}

const fire = async (team, host, payload) =>
  (await team.run("crosstalk", ["hook", "--host", host], { cwd: "repo", stdin: JSON.stringify(payload) })).stdout;

describe("payloads", () => {
  const usual = (tool_name, tool_input) => ({
    hook_event_name: "PreToolUse",
    session_id: crypto.randomUUID(),
    tool_name,
    tool_input,
  });
  const opencode = (tool, args) => ({
    input: { tool, sessionID: `ses_${crypto.randomUUID()}`, callID: "1" },
    output: { args },
  });
  const pi = (toolName, input) => ({
    event: { type: "tool_call", toolName, toolCallId: "1", input },
    ctx: { sessionId: crypto.randomUUID() },
  });

  test("every spelling of an edit or a command meets the guard", async () => {
    using team = createTeam();
    await (await team.join("anna")).edit("a.txt");
    const elsewhere = team.repository("other");
    const calls = [
      ["copilot", usual("Edit", PATCH)],
      ["copilot", { sessionId: "camel", toolName: "create", toolArgs: { path: `${team.repo}/a.txt` } }],
      ["qwen", { ...usual("run_shell_command", { command: "git stash", directory: team.repo }), cwd: elsewhere }],
      ["opencode", opencode("apply_patch", { patchText: PATCH })],
      ["opencode", { ...opencode("bash", { command: "git stash", workdir: team.repo }), directory: elsewhere }],
      ["pi", pi("edit", { path: "@a.txt" })],
      ["pi", pi("write", { path: "~/../repo/a.txt" })],
    ];
    for (const [host, payload] of calls)
      expect(await fire(team, host, payload), JSON.stringify(payload)).toMatch(/"deny".*anna/);
  });

  test("Copilot CLI is answered at the top level, and its subagent's prompt and stop are not its own", async () => {
    using team = createTeam();
    const agent = await team.join({ host: "copilot" });
    await team.ok("send", "copilot-1", "For the parent");
    const aside = { session_id: "helper", agent_id: "helper", parent_agent_id: agent.id };
    for (const moment of ["prompt", "afterTool", "turnEnd"]) expect((await agent.hook(moment, aside)).stdout).toBe("");
    await agent.hook("dialog", { notification_type: "shell_completed" });
    expect(agent.record().phase).toBe("busy");
    expect(JSON.parse((await agent.hook("afterTool")).stdout)).toEqual({
      additionalContext: expect.stringContaining("For the parent"),
    });
  });

  test("Qwen Code's prompt event after a round of tools is no prompt, and its socket wakes it", async () => {
    using team = createTeam();
    let heard = "";
    const server = createServer((socket) => socket.on("data", (chunk) => (heard += chunk))).listen(team.path("q.sock"));
    try {
      const env = { QWEN_CODE_MESSAGING_SOCKET: team.path("q.sock"), QWEN_CODE_MESSAGING_TOKEN: "made-up" };
      const agent = await team.join({ host: "qwen", env });
      await agent.hook("interrupt", { notification_type: "idle_prompt" });
      await agent.prompt("");
      expect(agent.record().phase).toBe("idle");
      await team.ok("send", "qwen-1", "A peer's words");
      await team.until(() => heard.split("\n").length === 3);
      expect(
        heard
          .trim()
          .split("\n")
          .map((line) => JSON.parse(line)),
      ).toMatchObject([
        { msgV: 1, type: "auth", token: "made-up" },
        { msgV: 1, type: "user", toSessionId: agent.id, message: { content: expect.stringMatching(/^\[crosstalk\]/) } },
      ]);
      expect(heard).not.toContain("peer's words");
      await agent.end();
    } finally {
      server.close();
    }
  });
});

describe("install", () => {
  test("with --allow and --mcp wires all seven, once, and uninstall leaves every byte and folder as it was", async () => {
    using team = createTeam();
    const opencode = "home/.config/opencode/opencode.jsonc";
    team.write(opencode, '\ufeff{\r\n\t// Mine\r\n\t"permission": "ask",\r\n}');
    team.write("home/.codex/config.toml", '[mcp_servers.mine]\ncommand = "x" # no final newline');
    team.write("home/.copilot/settings.json", '{"experimental": false}');
    team.write("home/.pi/agent/mcp.json", '{"mcpServers": {}}');
    const before = filesIn(team);

    const flags = ["--yes", "--allow", "--mcp", "--host", ALL];
    expect(await team.ok("install", ...flags)).toContain("Copilot CLI's extensions");
    expect(await team.ok("install", ...flags)).toStartWith("Nothing to change");
    expect(parseJsonText(team.read(opencode).slice(1)).permission).toMatchObject({
      "*": "ask",
      bash: { "crosstalk send *": "allow" },
    });
    expect(team.readJson("home/.copilot/settings.json")).toEqual({
      experimental: false,
      enabledFeatureFlags: { EXTENSIONS: true },
    });
    const { checks, blockers } = JSON.parse(await team.ok("doctor", "--json"));
    expect(blockers).toBe(0);
    expect(checks.filter(({ name, severity }) => name.endsWith("_mcp") && severity === "OK")).toHaveLength(7);

    await team.ok("uninstall", "--yes");
    expect(filesIn(team)).toEqual(before);
  });

  test("takes out what Codex has added under our server, and nothing after it", async () => {
    using team = createTeam();
    const config = "home/.codex/config.toml";
    await team.ok("install", "--yes", "--mcp", "--host", "codex");
    team.write(
      config,
      `${team.read(config)}\n[mcp_servers.crosstalk.tools.send]\napproval_mode = "approve"\n\n# Mine\n[tui]\nx = 1\n`,
    );
    await team.ok("uninstall", "--yes");
    expect(parse(team.read(config))).toEqual({ tui: { x: 1 } });
    expect(team.read(config)).toContain("# Mine");
  });

  test("leaves the user's own plugin, server and refusal of extensions alone, and says so", async () => {
    using team = createTeam();
    team.write("home/.pi/agent/extensions/crosstalk.js", "export default () => {};\n");
    team.write("home/.copilot/settings.json", '{"enabledFeatureFlags": {"EXTENSIONS": false}}');
    team.write("home/.copilot/mcp-config.json", '{"mcpServers": {"crosstalk": {"command": "mine"}}}');
    const before = filesIn(team);
    const { exitCode, stdout, stderr } = await team.person("install", "--yes", "--mcp");
    expect({ exitCode, stderr }).toEqual({ exitCode: 1, stderr: expect.stringContaining('crosstalk.js" is not ours') });
    expect(stdout).toMatch(/cannot wake GitHub Copilot CLI[\s\S]*server called crosstalk already/);
    expect(filesIn(team)).toMatchObject(before);
    expect((await team.person("doctor")).stdout).toMatch(/WARN +copilot_waking/);
    await team.ok("uninstall", "--yes");
    expect(filesIn(team)).toEqual(before);
  });

  test("a program that is gone or broken blocks no tool, and the doctor names it", async () => {
    using team = createTeam();
    await team.ok("install", "--yes", "--host", "copilot,opencode");
    const broken = team.script("broken", "exit 1");
    const [{ command }] = team.readJson("home/.copilot/hooks/crosstalk.json").hooks.PreToolUse;
    expect(await team.sh(command.replace(/\S+(?= (--no-env-file|hook) )/, broken))).toMatchObject({
      exitCode: 0,
      stdout: "",
    });

    const plugin = "home/.config/opencode/plugins/crosstalk.js";
    team.write(plugin, team.read(plugin).replaceAll("[ ! -e ", "[ ! -e /gone/").replaceAll("$d/", "$d/gone-"));
    const script = `const hooks = await (await import(process.argv[1])).Crosstalk({ client: {}, directory: "/" });
      await hooks["tool.execute.before"]({ tool: "bash", sessionID: "ses_1" }, { args: { command: "ls" } });`;
    const copy = team.write("plugin.mjs", team.read(plugin));
    expect(await team.run("node", ["--input-type=module", "-e", script, copy])).toMatchObject({
      exitCode: 0,
      stderr: "",
    });
    expect((await team.person("doctor")).stdout).toMatch(/BLOCKER opencode_hooks: .*finds no crosstalk/);
  });

  test("the three programs' own installers pass these clients by, and their shells are a person's", async () => {
    using team = createTeam();
    for (const client of ["copilot", "opencode", "pi", "qwen"]) team.script(client, "exit 1");
    for (const words of [
      ["comms", "install"],
      ["watch-hooks", "install"],
      ["chute", "setup", "--yes", "--no-profile"],
    ]) {
      expect(await team.person(...words)).toMatchObject({ exitCode: 0 });
    }
    for (const folder of [
      "home/.copilot",
      "home/.config/opencode",
      "home/.pi",
      "home/.qwen",
      "repo/.github",
      "repo/.qwen",
    ]) {
      expect(existsSync(team.path(folder)), folder).toBe(false);
    }
    const named = await team.run("crosstalk", ["name"], { cwd: "repo", env: { PI_SESSION_ID: "unserved" } });
    expect(named.stdout).toBe("pat\n");
  });
});
