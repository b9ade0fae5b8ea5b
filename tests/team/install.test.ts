import { describe, expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { parse as parseJsonc } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { ROOT } from "../support/sandbox.ts";
import { createTeam } from "../support/team.ts";
import { until } from "../support/until.ts";

const [CLAUDE, GEMINI] = ["home/.claude/settings.json", "home/.gemini/settings.json"];
const [CODEX_HOOKS, CODEX_CONFIG] = ["home/.codex/hooks.json", "home/.codex/config.toml"];
const THREE = ["--host", "claude,codex,gemini"];

function filesIn(folder) {
  const paths = readdirSync(folder, { recursive: true }).filter((path) => statSync(`${folder}/${path}`).isFile());
  return Object.fromEntries(paths.map((path) => [path, readFileSync(`${folder}/${path}`, "utf8")]));
}

describe("crosstalk install", () => {
  test("wires three clients, passes the doctor, and is taken back byte for byte", async () => {
    using team = createTeam({ env: { SHELL: "/bin/bash" } });
    team.write(CLAUDE, '{"permissions": {"allow": ["Bash(ls:*)", "Bash(crosstalk send:*)"]}, "hooks": {}}');
    team.write(GEMINI, '{\r\n  // Mine\r\n  "tools": ["a", "b"], /* too */\r\n}\r\n');
    team.write(CODEX_CONFIG, 'model = "x" # mine\n');
    team.write("home/.bashrc", "alias l=ls");
    const before = filesIn(team.home);
    expect((await team.person("doctor")).exitCode).toBe(2);
    expect(await team.ok("install", "--dry-run", ...THREE)).toContain("would update");
    expect(await team.ok("install", ...THREE)).toContain("Nothing was changed");
    expect(filesIn(team.home)).toEqual(before);

    await team.ok("install", "--yes", "--allow", ...THREE);
    const claude = team.readJson(CLAUDE);
    expect(claude.permissions.allow).toContain("Bash(crosstalk reply:*)");
    expect(claude.permissions.allow.join()).not.toMatch(/with-lock|restore|comms|crosstalk:/);
    expect(claude.sandbox).toEqual({ filesystem: { allowWrite: [team.own, `${team.home}/catalyst/comms`] } });
    expect(parseToml(team.read(CODEX_CONFIG)).sandbox_workspace_write.writable_roots).toContain(team.own);
    expect(Object.values(team.readJson(CODEX_HOOKS).hooks).map((groups) => groups.length)).toEqual(Array(9).fill(1));
    expect(parseJsonc(team.read(GEMINI)).hooks.AfterTool).toHaveLength(1);
    expect(JSON.parse(await team.ok("doctor", "--json")).blockers).toBe(0);
    expect(await team.ok("install", "--yes", "--allow", ...THREE)).toStartWith("Nothing to change.");
    expect(team.git("repo", "status", "--porcelain", "--ignored")).toBe("");

    await team.ok("uninstall", "--yes");
    expect(filesIn(team.home)).toEqual(before);
  });

  test("--dry-run shows the lines that it would add, and none of the user's", async () => {
    using team = createTeam();
    const settings = { permissions: { allow: ["Bash(mine:*)"] }, model: "mine", env: { MINE: "1" } };
    team.write(CLAUDE, JSON.stringify(settings, null, 2));
    const plan = await team.ok("install", "--dry-run", "--allow", "--host", "claude");
    expect(plan).toMatch(/^ {2}\+ +"Bash\(crosstalk send:\*\)"[\s\S]*^ {2}\+ +"SessionStart"/m);
    expect(plan).not.toMatch(/mine|^ {2}- /im);
  });

  test("replaces the user-level hooks of the three programs", async () => {
    using team = createTeam();
    await team.sh("comms install --host claude && watch-hooks install --host claude");
    await team.ok("install", "--yes", "--host", "claude");
    expect(new Set(team.read(CLAUDE).match(/# crosstalk:[\w-]+/g))).toEqual(new Set(["# crosstalk:crosstalk"]));
  });

  test("loses no edit that is made while it asks", async () => {
    using team = createTeam();
    team.write(CLAUDE, "{}");
    const install = team.start("crosstalk", ["install", "--host", "claude"], { stdin: "open" });
    await until(() => install.stderr().includes("[y/N]"));
    team.write(CLAUDE, '{"model": "opus"}');
    install.child.stdin.end("y\n");
    expect(await install.finished).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("has changed") });
    expect(team.read(CLAUDE)).toBe('{"model": "opus"}');
  });

  test("goes on past one client's unreadable file, and names it", async () => {
    using team = createTeam();
    team.write(GEMINI, '{"half": ');
    const { exitCode, stderr } = await team.person("install", "--yes", ...THREE);
    expect([exitCode, stderr]).toEqual([1, expect.stringContaining(GEMINI)]);
    expect([team.read(GEMINI), team.read(CLAUDE)]).toEqual(['{"half": ', expect.stringContaining("crosstalk")]);
  });

  test("never moves a Codex hook of the user's, whose trust goes by position", async () => {
    using team = createTeam();
    await team.sh("comms install --host codex && watch-hooks install --host codex");
    const [settings, theirs] = [team.readJson(CODEX_HOOKS), { hooks: [{ type: "command", command: "say done" }] }];
    const at = settings.hooks.Stop.push(theirs) - 1;
    team.write(CODEX_HOOKS, JSON.stringify(settings));
    for (const verb of ["install", "uninstall", "install", "uninstall"]) {
      await team.ok(verb, "--yes", "--host", "codex");
      expect(team.readJson(CODEX_HOOKS).hooks.Stop.slice(at)).toEqual([theirs]);
    }
    expect(existsSync(team.path(CODEX_CONFIG))).toBe(false);
  });

  test("leaves a policy and an MCP server of the user's that bear our name, even with its list lost", async () => {
    using team = createTeam();
    team.write("home/.gemini/policies/crosstalk.toml", "# Mine\n");
    team.write(GEMINI, '{"mcpServers": {"crosstalk": {"command": "crosstalk", "args": ["mcp", "--cwd", "/x"]}}}');
    const before = filesIn(team.home);
    const { exitCode, stderr } = await team.person("install", "--yes", "--allow", "--mcp", "--host", "gemini");
    expect([exitCode, stderr]).toEqual([1, expect.stringContaining('crosstalk.toml" is not ours')]);
    rmSync(`${team.home}/.local/share/crosstalk/installed.json`);
    await team.ok("uninstall", "--yes");
    expect(filesIn(team.home)).toEqual(before);
  });

  test("install.sh neither replaces nor runs another program that has one of our names", async () => {
    using team = createTeam();
    team.write("release/crosstalk", "#!/bin/sh\necho crosstalk 1.0.0\n", 0o755);
    const pack = 'tar czf "$0" crosstalk && { sha256sum "$0" || shasum -a 256 "$0"; } >checksums.txt';
    await team.run("sh", ["-c", pack, `crosstalk-1.0.0-${process.platform}-${process.arch}.tar.gz`], {
      cwd: "release",
    });
    team.write("to/comms", "#!/bin/sh\ntouch to/ran\n", 0o755);
    const installer = (...flags) => team.run("sh", [`${ROOT}/install.sh`, "--from", "release", "--to", "to", ...flags]);
    expect(await installer()).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("another program") });
    await installer("--uninstall");
    expect(filesIn(team.path("to"))).toEqual({ comms: "#!/bin/sh\ntouch to/ran\n" });
  });

  test("on macOS, makes no .bash_profile that would hide .profile", async () => {
    using team = createTeam();
    const profile = team.write("home/.profile", "export A=1\n");
    const script = `Object.defineProperty(process, "platform", { value: "darwin" });
      console.log(require(process.argv[1]).defaultProfile({ SHELL: "/bin/bash" }))`;
    const { stdout } = await team.run(process.execPath, ["-e", script, `${ROOT}/lib/install/shims.ts`]);
    expect(stdout.trim()).toBe(profile);
  });

  test("is taken out of every folder that a client's variable has named", async () => {
    using team = createTeam();
    const before = filesIn(team.home);
    await team.sh("crosstalk install --yes --allow && CLAUDE_CONFIG_DIR=~/work crosstalk install --yes --allow --mcp");
    expect(team.read("home/work/settings.json")).toContain("crosstalk:crosstalk");
    await team.ok("uninstall", "--yes");
    expect(filesIn(team.home)).toEqual(before);
  });

  test("loses nothing to the uninstallers of the three programs", async () => {
    using team = createTeam();
    await team.ok("install", "--yes", ...THREE);
    const before = filesIn(team.home);
    await team.sh("comms uninstall; watch-hooks uninstall");
    expect(filesIn(team.home)).toEqual(before);
  });

  test("does not take its own store for a sign of Claude Code, nor offer --allow twice", async () => {
    using team = createTeam();
    team.write(CODEX_CONFIG, "");
    team.write(GEMINI, "{}");
    await team.ok("install", "--yes", "--allow");
    expect(await team.ok("doctor")).not.toContain("claude_hooks");
    expect(await team.ok("install", "--yes")).not.toMatch(/Claude Code|--allow/);
  });

  test("says what to add to a valid config.toml that it cannot edit", async () => {
    using team = createTeam();
    team.write(CODEX_CONFIG, 'mcp_servers = { other = { command = "x" } }\n');
    const { stderr } = await team.person("install", "--yes", "--mcp", "--host", "codex");
    expect(parseToml(/safely: add (.*) to mcp_servers by hand\n$/.exec(stderr)[1]).crosstalk.args).toContain("mcp");
  });

  test("the doctor names a permission profile that ignores the roots, and a plugin that is still on", async () => {
    using team = createTeam();
    team.write(CODEX_CONFIG, 'default_permissions = "strict"\n');
    team.write(CLAUDE, '{"enabledPlugins": {"multi-agent-watch@local": true}}');
    await team.ok("install", "--yes", "--host", "claude,codex");
    const { exitCode, stdout } = await team.person("doctor");
    expect(exitCode).toBe(2);
    expect(stdout).toContain("[permissions.strict.filesystem]");
    expect(stdout).toContain("plugin disable multi-agent-watch@local");
  });
});

