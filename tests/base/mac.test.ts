/** The macOS side of the platform, run on Linux. */
import { describe, expect, test } from "bun:test";
import { cpSync, existsSync, rmSync } from "node:fs";
import { hostname } from "node:os";
import { hasCode } from "../../lib/base/errors.ts";
import { shellWord } from "../../lib/base/launch.ts";
import { wordsOfCommandLine } from "../../lib/base/platform.ts";
import { hostNamed } from "../../lib/clients/all.ts";
import { ROOT } from "../support/sandbox.ts";
import { createTeam } from "../support/team.ts";

test.each([
  [false, "codex", "Fix the exec wrapper"],
  [false, "codex", "--yolo fix exec e app-server"],
  [false, "codex", "-m e -- exec"],
  [false, "opencode", "--prompt run the tests"],
  [false, "gemini", "-i mkdir -p is slow"],
  [false, "gemini", "explain why mkdir -p is slow"],
  [false, "copilot", "--interactive Use -p here"],
  [false, "qwen", "--prompt-interactive try -p and --acp"],
  [true, "codex", "-m gpt --yolo exec Fix the wrapper"],
  [true, "codex", "review --base main"],
  [true, "opencode", "--log-level WARN run the tests"],
  [true, "gemini", "--approval-mode yolo -p Fix it"],
  [true, "copilot", "--allow-all-tools --prompt Fix it"],
])("as ps shows it, headless is %p for: %s %s", (isHeadless, name, line) => {
  const [host, args] = [hostNamed(name), wordsOfCommandLine(`${name} ${line}`)];
  expect([host.isHeadless(args, { QWEN_CODE_MESSAGING_SOCKET: "/s" }), host.isShared?.(args) ?? false]).toEqual([
    isHeadless,
    false,
  ]);
});

test("a flag in Claude Code's first prompt names no agent", () => {
  const nameIn = (line) => hostNamed("claude").ownName(wordsOfCommandLine(line), {});
  expect([nameIn("claude Use head -n 5"), nameIn("claude -n api Use head -n 5")]).toEqual([undefined, "api"]);
});

test("what is tolerated of EACCES is tolerated of EPERM, and not the reverse", () => {
  const error = (code) => Object.assign(new Error(), { code });
  expect([hasCode(error("EPERM"), "EACCES"), hasCode(error("EACCES"), "EPERM")]).toEqual([true, false]);
});

/** A team on a Mac whose system programs are in `tools/`. */
function createMacTeam() {
  const team = createTeam();
  cpSync(`${ROOT}/tests/support/mac`, team.path("tools"), { recursive: true });
  team.env.CROSSTALK_MAC_TOOLS = team.path("tools");
  return Object.assign(team, {
    cache: `${team.home}/Library/Caches/crosstalk`,
    tool: (name, body) => team.write(`tools/${name}`, `#!/bin/sh\n${body}\n`, 0o755),
    amend: (agent, fields) =>
      team.write(`${team.own}/agents/recent/${agent.id}.json`, JSON.stringify({ ...agent.record(), ...fields })),
    async living(line = "crosstalk status --json") {
      const { agents } = JSON.parse((await team.sh(line, { cwd: "repo" })).stdout);
      return agents.flatMap(({ name, state }) => (state === "ended" ? [] : name));
    },
  });
}

const renamed = (line) => `unshare --map-root-user --uts sh -c ${shellWord(`hostname cafe.example && ${line}`)}`;
const canRename = Bun.spawnSync(["sh", "-c", renamed("true")]).success;
if (!canRename) console.warn("note: user namespaces are not allowed here, so a change of host name is not tested");

