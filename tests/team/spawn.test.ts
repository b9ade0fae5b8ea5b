import { describe, expect, test } from "bun:test";
import { existsSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { wholeProgram } from "../../crosstalk.ts";
import { gemini } from "../../lib/clients/gemini.ts";
import { createCrew } from "./crew.ts";

const refusal = (pattern) => ({ exitCode: 1, stderr: expect.stringMatching(pattern) });
const ENV_FILES = { ".worktreeinclude": "*.env\nloose.txt\n", ".gitignore": "*.env\n*.log\nbuild/\n" };

describe("spawn", () => {
  test("starts an agent from the trunk with its task, the included files, and nothing of the caller's session", async () => {
    using team = createCrew({ files: ENV_FILES });
    for (const file of ["conf/a b.env", "other.log", "loose.txt"]) team.write(`repo/${file}`, "KEY=1\n");
    team.worktree("side");
    team.git("side", "commit", "--allow-empty", "-qm", "Not on the trunk");
    const env = { CLAUDECODE: "1", CODEX_THREAD_ID: "t", NO_COLOR: "1", SERVICE_KEY: "it's $ecret" };
    const lead = await team.join({ name: "lead", cwd: "side", env });

    const { stdout, stderr } = await lead.run("spawn", "VAT", "Add VAT; $(touch x)", "--model", "big", "--json");
    const report = JSON.parse(stdout);
    expect(report).toMatchObject({ name: "vat", client: "claude", checkout: team.path("repo.vat"), branch: "vat" });
    expect(stderr).toContain("tmux attach -t crosstalk-repo");
    expect(stderr).not.toContain("warning");
    expect(team.git("repo.vat", "log", "--format=%s")).toBe("Start\n");
    expect(team.git("repo.vat", "status", "--short", "--ignored")).toBe("!! conf/\n");
    expect(team.read("repo.vat/conf/a b.env")).toBe("KEY=1\n");

    const run = await team.started("vat");
    expect(run.args).toEqual([
      "--model",
      "big",
      "--",
      expect.stringMatching(/^\[crosstalk\] You are vat, started by lead/),
    ]);
    expect(run.args.join()).not.toContain("Add VAT");
    expect(run.heard).toContain(`lead asks. Answer with: crosstalk reply ${report.task}`);
    expect(run.heard).toContain("Add VAT; $(touch x)");
    expect(run.env).toContain("SERVICE_KEY=it's $ecret\n");
    expect(run.env).toContain(`TMUX_PANE=${report.pane}\n`);
    for (const variables of [run.env, team.tmux.run("show-environment", "-g")]) {
      expect(variables).not.toMatch(/^(CLAUDE|CODEX|NO_COLOR)|=lead/m);
    }
    expect(await team.json("tasks")).toMatchObject([{ id: report.task, from: "lead", to: "vat", state: "read" }]);
    expect(await (await team.inside("vat")).run("spawn", "deeper")).toMatchObject(refusal(/spawned yourself/));
  });

  test("inside tmux opens a window that takes no focus, and --here makes no worktree", async () => {
    using team = createCrew();
    const pane = team.tmux.open(["crosstalk", "spawn", "review", "--here", "--", "--flag", "a; b"], { cwd: "repo" });
    const run = await team.started("review");
    expect(run).toMatchObject({ cwd: team.repo, args: ["--flag", "a; b", "--", expect.stringContaining("by pat")] });
    expect(team.tmux.run("list-windows", "-t", pane.id, "-F", "#{window_active} #W")).toMatch(/^1 .*\n0 review\n$/);
    expect(team.branches()).toEqual(["main"]);
    expect(await team.json("tasks")).toEqual([]);
  });

  test("of six at once, all start but the one that is over the limit", async () => {
    using team = createCrew();
    team.git("repo", "config", "crosstalk.maxAgents", "5");
    const results = await Promise.all([..."abcdef"].map((name) => team.person("spawn", name, `Task ${name}`)));
    expect(results.filter(({ exitCode }) => exitCode !== 0)).toMatchObject([refusal(/limit of 5/)]);
    expect(team.branches()).toHaveLength(6);
    for (const name of await team.windows()) expect((await team.started(name)).heard).toContain(`Task ${name}`);
    expect(await team.json("tasks")).toHaveLength(5);
  });

  test("a client that ends at once is shown, and leaves nothing behind", async () => {
    using team = createCrew({ files: ENV_FILES });
    team.write("repo/.env", "KEY=1\n");
    team.write("mode", "crash");
    expect(await team.person("spawn", "vat", "First try")).toMatchObject(refusal(/ended before[\s\S]*Unknown model/));
    expect([existsSync(team.path("repo.vat")), team.branches(), await team.windows()]).toEqual([false, ["main"], []]);
    expect(await team.json("tasks", "--all")).toEqual([]);
    expect(await team.person("send", "vat", "Hello")).toMatchObject(refusal(/no such agent/));

    rmSync(team.path("mode"));
    await team.ok("spawn", "vat", "Second try");
    expect((await team.started("vat")).heard).not.toContain("First try");
  });

  test("a client at a dialog keeps its pane, worktree and task, and can still join or be stopped", async () => {
    using team = createCrew();
    const lead = await team.join("lead");
    team.write("mode", "dialog");
    const results = await Promise.all(["late", "never"].map((name) => lead.run("spawn", name, `Task of ${name}`)));
    expect(results).toMatchObject(results.map(() => refusal(/not joined after 30s[\s\S]*trust this folder/)));
    expect((await team.json("tasks")).map(({ state }) => state)).toEqual(["unread", "unread"]);
    expect(await lead.run("spawn", "late", "--here")).toMatchObject(refusal(/a live agent has it/));

    team.tmux.run("send-keys", "-t", "crosstalk-repo:late", "Enter");
    expect((await team.started("late")).heard).toContain("Task of late");
    await team.ok("stop", "late", "never");
    expect(await lead.news()).toContain("never was stopped before it had joined");
    expect(await team.json("tasks")).toMatchObject([{ to: "late", state: "abandoned" }]);
    expect([team.branches(), await team.windows()]).toEqual([["main"], []]);
    rmSync(team.path("mode"));
    await lead.ok("spawn", "never");
    expect((await team.started("never")).heard).not.toMatch(/Task of never|cancel/);
  });

  test("refuses what is unsafe or unclear, and changes nothing", async () => {
    using team = createCrew({ clients: ["claude", "pi"] });
    const [lead, boxed] = [await team.join("lead"), await team.join({ env: { SANDBOX_RUNTIME: "1" } })];
    team.git("repo", "branch", "old");
    team.write("repo.taken/notes.txt", "Mine.\n");
    const cases = [
      [lead, ["a", "Task", "--", "--dangerously-skip-permissions"], /only a person/],
      [lead, ["a", "--model", "--yolo"], /as a model/],
      [lead, ["a", "--client", "codex"], /not on PATH/],
      [lead, ["a", "two", "words"], /quote text/],
      [lead, ["a", " "], /empty/],
      [lead, ["../a"], /letters, digits/],
      [lead, [""], /letters, digits/],
      [lead, ["any"], /whoever is free/],
      [lead, ["user"], /the person's/],
      [lead, ["lead"], /a live agent/],
      [lead, ["old"], /a branch has that name/],
      [lead, ["taken"], /exists/],
      [boxed, ["a"], /inside a sandbox/],
    ];
    for (const [agent, words, reason] of cases)
      expect(await agent.run("spawn", ...words)).toMatchObject(refusal(reason));
    expect(await team.person("spawn", "a")).toMatchObject(refusal(/--client with one of claude, pi/));
    rmSync(team.path("bin/tmux"));
    const bare = await team.run("crosstalk", ["spawn", "a", "--client", "pi"], {
      cwd: "repo",
      env: { PATH: team.bin },
    });
    expect(bare).toMatchObject(refusal(/needs tmux/));
    symlinkSync(Bun.which("tmux"), team.path("bin/tmux"));
    expect([team.branches(), await team.windows(), readdirSync(team.path("repo.taken"))]).toEqual([
      ["main", "old"],
      [],
      ["notes.txt"],
    ]);
  });

  test("passes the flag that trusts a worktree only if the main checkout is trusted", async () => {
    using team = createCrew({ clients: ["pi"] });
    for (const [name, isTrusted] of Object.entries({ no: false, yes: true })) {
      team.write("home/.pi/agent/trust.json", JSON.stringify({ [team.home]: true, [team.repo]: isTrusted }));
      await team.ok("spawn", name);
      expect((await team.started(name)).args.includes("--approve")).toBe(isTrusted);
    }
  });
});

test("Gemini CLI's trust goes by the longest rule that covers the main checkout", () => {
  const flagBy = (rules) => gemini.starting.trustFlag("/src/shop", {}, () => rules);
  expect([{ "/src": "TRUST_FOLDER" }, { "/src/other": "TRUST_PARENT" }].map(flagBy)).toEqual(
    Array(2).fill("--skip-trust"),
  );
  const untrusted = [{}, { "/src/other": "TRUST_FOLDER" }, { "/src": "TRUST_FOLDER", "/src/shop": "DO_NOT_TRUST" }];
  expect(untrusted.filter(flagBy)).toEqual([]);
});

describe("stop", () => {
  test("keeps a worktree for each kind of work in it, and removes it once there is none", async () => {
    using team = createCrew({ files: ENV_FILES });
    team.write("repo/.env", "KEY=1\n");
    await team.ok("spawn", "vat");
    await (await team.inside("vat")).edit("build/notes.txt");
    const keeps = async (reason) => expect(await team.ok("stop", "vat")).toMatch(new RegExp(`Kept .*: .*${reason}`));

    await keeps("edited: build/notes.txt");
    expect([(await team.agents())[0].state, await team.windows()]).toEqual(["ended", []]);
    rmSync(team.path("repo.vat/build/notes.txt"));
    team.write("repo.vat/build/output.js", "Made by a tool.\n");
    team.write("repo.vat/new.txt", "New.\n");
    await keeps("uncommitted files: new.txt");
    team.git("repo.vat", "add", "new.txt");
    team.git("repo.vat", "commit", "-qm", "New");
    await keeps("unlanded");
    team.git("repo.vat", "checkout", "-q", "--detach", "main");
    await keeps("unlanded");
    team.git("repo", "merge", "-q", "vat");
    team.write("repo.vat/.env", "KEY=2\n");
    await keeps("edited: .env");
    team.write("repo.vat/.env", "KEY=1\n");
    const guest = await team.join({ name: "guest", cwd: "repo.vat" });
    await keeps("guest is at work");
    expect(await team.person("spawn", "vat")).toMatchObject(refusal(/resume or stop vat/));

    await guest.kill();
    expect(await team.ok("stop", "vat")).toContain("Removed");
    expect([existsSync(team.path("repo.vat")), team.branches()]).toEqual([false, ["main"]]);
    expect(await team.person("resume", "vat")).toMatchObject(refusal(/is gone/));
  });

  test("an agent stops only its own, a person anyone, and askers are told", async () => {
    using team = createCrew();
    team.worktree("own");
    const [lead, other] = [await team.join("lead"), await team.join({ name: "other", cwd: "own" })];
    const { task } = JSON.parse(await lead.ok("spawn", "vat", "Add VAT", "--json"));
    await other.ok("send", "vat", "And a question", "--ask");
    await team.ok("send", "vat", "And mine", "--ask");
    expect(await other.run("stop", "vat")).toMatchObject(refusal(/only those that it spawned/));

    const mixed = await lead.run("stop", "other", "nobody", "vat");
    expect(mixed).toMatchObject(refusal(/"other": an agent may[\s\S]*"nobody": no such agent/));
    expect(mixed.stdout).toMatch(new RegExp(`vat is stopped[\\s\\S]*Removed[\\s\\S]*${task} is abandoned`));
    expect(await other.news()).toContain("is abandoned");
    expect(await team.ok("inbox")).toContain("is abandoned");

    expect(await team.ok("stop", "other")).toBe("other is stopped.");
    expect((await team.agents()).filter(({ state }) => state !== "ended")).toMatchObject([{ name: "lead" }]);
    expect(team.branches()).toEqual(["main", "own"]);
  });
});

describe("resume", () => {
  test("the next day, status says what was left, and --all brings back the last team with nothing abandoned", async () => {
    using team = createCrew();
    team.write("repo/sub/.keep", "");
    const [earlier, lead] = [await team.join("earlier"), await team.join({ name: "lead", cwd: "repo/sub" })];
    await team.ok("spawn", "docs", "--model", "big", "--", "--flag");
    const docs = await team.inside("docs");
    await lead.ok("send", "docs", "Write the docs", "--ask");
    await docs.news();
    await docs.edit("guide.md");
    expect(await team.person("resume", "docs")).toMatchObject(refusal(/running already/));
    await Promise.all([earlier.kill(), lead.kill(), team.ok("stop", "docs")]);
    for (const [agent, hours] of [
      [earlier, 30],
      [lead, 24],
      [docs, 24.05],
    ]) {
      const at = Date.now() - hours * 3_600_000;
      team.write(
        `${team.own}/agents/recent/${agent.id}.json`,
        JSON.stringify({ ...agent.record(), seen_at: at, phase_at: at }),
      );
    }
    // Any start moves such records out of the way.
    await team.join({ cwd: "home" });

    const { attention } = await team.json("status");
    expect(attention.map(({ text }) => text).filter((text) => text.includes("crosstalk resume docs"))).toEqual([
      expect.stringContaining("guide.md"),
      expect.stringContaining("Write the docs"),
    ]);
    team.git("repo.docs", "add", "guide.md");
    team.git("repo.docs", "commit", "-qm", "By the person");
    expect(await team.ok("status")).not.toContain("guide.md");
    expect((await team.ok("resume", "--all")).split("\n").sort()).toEqual([
      `docs (Claude Code) is back in ${team.path("repo.docs")}.`,
      `lead (Claude Code) is back in ${team.repo}.`,
    ]);
    const [leadRun, docsRun] = [await team.started(lead.id), await team.started(docs.id)];
    expect(leadRun).toMatchObject({ args: ["--resume", lead.id], cwd: team.path("repo/sub") });
    expect(leadRun.heard).not.toContain("abandoned");
    expect(docsRun.args).toEqual(["--model", "big", "--flag", "--resume", docs.id]);
    expect(docsRun.heard).toContain("Go on with any open tasks");
    expect(await team.ok("resume", "--all")).toBe("Nobody is left to resume.");
    expect(await team.ok("resume", "earlier")).toContain("earlier (Claude Code) is back");
  });

  test("--all leaves out an agent that was stopped with nothing left to do", async () => {
    using team = createCrew();
    await team.ok("spawn", "docs", "--here");
    await team.started("docs");
    await team.ok("stop", "docs");
    expect(await team.ok("resume", "--all")).toBe("Nobody is left to resume.");
    expect(await team.ok("resume", "docs")).toContain("docs (Claude Code) is back");
  });

  test("a client that begins a new session is reported, and the task stays abandoned", async () => {
    using team = createCrew();
    await team.ok("spawn", "docs", "Write the docs");
    await team.started("docs");
    team.tmux.run("kill-server");
    await team.until(async () => (await team.json("tasks"))[0].state === "abandoned");
    team.write("mode", "forgetful");
    expect(await team.person("resume", "docs")).toMatchObject(refusal(/began a new session.*reassign ID claude-2/));
    expect(await team.json("tasks")).toMatchObject([{ to: "docs", state: "abandoned" }]);
    expect((await team.ok("stop", "docs", "claude-2")).match(/^Removed/gm)).toHaveLength(1);
  });

  test("a task is abandoned only while its agent is not on its way back", async () => {
    using team = createCrew();
    await team.ok("spawn", "docs", "Write the docs", "--here");
    await team.started("docs");
    await team.ok("stop", "docs");
    const state = async () => (await team.json("tasks"))[0].state;
    team.write("mode", "dialog");
    const resuming = team.person("resume", "docs");
    await team.until(async () => (await team.windows()).length > 0);
    expect(await state()).toBe("read");
    team.tmux.run("kill-server");
    expect(await resuming).toMatchObject(refusal(/ended before it joined/));
    expect(await state()).toBe("abandoned");
  });
});

describe("the guide", () => {
  test("is installed as a skill and taken back, but never over the user's own", async () => {
    using team = createCrew({ clients: ["claude", "pi"] });
    const theirs = team.write("home/.pi/agent/skills/crosstalk-agent-team/SKILL.md", "Mine.\n");
    await team.ok("install", "--yes");
    expect(team.read("home/.claude/skills/crosstalk-agent-team/SKILL.md")).toEndWith(`${await team.ok("guide")}\n`);
    await team.ok("uninstall", "--yes");
    expect([existsSync(team.path("home/.claude")), team.read(theirs)]).toEqual([false, "Mine.\n"]);
  });

  test("names only commands and flags that exist", async () => {
    using team = createCrew();
    const [page, { commands }] = [await team.ok("guide"), await wholeProgram()];
    const known = commands.flatMap(({ name, flags = {} }) => [name, ...Object.keys(flags).map((flag) => `--${flag}`)]);
    const named = page.match(/(?<=`crosstalk )[a-z-]+|--(?!help)[a-z-]+/g);
    expect(named).toContain("spawn");
    expect(named.filter((word) => !known.includes(word))).toEqual([]);
  });
});

test("stop says what becomes of each task, and offers no resume of a worktree that it removes", async () => {
  using team = createCrew();
  const { task } = await team.json("spawn", "ann", "A job");
  const held = (await team.ok("send", "ann", "Later", "--ask", "--after", task)).slice(0, 8);
  const said = await team.ok("stop", "ann");
  expect(said).toMatch(new RegExp(`Removed[^]*${task} is abandoned[^]*${held} is still queued for ann`));
  expect(said).not.toContain("resume");
});

test("spawn names the caller's files that the new worktree lacks, and the tasks that come with the name", async () => {
  using team = createCrew();
  const { task } = await team.json("spawn", "vat", "Add VAT");
  await team.started("vat");
  await team.ok("stop", "vat");
  team.write("repo/plan.md", "Not committed\n");
  const { exitCode, stderr } = await team.person("spawn", "vat", "Add tolls");
  expect(exitCode).toBe(0);
  expect(stderr).toContain("without your uncommitted plan.md");
  expect(stderr).toContain(`left open under its name: ${task};`);
});
