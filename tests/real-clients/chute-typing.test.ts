import { describe, expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { HOST_NAMES } from "../../lib/clients/all.ts";
import { createChuteHosts, handleMail, IDS } from "./support/chute.ts";
import { tool, write } from "./support/steps.ts";

const ESCALATION = { cmd: "touch approved", sandbox_permissions: "require_escalated", justification: "May I?" };

test("after a plain setup, Gemini CLI starts under the runner and is woken by it", async () => {
  using hosts = await createChuteHosts();
  const gemini = await hosts.interactive("gemini", { env: hosts.shimmed });
  gemini.otherwise = handleMail;
  await hosts.send(IDS.gemini, "What is six times seven?", "--ask");
  await gemini.received("What is six times seven?");
  expect(await hosts.chute("check", "--as", "dana", "--wait", "--timeout", "60")).toContain("The answer is 42");
  expect(gemini.requests[0].news).toContain("[agentchute:run] check inbox");
});

describe.each(["runner", "tmux"])("with --wake %s", (route) => {
  test.each(HOST_NAMES)("%s keeps its draft and its open dialog, and is woken after each", async (host) => {
    using hosts = await createChuteHosts("--wake", route);
    const [id, cue] = [IDS[host], `[agentchute:${route === "tmux" ? "tmux" : "run"}] check inbox`];
    const session = await hosts.interactive(host, { asks: true, env: hosts.shimmed, daemon: route === "runner" });
    // This model may run no command unasked, so the test reads the mail for it.
    session.otherwise = async () => ({
      text: `Read: ${await hosts.chute("check", "--as", id)}`.replace(/[\s\S]*(letter \d)[\s\S]*/, "Read $1."),
    });
    await session.turn();
    await hosts.resting(id);

    hosts.tmux.run("resize-window", "-t", session.id, "-x", "100", "-y", "40");
    session.type("delete the old");
    await session.shows("delete the old");
    await hosts.send(id, "letter 1");
    await hosts.held(id, "draft");
    expect(session.screen()).not.toContain(cue);
    session.press("C-u");
    await session.shows("Read letter 1.");
    expect(session.requests.at(-1).news).toContain(cue);
    expect(session.text()).not.toContain("delete the old");

    await hosts.resting(id);
    session.steps.push(host === "codex" ? tool("exec_command", ESCALATION) : write("approved", "yes"));
    await session.submit("Do something that needs approval");
    await session.shows(/1\. (Yes|Allow)/);
    await hosts.send(id, "letter 2");
    await hosts.held(id, "dialog");
    expect(session.screen()).toMatch(/1\. (Yes|Allow)/);
    session.press("Escape");
    await session.shows("Read letter 2.");
    expect(session.text().split(cue)).toHaveLength(3);
    expect(existsSync(hosts.path("repo/approved"))).toBe(false);
  });
});
