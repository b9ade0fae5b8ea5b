import { describe, expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { HOST_NAMES } from "../../lib/clients/all.ts";
import { createHosts } from "./support/hosts.ts";
import { batch, edit, hold, read, say, shell, subagent, write } from "./support/steps.ts";

describe.each(HOST_NAMES)("the harness drives %s", (host) => {
  test("through every kind of step in a one-shot run", async () => {
    using hosts = createHosts();
    hosts.repository();
    const session = await hosts.startHeadless(host, {
      steps: [
        batch(shell("echo $((6 * 7))-answer"), write("new.txt", "one\ntwo\n")),
        read("README.md"),
        edit("README.md", "A project.", "Our project."),
        subagent(shell("echo $((2 * 4))-inner"), say("Reported.")),
        hold(() => session.subagentRequests.length === 2, say("All over.")),
      ],
    });
    expect(await session.finished).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("All over.") });
    expect(session.requests[1].news).toContain("42-answer");
    expect(hosts.read("repo/new.txt")).toBe("one\ntwo\n");
    expect(hosts.read("repo/README.md")).toBe("Our project.\n");
    expect(session.subagentRequests.at(-1).news).toContain("8-inner");
    expect(session.text()).not.toContain("8-inner");
  });

  test("in a terminal, with its hooks running", async () => {
    using hosts = createHosts();
    hosts.repository();
    const hooks = { SessionStart: [{ hooks: [{ type: "command", command: `touch ${hosts.path("started")}` }] }] };
    hosts.write(`repo/.${host}/${host === "codex" ? "hooks" : "settings"}.json`, JSON.stringify({ hooks }));
    const session = await hosts.interactive(host);
    await session.turn(shell("echo $((6 * 7))-answer"));
    expect(session.text()).toContain("42-answer");
    expect(existsSync(hosts.path("started"))).toBe(true);
  });
});
