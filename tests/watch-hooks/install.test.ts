import { expect, test } from "bun:test";
import { existsSync, lstatSync, rmSync, statSync, symlinkSync } from "node:fs";
import { createWorld } from "./world.ts";

const SETTINGS = "home/.claude/settings.json";
const OWN = `${JSON.stringify({ model: "opus", hooks: { Stop: [{ hooks: [{ type: "command", command: "say done" }] }] } }, null, 4)}\n`;

test("install is repeatable, and uninstall gives back the file, its mode and its symlink", async () => {
  using world = createWorld();
  world.write("home/.claude/keep", "");
  symlinkSync(world.write("dotfiles/claude.json", OWN, 0o640), world.path(SETTINGS));
  expect((await world.person("install", "--host", "claude", "--dry-run")).stdout).toContain("would update");
  expect(world.read(SETTINGS)).toBe(OWN);

  await world.person("install", "--host", "claude");
  expect(world.readJson(SETTINGS).hooks.Stop).toHaveLength(3);
  expect(world.read("home/.claude/commands/mw-send.md")).not.toContain("$ARGUMENTS");
  expect((await world.person("install", "--host", "claude")).stdout).toBe("Nothing to change.\n");

  await world.person("uninstall");
  expect(world.read(SETTINGS)).toBe(OWN);
  expect(lstatSync(world.path(SETTINGS)).isSymbolicLink()).toBe(true);
  expect(statSync(world.path(SETTINGS)).mode & 0o777).toBe(0o640);
  expect(existsSync(world.path("home/.claude/commands/mw-send.md"))).toBe(false);
});

test("an installed hook runs, does nothing once its program is gone, and follows it to a new place", async () => {
  using world = createWorld();
  const path = "home/.gemini/settings.json";
  const install = () => world.person("install", "--host", "gemini");
  const fire = () =>
    world.sh(
      world.readJson(path).hooks.SessionStart[0].hooks[0].command,
      world.session({ host: "gemini" }).hookCommand("start").options,
    );
  await install();
  const installed = world.read(path);
  world.write(path, installed.replaceAll(/\/watch-hooks(?=[ .'])/g, "/moved-away"));
  for (const program of ["watch-hooks", "crosstalk"]) rmSync(`${world.bin}/${program}`);
  expect(await fire()).toMatchObject({ exitCode: 0, stdout: "", stderr: "" });
  expect(world.list("sessions")).toEqual([]);

  await install();
  expect(world.read(path)).toBe(installed);
  await fire();
  expect(world.list("sessions")).toHaveLength(1);
});

test.each([
  [SETTINGS, "{ not json", "not valid JSON"],
  ["home/.claude/commands/mw-send.md", "My own command", "is not ours"],
])("install refuses to replace %s, and goes on with the other clients", async (path, content, reason) => {
  using world = createWorld();
  world.write(path, content);
  expect(await world.person("install", "--host", "codex,claude")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining(reason),
  });
  expect(world.read(path)).toBe(content);
  expect(existsSync(world.path("home/.codex/hooks.json"))).toBe(true);
});

test("for Codex, install leaves trust to the user and adds the writable root only when asked", async () => {
  using world = createWorld();
  expect((await world.person("install", "--host", "codex")).stdout).toMatch(/--writable-root[\s\S]*trust/);
  expect(existsSync(world.path("home/.codex/config.toml"))).toBe(false);
  await world.person("install", "--host", "codex", "--writable-root");
  expect(Bun.TOML.parse(world.read("home/.codex/config.toml"))).toEqual({
    sandbox_workspace_write: { writable_roots: [world.own, world.state] },
  });
});
