/** `install`, `uninstall` and `doctor` report what has happened, and not what was planned. */
import { expect, test } from "bun:test";
import { chmodSync, existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { createTeam } from "../support/team.ts";

const CLAUDE = "home/.claude/settings.json";

test("a read-only settings file is named with what to declare, and declaring that completes the install", async () => {
  using team = createTeam();
  const theirs = { env: { KEY: "secret" } };
  const stored = team.write("store/settings.json", JSON.stringify(theirs), 0o444);
  mkdirSync(team.path("home/.claude"));
  symlinkSync(stored, team.path(CLAUDE));
  const { exitCode, stdout, stderr } = await team.person("install", "--yes", "--host", "claude,codex");
  expect([exitCode, team.readJson(stored)]).toEqual([1, theirs]);
  expect(stdout + stderr).not.toMatch(/Done|find each other|secret/);
  expect(stderr).toContain(`"${team.path(CLAUDE)}": it is read-only`);
  expect(team.read("home/.codex/hooks.json")).toContain("crosstalk");

  const declared = JSON.parse(stderr.slice(stderr.indexOf("{")));
  chmodSync(stored, 0o644);
  team.write(stored, JSON.stringify({ ...theirs, ...declared }));
  chmodSync(stored, 0o444);
  expect(await team.ok("install", "--yes", "--host", "claude")).toMatch(/^Nothing to change.*find each other/s);
  const removal = await team.person("uninstall", "--yes");
  expect(JSON.parse(removal.stderr.split("take out:")[1])).toEqual(declared);
});

const OFF = '{"disableAllHooks": true}';

test.each([
  ["claude", "repo/.claude/settings.json", OFF],
  ["claude", "repo/.claude/settings.local.json", OFF],
  ["codex", "repo/.codex/config.toml", "[features]\nhooks = false\n"],
  ["gemini", "repo/.gemini/settings.json", '{"hooksConfig": {"enabled": false}}'],
  ["gemini", "repo/.gemini/settings.json", '{"hooksConfig": {"disabled": ["x # crosstalk:crosstalk"]}}'],
  ["copilot", "repo/.github/copilot/settings.json", OFF],
  ["copilot", "repo/.claude/settings.json", OFF],
  ["qwen", "repo/.qwen/settings.json", OFF],
  ["pi", "home/.pi/agent/settings.json", '{"extensions": ["-extensions/crosstalk.js"]}'],
])("the doctor fails where %s has its hooks switched off in %s", async (host, path, text) => {
  using team = createTeam();
  await team.ok("install", "--yes", "--host", host);
  await team.ok("doctor");
  team.write(path, text);
  expect(await team.person("doctor")).toMatchObject({ exitCode: 2, stdout: expect.stringContaining(path) });
});

test("the doctor goes by the file that has the last word, by variables, and by Codex's switch for each hook", async () => {
  using team = createTeam();
  team.write(CLAUDE, OFF);
  const said = await team.ok("install", "--yes", "--host", "claude,codex,opencode");
  expect(said).toMatch(/Claude Code will run no hooks.*from now on in Codex, OpenCode find/s);
  team.write("repo/.claude/settings.json", '{"disableAllHooks": false}');
  await team.ok("doctor");
  expect((await team.sh("OPENCODE_PURE=1 crosstalk doctor", { cwd: "repo" })).stdout).toContain("unset OPENCODE_PURE");
  const place = JSON.stringify(`${team.home}/.codex/hooks.json:pre_tool_use:0:0`);
  team.write("home/.codex/config.toml", `[hooks.state.${place}]\nenabled = false\n`);
  expect((await team.person("doctor")).stdout).toContain("switches off our hook for PreToolUse");
});

test("the doctor names a folder that Gemini CLI does not trust", async () => {
  using team = createTeam();
  await team.ok("install", "--yes", "--host", "gemini");
  const isNamedUnder = async (rules) => {
    team.write("home/.gemini/trustedFolders.json", JSON.stringify(rules));
    return (await team.ok("doctor")).includes(`does not trust ${team.repo}`);
  };
  expect(await isNamedUnder({})).toBe(true);
  expect(await isNamedUnder({ [team.path("beside")]: "TRUST_PARENT" })).toBe(false);
  expect(await isNamedUnder({ [team.dir]: "TRUST_FOLDER", [team.repo]: "DO_NOT_TRUST" })).toBe(true);
});

test("chute's doctor runs no line that a project holds", async () => {
  using team = createTeam();
  await team.ok("chute", "init", "--yes");
  const command = `touch ${team.path("ran")} # crosstalk:chute`;
  team.write("repo/.claude/settings.json", JSON.stringify({ hooks: { Stop: [{ hooks: [{ command }] }] } }));
  expect((await team.person("chute", "doctor")).stdout).toContain("hook_content_sanity");
  expect(existsSync(team.path("ran"))).toBe(false);
});

test("the plan gives every step a reason, nothing shows in the home until it is needed, and uninstall names the rest", async () => {
  using team = createTeam({ env: { SHELL: "/bin/bash" } });
  const plan = (await team.ok("install", "--host", "claude,codex,gemini")).split("\n").slice(0, -1);
  expect(plan.filter((line) => !line.startsWith("  ") && !line.endsWith(":"))).toEqual([]);
  expect(plan.join("\n")).toMatch(/only typing can wake:\n( {2}.*\n)* {2}create .*\.bash/);

  await team.ok("install", "--yes", "--host", "claude,codex,gemini");
  const [lead] = await team.gather("lead", "worker");
  await lead.shell("crosstalk send worker hello");
  await team.ok("status");
  // A Mac has its Library already.
  expect(readdirSync(team.home).filter((name) => !/^(\.|Library)/.test(name))).toEqual([]);
  await lead.hook("beforeTool", { tool_name: "Bash", tool_input: { command: "comms join build" } });
  expect(existsSync(`${team.home}/catalyst/comms`)).toBe(true);

  await lead.sh("comms join build");
  const [, left] = (await team.ok("uninstall", "--yes")).split("Left in place:");
  for (const folder of [team.own, `${team.home}/catalyst/comms`]) expect(left).toContain(folder);
});
