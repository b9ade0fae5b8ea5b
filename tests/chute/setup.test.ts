import { expect, test } from "bun:test";
import { chmodSync, existsSync, lstatSync, mkdirSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { createSandbox, findPeer } from "../support/sandbox.ts";
import { createTmux } from "../support/tmux.ts";
import { until } from "../support/until.ts";

const ALL = ["--wrappers", "claude-code,codex,gemini-cli"];
const SHIMS = "home/.agentchute/bin";
const original = findPeer("agentchute-0.3.5");

function createProject(files = undefined) {
  const sandbox = createSandbox({ env: { SHELL: "/bin/bash" } });
  sandbox.repository("repo", files);
  const chute = (args, options = {}) => sandbox.run("chute", args, { cwd: "repo", ...options });
  return Object.assign(sandbox, {
    chute,
    async setup(flags = [], options = {}) {
      const result = await chute(["setup", "--yes", ...flags], options);
      expect(result).toMatchObject({ exitCode: 0, stderr: "" });
      return result.stdout;
    },
    has: (path) => existsSync(sandbox.path(path)),
    hookLines: (path) =>
      Object.values(sandbox.readJson(path).hooks)
        .flat()
        .flatMap(({ hooks }) => hooks.map(({ command }) => command)),
  });
}

test("setup wires the clients that it finds, and by default gives only Gemini CLI a shim", async () => {
  using project = createProject();
  for (const name of ["codex", "gemini"]) project.script(name, "true");
  await project.setup();

  expect(project.has("repo/.claude")).toBe(false);
  for (const [path, host] of [
    [".codex/hooks.json", "codex"],
    [".gemini/settings.json", "gemini"],
  ])
    expect(project.hookLines(`repo/${path}`)[0]).toContain(`hook --host ${host}`);
  expect(readdirSync(project.path(SHIMS)).sort()).toEqual(["gemini", "gemini-cli"]);
  expect(project.readJson("repo/.agentchute/loop/state/setup.json")).toMatchObject({
    version: 1,
    wake: "hooks",
    wrappers: ["codex", "gemini-cli"],
  });
});

test("setup changes nothing on a dry run, a refusal, or outside a project", async () => {
  using project = createProject();
  expect((await project.chute(["setup", "--dry-run"])).stdout).toContain("hook --host claude");
  expect((await project.chute(["setup"], { stdin: "n\n" })).exitCode).toBe(0);
  expect(project.git("repo", "status", "--short", "--ignored")).toBe("");
  expect((await project.chute(["setup", "--yes"], { cwd: "tmp" })).stderr).toContain("--init");
  expect((await project.chute(["setup", "--yes", "--wrappers", "codx"])).stderr).toContain('did you mean "codex"');
});

test("on a terminal, setup asks for the wake mode and then for a yes", async () => {
  using project = createProject();
  using tmux = createTmux(project);
  const pane = tmux.open(["chute", "setup"], { cwd: "repo" });
  await pane.shows("[hooks]");
  pane.press("tmux", "Enter");
  await pane.shows("[y/N]");
  pane.press("y", "Enter");
  await pane.shows("Done.");
  expect(project.readJson("repo/.agentchute/loop/state/setup.json").wake).toBe("tmux");
});

test("setup merges into the user's files, and --uninstall restores their bytes, modes and links", async () => {
  const mine = {
    permissions: { deny: ["Bash(rm:*)"] },
    hooks: { Stop: [{ hooks: [{ type: "command", command: "mine" }] }] },
  };
  const settings = `${JSON.stringify(mine, null, 4)}\n`;
  using project = createProject({ "CLAUDE.md": "Rules.", ".gitignore": "dist", "dotfiles/settings.json": settings });
  mkdirSync(project.path("repo/.claude"));
  symlinkSync("../dotfiles/settings.json", project.path("repo/.claude/settings.json"));
  chmodSync(project.path("repo/dotfiles/settings.json"), 0o640);
  project.write("home/.bashrc", "alias l=ls\n");

  await project.setup([...ALL, "--wake", "runner", "--writable-root"]);
  expect(project.readJson("repo/.claude/settings.json").permissions).toEqual(mine.permissions);
  expect(project.hookLines("repo/.claude/settings.json")).toContain("mine");
  expect(project.read("home/.codex/config.toml")).toContain(".agentchute/loop");
  expect(await project.setup([...ALL, "--writable-root"])).toContain("Nothing to change");
  expect(readdirSync(project.home).filter((name) => name.includes("backup"))).toHaveLength(1);

  await project.setup(["--uninstall"]);
  expect(project.git("repo", "status", "--short", "--ignored")).toBe("?? .claude/\n");
  expect(readdirSync(project.path("repo")).sort()).toEqual([".claude", ".git", ".gitignore", "CLAUDE.md", "dotfiles"]);
  expect(lstatSync(project.path("repo/.claude/settings.json")).isSymbolicLink()).toBe(true);
  expect(statSync(project.path("repo/dotfiles/settings.json")).mode & 0o777).toBe(0o640);
  expect([project.read("home/.bashrc"), readdirSync(project.path(SHIMS))]).toEqual(["alias l=ls\n", []]);
  expect(project.has("home/.codex/config.toml")).toBe(false);
});

test("--uninstall keeps mail readable", async () => {
  using project = createProject();
  await project.setup();
  await project.sh("chute register --as codex && chute send --as codex --to codex --body kept", { cwd: "repo" });
  await project.setup(["--uninstall"]);
  expect(project.has("repo/.claude")).toBe(false);
  expect((await project.chute(["check", "--as", "codex"])).stdout).toContain("kept");
});

test("a settings file that does not parse stops no other client; --force never overwrites a backup", async () => {
  using project = createProject({ ".codex/hooks.json": "{ broken" });
  expect(await project.chute(["setup", "--yes", ...ALL])).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("hooks.json"),
  });
  expect([project.read("repo/.codex/hooks.json"), project.has("repo/.claude/settings.json")]).toEqual([
    "{ broken",
    true,
  ]);

  await project.chute(["hooks", "install", "--force"]);
  project.write("repo/.codex/hooks.json", "{ broken again");
  await project.chute(["hooks", "install", "--force", "--wrapper", "codex"]);
  expect(["bak", "bak2"].map((end) => project.read(`repo/.codex/hooks.json.${end}`))).toEqual([
    "{ broken",
    "{ broken again",
  ]);
  expect(project.hookLines("repo/.codex/hooks.json")).not.toEqual([]);
});

