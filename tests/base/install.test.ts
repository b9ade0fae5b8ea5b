import { describe, expect, test } from "bun:test";
import { existsSync, lstatSync, mkdirSync, statSync, symlinkSync } from "node:fs";
import { createSandbox } from "../support/sandbox.ts";

const CLAUDE = "home/.claude/settings.json";
const CODEX_CONFIG = "home/.codex/config.toml";
const THEIRS = {
  model: "opus",
  hooks: { Stop: [{ hooks: [{ type: "command", command: "say done" }] }] },
  permissions: { deny: ["Bash(rm:*)"] },
};

describe("hooks", () => {
  test.each([
    ["two spaces", `${JSON.stringify(THEIRS, null, 2)}\n`],
    ["tabs and no final newline", JSON.stringify(THEIRS, null, "\t")],
    ["a BOM and CRLF", `\ufeff${JSON.stringify(THEIRS, null, 4)}\n`.replaceAll("\n", "\r\n")],
  ])("go into settings saved with %s, once, and come out leaving the same bytes", async (_, text) => {
    using sandbox = createSandbox();
    sandbox.write(CLAUDE, text);
    await sandbox.run("comms", ["install"]);
    const installed = JSON.parse(sandbox.read(CLAUDE).trim());

    expect(installed).toMatchObject({ model: "opus", permissions: THEIRS.permissions });
    expect(installed.hooks.Stop.map(({ hooks }) => hooks[0].command)).toEqual([
      "say done",
      expect.stringContaining("hook --host claude"),
      expect.stringContaining("--wait"),
    ]);
    expect((await sandbox.run("comms", ["install"])).stdout).toBe("Nothing to change.\n");
    await sandbox.run("comms", ["uninstall"]);
    expect(sandbox.read(CLAUDE)).toBe(text);
  });

  test("keep a symlink and its target's mode", async () => {
    using sandbox = createSandbox();
    const target = sandbox.write("dotfiles/claude.json", "{}", 0o640);
    mkdirSync(sandbox.path("home/.claude"));
    symlinkSync("../../dotfiles/claude.json", sandbox.path(CLAUDE));
    for (const [verb, hasHooks] of [
      ["install", true],
      ["uninstall", false],
    ]) {
      await sandbox.run("comms", [verb]);
      expect([lstatSync(sandbox.path(CLAUDE)).isSymbolicLink(), statSync(target).mode & 0o777]).toEqual([true, 0o640]);
      expect("hooks" in sandbox.readJson(target)).toBe(hasHooks);
    }
  });

  test("follow a moved binary, and do nothing while it is gone", async () => {
    using sandbox = createSandbox();
    const path = "home/.gemini/settings.json";
    await sandbox.run("comms", ["install", "--host", "gemini"]);
    const fresh = sandbox.read(path);
    sandbox.write(path, fresh.replace(/(?<= )[~/][^ ]*comms(\.ts)?(?= )/g, "/gone/comms"));

    const [{ command, timeout }] = sandbox.readJson(path).hooks.AfterTool[0].hooks;
    expect([command.includes("/gone/comms"), timeout]).toEqual([true, 15_000]);
    expect(await sandbox.sh(command, { env: { PATH: "/usr/bin:/bin" } })).toMatchObject({
      exitCode: 0,
      stdout: "",
      stderr: "",
    });
    await sandbox.run("comms", ["install", "--host", "gemini"]);
    expect(sandbox.read(path)).toBe(fresh);
  });

  test("--dry-run shows the change, and a file that does not parse stops only its own client", async () => {
    using sandbox = createSandbox();
    expect((await sandbox.run("comms", ["install", "--dry-run"])).stdout).toMatch(
      /^would create .*settings\.json\n.*hook --host claude/s,
    );
    expect(existsSync(sandbox.path(CLAUDE))).toBe(false);
    sandbox.write("home/.gemini/settings.json", "{ mine");
    const refused = await sandbox.run("comms", ["install", "--host", "claude,gemini"]);
    expect(refused).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("not valid JSON") });
    expect([existsSync(sandbox.path(CLAUDE)), sandbox.read("home/.gemini/settings.json")]).toEqual([true, "{ mine"]);
  });

  test("come out beside a file that does not parse, and a project's leave the user's writable root", async () => {
    using sandbox = createSandbox();
    sandbox.write("home/.gemini/settings.json", "{ mine");
    await sandbox.run("comms", ["install", "--host", "codex", "--writable-root"]);
    await sandbox.run("comms", ["uninstall", "--scope", "project"]);
    expect(existsSync(sandbox.path(CODEX_CONFIG))).toBe(true);
    expect((await sandbox.run("comms", ["uninstall"])).exitCode).toBe(0);
    expect(existsSync(sandbox.path(CODEX_CONFIG))).toBe(false);
  });

  test("with --scope project go to the top of the repository", async () => {
    using sandbox = createSandbox();
    sandbox.repository("repo", { "src/a.txt": "" });
    const { stdout } = await sandbox.run("comms", ["install", "--scope", "project", "--host", "codex"], {
      cwd: "repo/src",
    });
    expect(sandbox.read("repo/.codex/hooks.json")).toContain("--host codex");
    expect(stdout).toMatch(/--writable-root.*trust/s);
    expect(existsSync(sandbox.path(CODEX_CONFIG))).toBe(false);
  });
});

describe("Codex's writable roots", () => {
  test.each([
    ['model = "m"\n', []],
    ["[sandbox_workspace_write] # mine\nnetwork_access = true\n\n[other]\nwritable_roots = []\n", []],
    ['[sandbox_workspace_write]\nnetwork_access = true\nwritable_roots = ["/a"]\n', ["/a"]],
    ["[sandbox_workspace_write]\r\nwritable_roots = [\r\n  '/a', # why\r\n]\r\n", ["/a"]],
    ['sandbox_workspace_write.writable_roots = ["/a"]\n', ["/a"]],
    ['sandbox_workspace_write = { network_access = true, writable_roots = ["/a"] }\n', ["/a"]],
  ])("gain and lose two stores in %j", async (text, theirs) => {
    using sandbox = createSandbox();
    sandbox.write(CODEX_CONFIG, text);
    const stores = [sandbox.path("one"), sandbox.path('t"w$&o')];
    const each = async (args) => {
      for (const store of stores)
        await sandbox.run("comms", [...args, "--host", "codex"], { env: { CATALYST_COMMS_DIR: store } });
    };
    await each(["install", "--writable-root"]);
    await each(["install", "--writable-root"]);
    expect(Bun.TOML.parse(sandbox.read(CODEX_CONFIG)).sandbox_workspace_write.writable_roots.sort()).toEqual([
      ...theirs,
      ...stores,
    ]);
    await each(["uninstall"]);
    expect(sandbox.read(CODEX_CONFIG)).toBe(text);
  });
});
