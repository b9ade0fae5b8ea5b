import { expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, rmSync, statSync, symlinkSync } from "node:fs";
import { createSandbox } from "../support/sandbox.ts";
import { createPool, registrationText } from "./pool.ts";

test("init shows its plan, asks, keeps the user's text, and changes nothing a second time", async () => {
  using sandbox = createSandbox();
  const cwd = sandbox.repository("repo", { "CLAUDE.md": "My rules.\r\n", ".gitignore": "dist", "src/a": "" });
  const init = (flags, stdin = undefined) => sandbox.run("chute", ["init", ...flags], { cwd: `${cwd}/src`, stdin });
  expect((await init(["--dry-run"])).stdout).toContain("AGENTCHUTE.md");
  expect((await init([])).exitCode).toBe(0);
  expect(sandbox.git(cwd, "status", "--short")).toBe("");

  await init([], "y\n");
  expect(readdirSync(`${cwd}/.agentchute/loop`).sort()).toEqual(["agents", "archive", "inbox", "malformed"]);
  expect(statSync(`${cwd}/.agentchute/loop/inbox`).mode & 0o777).toBe(0o700);
  expect(sandbox.read("repo/CLAUDE.md")).toMatch(/^<!-- agentchute-enrollment v11 begin -->\r\n.*\r\nMy rules\.\r\n$/s);
  expect((await init(["--yes"])).stdout).toBe("Nothing to change.\n");
  await sandbox.run("chute", ["register", "--as", "codex"], { cwd });
  expect(sandbox.git(cwd, "status", "--short")).not.toContain(".agentchute");
  expect((await init(["--namespace", "other", "--yes"])).exitCode).toBe(1);
});

test("init leaves AGENTCHUTE.md and later blocks alone, renames the former pool, and refuses a lone marker", async () => {
  using sandbox = createSandbox();
  const later = "<!-- agentchute-enrollment v31 begin -->\nx\n<!-- agentchute-enrollment v31 end -->\n";
  sandbox.write("p/AGENTCHUTE.md", "Ours.\n");
  sandbox.write("p/AGENTS.md", later);
  sandbox.write("p/.rehumanlabs/loop/inbox/a/keep", "");
  sandbox.write("p/CODEX.md", "<!-- agentchute-enrollment v11 begin -->\n");
  expect((await sandbox.run("chute", ["init", "--yes"], { cwd: "p" })).stderr).toContain("has no partner");

  rmSync(sandbox.path("p/CODEX.md"));
  await sandbox.run("chute", ["init", "--yes"], { cwd: "p" });
  expect([sandbox.read("p/AGENTCHUTE.md"), sandbox.read("p/AGENTS.md")]).toEqual(["Ours.\n", later]);
  expect(existsSync(sandbox.path("p/.agentchute/loop/inbox/a/keep"))).toBe(true);
  expect(existsSync(sandbox.path("p/.gitignore"))).toBe(false);
});

test("an agent with only a shell can follow AGENTCHUTE.md", async () => {
  using sandbox = createSandbox();
  const cwd = sandbox.repository("my repo");
  await sandbox.sh("chute init --yes && chute boot --as bob --vendor local", { cwd });
  const [register, send, check] = [...sandbox.read(`${cwd}/AGENTCHUTE.md`).matchAll(/```sh\n(.*?)```/gs)].map(
    ([, code]) => code,
  );
  const byHand = async (code, TO = "bob") => {
    const result = await sandbox.run("sh", ["-ec", code], { cwd, env: { ME: "hand", TO } });
    expect(result).toMatchObject({ exitCode: 0, stderr: "" });
    return result.stdout;
  };
  await byHand(register);
  await byHand(send);
  const [message] = JSON.parse((await sandbox.sh("chute check --as bob --json", { cwd })).stdout);
  expect(message).toMatchObject({ from: "hand", task: "a subject", body: "Your text." });

  await sandbox.sh(`chute reply ${message.message_id} --as bob --body "Got it"`, { cwd });
  await byHand(send, "hand");
  expect(await byHand(check)).toContain("Got it");
  expect(await byHand(check)).toBe("");
  expect(JSON.parse((await sandbox.sh("chute log --as hand --json", { cwd })).stdout)).toHaveLength(2);
  expect((await sandbox.sh("chute status", { cwd })).stdout).toMatch(/^hand +active/m);
});