test("hooks install --scope user needs no pool, and can be taken back", async () => {
  using project = createProject();
  await project.chute(["hooks", "install", "--scope", "user", "--wrapper", "claude"]);
  expect(project.hookLines("home/.claude/settings.json")[0]).toContain("hook --host claude");
  await project.chute(["hooks", "uninstall", "--scope", "user"]);
  expect(project.has("home/.claude/settings.json")).toBe(false);
});

test("shims and the profile block stay until no pool needs them", async () => {
  using project = createProject();
  project.repository("second");
  project.write("home/.bashrc", "no final newline");
  const shims = () => readdirSync(project.path(SHIMS)).sort();
  await project.setup(["--wake", "runner", "--wrappers", "codex"]);
  await project.setup(["--wake", "both", "--wrappers", "codex,claude"], { cwd: "second" });
  await project.setup(["--wake", "tmux"], { cwd: "second" });
  expect(shims()).toEqual(["codex"]);
  expect(project.read("home/.bashrc")).toContain("agentchute setup PATH");

  await project.setup(["--wrappers", "none"]);
  expect([shims(), project.read("home/.bashrc"), project.has("repo/.codex")]).toEqual([[], "no final newline", false]);
});

test.each(["bash", "zsh", "fish", "dash"].filter((shell) => Bun.which(shell)))(
  "%s gets an odd shim folder on its PATH",
  async (shell) => {
    using project = createProject();
    const folder = project.path(`it's "a" $(touch x) \\ *`);
    await project.setup(["--wrappers", "gemini", "--shim-dir", folder], { env: { SHELL: shell } });
    const { profile } = project.readJson("home/.config/agentchute/setup.json");
    const { stdout } = await project.run(Bun.which(shell), [
      "-c",
      `${shell === "fish" ? "source" : "."} ${profile}; command -v gemini`,
    ]);
    expect(stdout).toBe(`${folder}/gemini\n`);
  },
);

test("from a linked worktree, setup uses the main pool and offers Codex a writable root", async () => {
  using project = createProject();
  project.git("repo", "worktree", "add", "-q", "../feature");
  expect(await project.setup(["--wrappers", "codex"], { cwd: "feature" })).toContain("--writable-root");
  expect(
    ["repo/.agentchute", "feature/.agentchute", "feature/.codex/hooks.json", "home/.codex"].map(project.has),
  ).toEqual([true, false, true, false]);

  const sandboxCheck = async () =>
    JSON.parse((await project.chute(["doctor", "--json"], { cwd: "feature" })).stdout).checks.find(
      ({ name }) => name === "codex_sandbox",
    );
  expect(await sandboxCheck()).toMatchObject({ severity: "BLOCKER", fix: expect.stringContaining("--writable-root") });
  await project.setup(["--writable-root"], { cwd: "feature" });
  expect((await sandboxCheck()).severity).toBe("OK");
});

