/** Who gets a chosen name, and who keeps it. */
import { describe, expect, test } from "bun:test";
import { createTeam } from "../support/team.ts";

/** Starts a `claude -p` in the shell of `parent`. Gives its hook's answer, then its name. */
async function startNested(parent, cwd, variables = "") {
  const start = { session_id: "nested", cwd, hook_event_name: "SessionStart", source: "startup" };
  const own = `CLAUDE_PID=$$ CLAUDE_CODE_SESSION_ID=nested CLAUDE_CODE_SESSION_ATTENDED=0 ${variables}`;
  const line = `export ${own}; crosstalk hook --host claude; crosstalk name`;
  return (await parent.sh(line, JSON.stringify(start))).stdout;
}

describe.concurrent("a chosen name", () => {
  test.each(["claude", "codex", "gemini", "pi"])("outlasts /clear in %s, though the variable differs", async (host) => {
    using team = createTeam();
    const first = await team.join({ host, name: "lead" });
    await first.ok("name", "boss");
    await first.stop();
    if (host !== "codex") await first.end("clear");
    await team.ok("send", "boss", "Meanwhile");
    const next = team.agent({ host, client: first.client, name: "lead" });
    expect((await next.start("clear")) + (await next.prompt())).toContain("Meanwhile");
    expect(await next.ok("name")).toBe("boss");
  });

  test("is not taken by a client that inherits the variable from an agent that has left the name", async () => {
    using team = createTeam();
    const parent = await team.join("lead");
    await parent.ok("name", "boss");
    await team.ok("send", "lead", "For the parent");
    expect(await startNested(parent, parent.cwd)).toEndWith("\nclaude-2\n");
    expect(await parent.news()).toContain("For the parent");
  });

  test("is not taken in another repository by such a client, which can still be given one", async () => {
    using team = createTeam();
    const parent = await team.join("lead");
    expect(await startNested(parent, team.repository("other"))).toBe("claude-2\n");
    expect(await startNested(parent, parent.cwd, "CROSSTALK_NAME=helper")).toEndWith("\nhelper\n");
  });

  test("that was refused is granted to a resume that asks again", async () => {
    using team = createTeam();
    const [first, second] = await team.gather("lead", "lead");
    await Promise.all([first.kill(), second.kill()]);
    const resumed = team.agent({ id: second.id, name: "lead" });
    await resumed.start("resume");
    expect(await resumed.ok("name")).toBe("lead");
  });

  test("is not given to an agent elsewhere, and ends in no dash", async () => {
    using team = createTeam();
    const chooser = await team.join("claude-2");
    const stranger = await team.join({ cwd: team.repository("other") });
    expect(await stranger.ok("name")).toBe("claude-3");
    expect((await chooser.run("name", "lead-")).exitCode).toBe(1);
  });
});