test("prepare-pool points a folder at the pool, and will not move a pointer unasked", async () => {
  using pool = createPool();
  const target = pool.sandbox.repository("web");
  const prepare = (...flags) => pool.run(undefined, ["prepare-pool", "--yes", ...flags]);
  pool.sandbox.write("web/.agentchute-control-repo", "/elsewhere\n");
  for (const flags of [[], ["--target", "."], ["--target", target]]) expect((await prepare(...flags)).exitCode).toBe(1);

  await prepare("--target", "../web", "--replace-pointer", "--update-gitignore");
  expect(pool.sandbox.read("web/.agentchute-control-repo")).toBe("../repo\n");
  expect(pool.sandbox.read("web/.gitignore")).toContain("agentchute-gitignore v2 begin");
  expect(await pool.json(undefined, ["status"], { cwd: target })).toMatchObject({ loop_dir: pool.loop });
  expect((await prepare("--target", target)).stdout).toBe("Nothing to change.\n");
});

test("discovery goes by flag, variable, pointer, then folder, and a bad pointer is final", async () => {
  using pool = createPool();
  const { sandbox } = pool;
  sandbox.write("other/AGENTCHUTE.md", "");
  mkdirSync(sandbox.path("other/.ns/loop"), { recursive: true });
  const found = async (flags, options) => (await pool.json(undefined, ["status", ...flags], options)).control_repo;
  const env = { AGENTCHUTE_CONTROL_REPO: sandbox.path("other") };
  expect(await found([], { env })).toBe(sandbox.path("other"));
  expect(await found(["--control-repo", "."], { env })).toBe(pool.repo);

  sandbox.write("repo/sub/.agentchute-control-repo", "\ufeff# ours\r\n\r\n  ../../other \r\n");
  expect(await found([], { cwd: "repo/sub" })).toBe(sandbox.path("other"));
  for (const text of ["", "a\nb\n", "/nowhere\n"]) {
    sandbox.write("repo/sub/.agentchute-control-repo", text);
    expect((await pool.run(undefined, ["status"], { cwd: "repo/sub" })).stderr).toContain(".agentchute-control-repo");
  }
  mkdirSync(sandbox.path("repo/.second/loop"), { recursive: true });
  expect((await pool.run(undefined, ["status"])).stderr).toContain("--loop-dir");
  expect(await found(["--loop-dir", ".second/loop"])).toBe(pool.repo);
});

test("a linked worktree finds the main checkout's pool, whether or not AGENTCHUTE.md is committed", async () => {
  using pool = createPool();
  pool.sandbox.repository("repo", { ".gitignore": ".agentchute\n" });
  pool.sandbox.git("repo", "worktree", "add", "-q", "../feature");
  expect(await pool.json(undefined, ["status"], { cwd: "feature" })).toMatchObject({ loop_dir: pool.loop });
  rmSync(pool.sandbox.path("feature/AGENTCHUTE.md"));
  expect(await pool.json(undefined, ["status"], { cwd: "feature" })).toMatchObject({ loop_dir: pool.loop });
});

test("register publishes what both agentchute generations read, and announces it", async () => {
  using pool = createPool();
  await pool.run("codex-web", [
    "register",
    "--host",
    "box",
    "--working-repo",
    "/a b",
    "--bio",
    "Reviews.",
    "--announce",
  ]);
  expect(pool.read("agents/codex-web.md").replace(/"2.*Z"/, "T")).toBe(
    `---\nagent_id: codex-web\nv: 3\nvendor: openai\ncontrol_repo: ${pool.repo}\nworking_repos:\n  - "/a b"\nhost: box\n` +
      'wake_method: ""\nwake_target: ""\nlast_seen: T\nstatus: active\n---\n\nReviews.\n',
  );
  expect(await pool.json("bob", ["check"])).toMatchObject([{ from: "codex-web", task: "enrolled", status: "info" }]);
  expect(await pool.json("codex-web", ["boot"])).toMatchObject({ blocked: false, unread_count: 0 });
  expect(await pool.run("alice", ["boot", "--quiet"])).toMatchObject({ exitCode: 2, stderr: "" });
});

