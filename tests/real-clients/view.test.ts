import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { until } from "../support/until.ts";
import { openTop, watchDesktop } from "../view/support.ts";
import { createHosts } from "./support/hosts.ts";
import { say, shell, tool } from "./support/steps.ts";

/** A build that runs until the test lets it end. */
const BUILD = 'python3 -c \'open("started", "w")\'; while [ ! -e finished ]; do sleep 0.2; done';

async function atDialog(hosts, host, step) {
  hosts.repository("repo");
  await hosts.install("--host", host);
  const [session, top] = [await hosts.interactive(host, { asks: true }), await openTop(hosts.tmux)];
  session.steps.push(step, say("Built"));
  await session.submit("Build it");
  await session.shows(/1\. (Yes|Allow)/);
  await top.shows(new RegExp(`Needs attention.*\\n! dialog .*${host}-1[\\s\\S]*▲ needs-you`));
  return { session, top };
}

test("Claude Code's dialog rises to the top, notifies once, and clears while the approved command still runs", async () => {
  using hosts = createHosts({ env: { MW_SUMMARY_HOSTS: "none" } });
  const shown = watchDesktop(hosts);
  hosts.script("build", BUILD);
  const { session, top } = await atDialog(hosts, "claude", shell("build"));
  expect(shown()).toEqual([]);
  await until(() => shown().length > 0, undefined, 45_000);

  session.press("Enter");
  await until(() => existsSync(hosts.path("repo/started")));
  await top.shows("● working");
  expect(top.screen()).not.toContain("Needs attention");
  hosts.write("repo/finished", "");
  await top.shows("○ idle");
  expect(shown()).toEqual([expect.stringMatching(/^claude-1 needs you/)]);

  session.steps.push(shell("build again"));
  await session.submit("Build it again");
  await top.shows("▲ needs-you");
  session.press("Escape");
  await top.shows("○ idle");
  process.kill(Number(session.ask("pane_pid")), "SIGKILL");
  await top.shows("× ended");
});

test.each([
  [
    "codex",
    tool("exec_command", { cmd: "touch approved", sandbox_permissions: "require_escalated", justification: "May I?" }),
  ],
  ["gemini", shell("touch approved")],
])("the dialog of %s rises to the top, and clears once the approved command has run", async (host, step) => {
  using hosts = createHosts({ env: { MW_QUIET: "1", MW_SUMMARY_HOSTS: "none" } });
  const { session, top } = await atDialog(hosts, host, step);
  session.press("Enter");
  await top.shows("○ idle");
  expect(top.screen()).not.toContain("Needs attention");
  expect(existsSync(hosts.path("repo/approved"))).toBe(true);
});