async function createShimmed() {
  const project = createProject();
  await project.setup(["--wrappers", "gemini"]);
  project.script("gemini", 'echo "real: $* runner=$AGENTCHUTE_RUNNER"; [ -t 0 ] || cat; exit 7');
  return Object.assign(project, { shimmed: { PATH: `${project.path(SHIMS)}:${project.env.PATH}` } });
}

test("in a pipe, a shim is the real client: same input, arguments and exit, and nobody registers", async () => {
  using project = await createShimmed();
  const result = await project.sh("gemini-cli -p 'a b' -- --help", {
    cwd: "repo",
    env: project.shimmed,
    stdin: "piped",
  });
  expect(result).toMatchObject({ exitCode: 7, stdout: "real: -p a b -- --help runner=\npiped" });
  expect(readdirSync(project.path("repo/.agentchute/loop/agents"))).toEqual([]);
});

test("on a terminal, a shim uses the runner inside a pool only", async () => {
  using project = await createShimmed();
  using tmux = createTmux(project);
  const open = (cwd, word) =>
    tmux.open(["sh", "-c", `gemini ${word}; echo "exit $?"; read -r _`], { cwd, env: project.shimmed });
  await open("tmp", "go").shows(/runner=\nexit 7/);
  await open("repo", "--version").shows(/runner=\nexit 7/);
  await open("repo", "go").shows(/real: go runner=1\s+exit 7/);
  await until(() => project.has("repo/.agentchute/loop/agents/gemini-cli-repo.md"));
});

test("a shim still starts its client after chute is deleted", async () => {
  using project = await createShimmed();
  project.write(`${SHIMS}/gemini`, project.read(`${SHIMS}/gemini`).replace("[ ! -e ", "[ ! -e /gone/"));
  project.write(`${SHIMS}/gemini`, project.read(`${SHIMS}/gemini`).replaceAll("$d/", "$d/gone-"));
  expect(await project.sh("gemini x", { env: project.shimmed })).toMatchObject({
    exitCode: 7,
    stdout: "real: x runner=\n",
  });
  if (Bun.which("shellcheck")) expect((await project.run("shellcheck", [`${SHIMS}/gemini`])).stdout).toBe("");
});

test("shims install overwrites another script only by force, and a symlink never", async () => {
  using project = createProject();
  project.write(`${SHIMS}/codex`, "mine", 0o755);
  symlinkSync(project.write("real-claude", "real"), project.path(SHIMS, "claude"));
  const install = async (...flags) => (await project.chute(["shims", "install", ...flags])).exitCode;
  expect([
    await install("--wrapper", "codex"),
    await install("--force"),
    await install("--wrapper", "codex", "--force"),
  ]).toEqual([1, 1, 0]);
  await project.chute(["shims", "uninstall"]);
  expect([readdirSync(project.path(SHIMS)), project.read("real-claude")]).toEqual([["claude"], "real"]);
});

test.if(Boolean(original))(
  "the hooks that agentchute 0.3.5 installed work with chute, and setup replaces them",
  async () => {
    using project = createProject();
    await project.run(original, ["setup", "--yes", "--wake", "tmux", ...ALL], { cwd: "repo" });
    const files = {
      "claude-code": ".claude/settings.json",
      codex: ".codex/hooks.json",
      "gemini-cli": ".gemini/settings.json",
    };
    const fire = async (path, cwd) => {
      const results = [];
      for (const line of project.hookLines(`repo/${path}`))
        results.push(await project.sh(line, { cwd, env: { AGENTCHUTE_BIN: "chute" } }));
      return results;
    };

    for (const [wrapper, path] of Object.entries(files)) {
      for (const result of await fire(path, "tmp"))
        expect(result).toMatchObject({ exitCode: 0, stdout: "", stderr: "" });
      for (const result of await fire(path, "repo")) expect(result).toMatchObject({ exitCode: 0, stderr: "" });
      await project.chute(["send", "--as", `${wrapper}-repo`, "--to", `${wrapper}-repo`, "--task", "the subject"]);
      const results = await fire(path, "repo");
      expect(results.map(({ stdout }) => stdout).join("")).toContain("the subject");
      expect(results.at(-1)).toMatchObject(
        wrapper === "codex" ? { stdout: expect.stringContaining('"block"') } : { exitCode: 2 },
      );
    }
    expect(readdirSync(project.path("repo/.agentchute/loop/agents"))).toHaveLength(3);
    expect(project.has("repo/.agentchute/loop/state/codex-repo/poller.json")).toBe(false);

    await project.setup();
    for (const path of Object.values(files)) expect(project.read(`repo/${path}`)).not.toContain("AGENTCHUTE_BIN");
  },
);