test("a refused registration leaves nothing behind", async () => {
  using pool = createPool({ agents: [] });
  for (const flags of [
    ["--as", "zed"],
    ["--as", "../x", "--vendor", "v"],
    ["--as", "codex", "--wake-target", "%1"],
  ])
    expect((await pool.run(undefined, ["register", ...flags])).exitCode).toBe(1);
  expect([pool.list("agents"), pool.list("inbox")]).toEqual([[], []]);
});

test("a rewrite keeps unknown keys, the bio and the dialect", async () => {
  using pool = createPool();
  const fields = { status: "exhausted", restart_at: "2090-01-01T00:00:00Z", team: '"red one"', skills: "\n  - go" };
  pool.write("agents/bob.md", `${registrationText("bob", fields)}\nAbout me.\n`);
  await pool.run("bob", ["self-check"]);
  expect(pool.read("agents/bob.md")).toEndWith('status: active\nteam: "red one"\nskills:\n  - go\n---\n\nAbout me.\n');
  expect(pool.read("agents/bob.md")).not.toContain("v: 3");
});

test("an owner can replace its corrupt registration, and a symlinked one is never followed", async () => {
  using pool = createPool();
  rmSync(pool.path("agents/bob.md"));
  symlinkSync(pool.sandbox.write("outside.md", registrationText("bob")), pool.path("agents/bob.md"));
  pool.write("agents/alice.md", "");
  for (const id of ["alice", "bob"]) {
    expect((await pool.run(id, ["check"])).stderr).toContain(`${id}.md`);
    expect((await pool.run(id, ["boot", "--vendor", "new"])).exitCode).toBe(0);
    expect((await pool.run(id, ["check"])).exitCode).toBe(0);
  }
  expect(pool.sandbox.read("outside.md")).not.toContain("vendor: new");
});

test("first boots that race all succeed", async () => {
  using pool = createPool({ agents: [] });
  const boots = await Promise.all(Array.from({ length: 6 }, () => pool.run(undefined, ["boot", "--vendor", "openai"])));
  expect(boots.map(({ exitCode }) => exitCode)).toEqual(Array(6).fill(0));
  expect(pool.list("agents")).toEqual(["codex-repo.md"]);
});

test("no failed probe deletes a peer", async () => {
  using pool = createPool();
  pool.register("bob", { wake_method: "tmux", wake_target: '"%99"' });
  for (const command of ["register", "boot", "self-check"]) await pool.run("alice", [command]);
  expect(pool.list("agents")).toEqual(["alice.md", "bob.md"]);
});

test("an id comes from the vendor and the folder, and one's own heartbeat does not take it away", async () => {
  using pool = createPool({ agents: ["codex-repo"] });
  const identity = async (flags, options = {}) => (await pool.run(undefined, ["default-id", ...flags], options)).stdout;
  mkdirSync(pool.sandbox.path("My_Repo.v2"));
  expect(await identity(["--wrapper", "Claude"], { cwd: "My_Repo.v2" })).toBe("claude-code-my-repo-v2\n");

  const heartbeat = { agent_id: "codex-repo", method: "self-poll", interval_seconds: 30, last_seen: new Date() };
  pool.write("state/codex-repo/poller.json", JSON.stringify(heartbeat));
  expect(await identity(["--vendor", "openai"])).toBe("codex-repo\n");
  pool.register("codex-repo", { wake_method: "tmux", wake_target: '"%7"' });
  expect(await identity(["--vendor", "openai"])).toBe("codex-repo-2\n");
  expect((await pool.run(undefined, ["identity"])).exitCode).toBe(1);
});