describe("in a project", () => {
  test("setup hides no AGENTS.md, writes no path of this machine, and replaces agentchute's hooks", async () => {
    using team = createTeam({ files: { "AGENTS.md": "Use tabs.\n" } });
    const theirs = {
      Stop: [{ hooks: [{ type: "command", command: `$\{AGENTCHUTE_BIN:-agentchute} turn-end --json` }] }],
    };
    team.write("repo/.claude/settings.json", JSON.stringify({ hooks: theirs }));
    await team.ok("chute", "setup", "--yes", "--wrappers", "claude-code");
    const text = team.read("repo/.claude/settings.json");
    expect(existsSync(team.path("repo/CLAUDE.md"))).toBe(false);
    expect(text).not.toMatch(/turn-end|"\/(?!\*)| \/(?!bin\/sh|\*)/);
    const [{ command }] = JSON.parse(text).hooks.Stop[0].hooks;
    expect(await team.run("/bin/sh", ["-c", command], { env: { PATH: "/usr/bin:/bin" } })).toMatchObject({
      exitCode: 0,
      stdout: "",
      stderr: "",
    });
  });

  test.each([
    ["Copilot CLI", { COPILOT_PROJECT_DIR: "/" }, {}],
    ["Cursor", {}, { cursor_version: "2.0" }],
  ])("a hook for Claude Code that %s runs returns at once and consumes nothing", async (_, env, fields) => {
    using team = createTeam();
    const agent = await team.join();
    await team.ok("send", "claude-1", "Unseen");
    for (const program of ["crosstalk", "comms", "chute", "watch-hooks"]) {
      for (const flags of [[], ["--wait"]]) {
        const result = await team.run(program, ["hook", "--host", "claude", ...flags], {
          env,
          stdin: agent.payload("prompt", fields),
        });
        expect(result).toMatchObject({ exitCode: 0, stdout: "", stderr: "" });
      }
    }
    expect(await agent.news()).toContain("Unseen");
  });
});