test("agentchute's hook commands keep one id in a pool, start no poller, and are silent outside it", async () => {
  using project = createProject();
  await project.chute(["init", "--yes"]);
  const commands = [
    "self-check --quiet",
    "poller ensure --quiet",
    "boot --context-only",
    "gate --before finish --json",
  ];
  const script = commands.map((words) => `chute ${words} --vendor anthropic`).join(" && ");
  expect(await project.sh(script, { cwd: "tmp" })).toMatchObject({ exitCode: 0, stdout: "", stderr: "" });
  expect(await project.sh(`${script} && ${script}`, { cwd: "repo" })).toMatchObject({ exitCode: 0, stderr: "" });
  expect(readdirSync(project.path("repo/.agentchute/loop/agents"))).toEqual(["claude-code-repo.md"]);
  expect((await project.chute(["poller", "status", "--as", "claude-code-repo"])).exitCode).toBe(2);
});

test("--uninstall in a copy of a project leaves the original's hooks alone", async () => {
  using project = createProject();
  await project.setup();
  await project.sh("cp -R repo copy");
  await project.setup(["--uninstall"], { cwd: "copy" });
  expect([project.has("copy/.claude"), project.has("repo/.claude/settings.json")]).toEqual([false, true]);
});

/** Starts `setup`, and resolves once it has made its plan and awaits the answer. */
async function setupAtPrompt(project, flags) {
  const asking = project.start("chute", ["setup", ...flags], { cwd: "repo", stdin: "open" });
  await until(() => asking.stderr().includes("Apply it?"));
  return () => {
    asking.child.stdin.end("y\n");
    return asking.finished;
  };
}

test("setup overwrites no file that was edited while its plan awaited an answer", async () => {
  for (const path of ["repo/.claude/settings.json", "repo/CLAUDE.md"]) {
    using project = createProject({ "CLAUDE.md": "Rules.\n" });
    const agree = await setupAtPrompt(project, ALL);
    project.write(path, '{"model": "mine"}\n');
    expect(await agree()).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("has changed") });
    expect(project.read(path)).toBe('{"model": "mine"}\n');
    expect(project.has("repo/.agentchute")).toBe(false);
  }
});

test("uninstall keeps a pool that came into use while its plan awaited an answer", async () => {
  using project = createProject();
  await project.setup(ALL);
  const agree = await setupAtPrompt(project, ["--uninstall"]);
  await project.chute(["register", "--as", "bob", "--vendor", "local"]);
  await project.chute(["send", "--as", "bob", "--to", "bob", "--body", "keep me"]);
  expect((await agree()).exitCode).toBe(1);
  expect((await project.chute(["check", "--as", "bob"])).stdout).toContain("keep me");
});

test("uninstall keeps a file that the user put in an unused pool", async () => {
  using project = createProject();
  await project.setup(ALL);
  project.write("repo/.agentchute/loop/NOTES.md", "mine\n");
  await project.setup(["--uninstall"]);
  expect(project.read("repo/.agentchute/loop/NOTES.md")).toBe("mine\n");
});

test("Ctrl-D at the question about waking ends setup with a plain message", async () => {
  using project = createProject();
  using tmux = createTmux(project);
  const pane = tmux.open(["sh", "-c", 'chute setup; echo "exit $?"; read -r _'], { cwd: "repo" });
  await pane.shows("[hooks]");
  pane.press("C-d");
  await pane.shows(/pass --wake\s+exit 1\b/);
});

test("a worktree shares the main pool even when a file in the loop dir is committed", async () => {
  using project = createProject({ "AGENTCHUTE.md": "", ".agentchute/loop/agents/README.md": "Our agents.\n" });
  await project.setup(ALL);
  await project.chute(["register", "--as", "lead", "--vendor", "local"]);
  project.git("repo", "worktree", "add", "-q", "../feature");
  expect((await project.chute(["status"], { cwd: "feature" })).stdout).toMatch(/^lead /m);
  await project.chute(["setup", "--yes", ...ALL], { cwd: "feature" });
  expect(project.has("feature/.claude/settings.json")).toBe(true);
  expect(project.has("feature/.agentchute/loop/inbox")).toBe(false);
});

test("git ignores the watchdog's log after it is rotated", async () => {
  using project = createProject();
  await project.setup();
  project.write("repo/.agentchute/loop/watchdog.log.1", "old\n");
  expect(project.git("repo", "status", "--porcelain", "-uall")).not.toContain("watchdog.log");
});
