/** Installed hooks, after the ordinary ways in which a program or a home moves. */
import { beforeAll, expect, test } from "bun:test";
import { copyFileSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { runBun } from "../../scripts/toolchain.ts";
import { ROOT } from "../support/sandbox.ts";
import { createBareSandbox, expectAgentsMeet, fireInstalled } from "./user.ts";

beforeAll(() => void runBun([`${ROOT}/scripts/build.ts`]));

function place(sandbox, path) {
  mkdirSync(dirname(sandbox.path(path)), { recursive: true });
  copyFileSync(`${ROOT}/dist/crosstalk`, sandbox.path(path));
  return sandbox.path(path);
}

/** A sandbox whose clients were wired by a binary at `path`, which is not on PATH. */
async function createWired(path, hosts = "claude") {
  const sandbox = createBareSandbox();
  sandbox.repository();
  sandbox.env.SHELL = "/bin/bash";
  expect((await sandbox.run(place(sandbox, path), ["install", "--yes", "--host", hosts])).exitCode).toBe(0);
  return sandbox;
}

const withFirst = (sandbox, ...folders) => ({ PATH: [...folders, sandbox.env.PATH].join(":") });

test("settings and a profile that are synced to a home of another name work there", async () => {
  using sandbox = await createWired("home/my tools/crosstalk", "claude,gemini");
  const HOME = sandbox.path("other");
  renameSync(sandbox.home, HOME);
  expect(await fireInstalled(sandbox, "first", "SessionStart", { HOME })).toBe("");
  expect(readdirSync(`${HOME}/.local/state/crosstalk/agents/recent`)).toEqual(["first.json"]);
  await expectAgentsMeet(sandbox, { HOME, ...withFirst(sandbox, `${HOME}/my tools`) });
  expect((await sandbox.sh(". ~/.bashrc; command -v gemini", { env: { HOME } })).stdout).toStartWith(HOME);
});

test("hooks follow a package manager's link to a new version, though the old one stays", async () => {
  using sandbox = createBareSandbox();
  sandbox.repository();
  const link = `${sandbox.bin}/crosstalk`;
  symlinkSync(place(sandbox, "store/1/crosstalk"), link);
  await sandbox.sh("crosstalk install --yes --mcp --host claude");
  expect(sandbox.readJson("home/.claude.json").mcpServers.crosstalk.command).toBe(link);
  rmSync(link);
  symlinkSync(place(sandbox, "store/2/crosstalk"), link);
  rmSync(sandbox.path("store/1/crosstalk"));
  sandbox.write("store/1/crosstalk", "#!/bin/sh\nexit 3\n", 0o755);
  await expectAgentsMeet(sandbox);
});

test.each(["sh", "bash", "zsh", "fish"].filter((shell) => Bun.which(shell)))(
  "under %s, a hook finds a program that has moved",
  async (shell) => {
    using sandbox = await createWired("first/crosstalk", "codex");
    renameSync(sandbox.path("first"), sandbox.path("it's moved"));
    const [{ command }] = sandbox.readJson("home/.codex/hooks.json").hooks.SessionStart[0].hooks;
    const stdin = JSON.stringify({ session_id: "one", hook_event_name: "SessionStart" });
    await sandbox.run(Bun.which(shell), ["-c", command], {
      stdin,
      env: withFirst(sandbox, sandbox.path("it's moved")),
    });
    expect(existsSync(`${sandbox.own}/agents/recent/one.json`)).toBe(true);
  },
);

test("a shim finds a program that has moved, and else starts the client itself", async () => {
  using sandbox = await createWired("first/crosstalk", "gemini");
  sandbox.script("gemini", "echo the client");
  rmSync(sandbox.path("first"), { recursive: true });
  const start = async () => (await sandbox.sh(". ~/.bashrc; gemini 'a b'")).stdout;
  expect(await start()).toBe("the client\n");
  sandbox.script("crosstalk", 'for last; do :; done; echo "$1 $last"');
  expect(await start()).toBe("shims a b\n");
});

test("no hook runs a program in the repository, and with none elsewhere it is silent", async () => {
  using sandbox = await createWired("first/crosstalk");
  await sandbox.sh(`${sandbox.path("first/crosstalk")} chute setup --yes --wrappers claude-code`, { cwd: "repo" });
  expect(sandbox.read("repo/.claude/settings.json")).toContain("crosstalk:chute");
  for (const path of ["crosstalk", "bin/crosstalk", "chute", "bin/chute"])
    sandbox.write(`repo/${path}`, `#!/bin/sh\ntouch ${sandbox.path("ran")}\n`, 0o755);
  symlinkSync("repo", sandbox.path("link"));
  const planted = ["", ".", "bin", sandbox.path("repo/bin"), sandbox.path("link/bin")];
  rmSync(sandbox.path("first"), { recursive: true });
  expect(await fireInstalled(sandbox, "one", "SessionStart", withFirst(sandbox, ...planted))).toBe("");

  place(sandbox, "home/.local/bin/crosstalk");
  await fireInstalled(sandbox, "two", "SessionStart", withFirst(sandbox, ...planted));
  expect([readdirSync(`${sandbox.own}/agents/recent`), existsSync(sandbox.path("ran"))]).toEqual([["two.json"], false]);
});

test("a home that is a repository of dotfiles hides no program", async () => {
  using sandbox = await createWired("first/crosstalk");
  sandbox.git("home", "init", "-q");
  rmSync(sandbox.path("first"), { recursive: true });
  place(sandbox, "home/.local/bin/crosstalk");
  expect((await sandbox.sh("~/.local/bin/crosstalk doctor", { cwd: "home" })).stdout).toContain("Blockers: 0");
});

test("the doctor runs the line, and says when it finds no program or cannot start it", async () => {
  using sandbox = await createWired("first/crosstalk");
  const other = place(sandbox, "second/crosstalk");
  rmSync(sandbox.path("first/crosstalk"));
  const failing = (text) => ({ exitCode: 2, stdout: expect.stringContaining(text) });
  expect(await sandbox.run(other, ["doctor"])).toMatchObject(failing("finds no crosstalk"));
  expect((await sandbox.run(other, ["doctor"], { env: withFirst(sandbox, dirname(other)) })).exitCode).toBe(0);
  sandbox.write("first/crosstalk", "#!/bin/sh\necho wrong architecture >&2; exit 126\n", 0o755);
  expect(await sandbox.run(other, ["doctor"])).toMatchObject(failing("cannot start crosstalk: wrong architecture"));
});