describe.if(process.platform === "linux")("on a Mac", () => {
  test.each(["Fix the exec wrapper", "review the parser"])("Codex started on %p can be woken", async (prompt) => {
    using team = createMacTeam();
    const [open, oneShot] = [[prompt], ["exec", prompt]].map((args) => team.agent({ host: "codex", args }));
    for (const agent of [open, oneShot]) await agent.start();
    expect([open.record().is_headless, oneShot.record().is_headless]).toEqual([undefined, true]);
  });

  test.if(canRename)("a new host name and a long sleep neither revive the dead nor drop the living", async () => {
    using team = createMacTeam();
    const [lead, worker, dead] = await team.gather("lead", "worker", "dead");
    await lead.edit("a.txt");
    await dead.ok("claim", "docs");
    await dead.kill();
    team.amend(lead, { seen_at: Date.now() - 2 * 86_400_000 });
    rmSync(team.cache, { recursive: true });

    expect(await team.living(renamed("crosstalk status --json"))).toEqual(expect.arrayContaining(["lead", "worker"]));
    expect(await team.living(renamed("crosstalk status --json"))).not.toContain("dead");
    expect((await worker.sh(renamed("crosstalk claim docs"))).exitCode).toBe(0);
    const call = { tool_name: "Bash", tool_input: { command: "git checkout -- ." } };
    expect((await worker.sh(renamed("crosstalk hook"), worker.payload("beforeTool", call))).stdout).toContain('"deny"');
  });

  test.if(canRename)("an agent that chute registered under the earlier name is not on another host", async () => {
    using team = createMacTeam();
    const register = "chute register --as bob --vendor local --wake-method tmux --wake-target %9";
    await team.sh(`chute init --yes && ${register} && chute register --as ann --vendor local`, { cwd: "repo" });
    const { stdout } = await team.sh(renamed("chute send --as ann --to bob --body hi --json"), { cwd: "repo" });
    expect(stdout).toContain("pane");
    expect(stdout).not.toContain("another host");
  });

  test("a reused pid and a restart each end an agent, and a tag from an earlier release does not", async () => {
    using team = createMacTeam();
    const [reused, earlier] = await team.gather("reused", "earlier", "plain");
    team.amend(reused, { client: reused.record().client.replace(/(?<=\.)\d+/, (start) => start - 600) });
    team.amend(earlier, { client: `${earlier.client.pid}.0.${hostname().replace(/[^\w-]/g, "_")}-0.boot`, seen_at: 1 });
    expect((await team.living()).sort()).toEqual(["earlier", "plain"]);

    team.tool("sysctl", "echo 0B007000-0000");
    team.write(`${team.cache}/machine`, JSON.stringify({ ...team.readJson(`${team.cache}/machine`), bootedAt: 1 }));
    expect(await team.living()).toEqual(["earlier"]);
  });

  test("a sandbox that refuses the system's programs still tells the living from the dead", async () => {
    using team = createMacTeam();
    const [, dead] = await team.gather("lead", "dead");
    await dead.kill();
    for (const name of ["ps", "sysctl", "ioreg"]) team.tool(name, "exit 1");
    team.write(`${team.cache}/machine`, JSON.stringify({ ...team.readJson(`${team.cache}/machine`), bootedAt: 1 }));
    rmSync(`${team.cache}/processes`, { force: true });
    expect(await team.living()).toEqual(["lead"]);
  });

  test("a hook among siblings starts none of the system's programs while their answers are fresh", async () => {
    using team = createMacTeam();
    const [lead, worker] = await team.gather("lead", "worker");
    // With no start to show that it is young, it must be looked up.
    const client = worker.record().client.replace(/(?<=\.)\d+/, "0");
    team.amend(worker, { client });
    rmSync(`${team.cache}/processes`, { force: true });
    await team.living();
    for (const name of ["ps", "sysctl", "ioreg"]) team.tool(name, `touch ${team.path("started")}`);
    await lead.prompt();
    expect(existsSync(team.path("started"))).toBe(false);
  });

  test("a claim covers its path in any case and either Unicode form", async () => {
    using team = createMacTeam();
    const [lead, worker] = await team.gather("lead", "worker");
    await lead.ok("claim", "Docs/caf\u00e9.md");
    expect((await worker.run("claim", "docs/CAFE\u0301.md")).exitCode).toBe(1);
    expect((await worker.edit("docs/caf\u00e9.md")).refusal).toContain("lead");
  });
});
