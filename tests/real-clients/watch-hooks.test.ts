import { describe, expect, test } from "bun:test";
import { existsSync, readdirSync } from "node:fs";
import { HOST_NAMES } from "../../lib/clients/all.ts";
import { writePlugin } from "../../scripts/plugin.ts";
import { commandOf } from "../support/sandbox.ts";
import { until } from "../support/until.ts";
import { createHosts } from "./support/hosts.ts";
import { batch, edit, hold, read, say, shell, subagent, write } from "./support/steps.ts";

const STATE = "home/.claude/state/multi-agent-watch";
const AWKWARD = `why "this" 'and' $(touch pwned) \`touch pwned\` $HOME; \\n !`;

async function createInstalled(env = { MW_CLAUDE_BIN: "none" }) {
  const hosts = createHosts({ env });
  hosts.repository("repo", { "README.md": "A project.\n", "a.txt": "one\ntwo\nthree\n" });
  const install = await hosts.run("watch-hooks", ["install", "--host", HOST_NAMES.join(), "--writable-root"]);
  expect(install.exitCode).toBe(0);
  return hosts;
}

async function sessionsOf(hosts) {
  return JSON.parse((await hosts.run("watch-hooks", ["status", "--json"])).stdout).sessions;
}

/** Starts a session that takes `steps` and then stays in its turn, until `resume` gives it more. */
async function startHeld(hosts, host, steps = [], options = {}) {
  let [isWaiting, isResumed] = [false, false];
  const wait = (request) => {
    isWaiting = true;
    return hold(() => isResumed, shell("true"))(request);
  };
  const session = await hosts.startHeadless(host, { ...options, steps: [...steps, wait] });
  await until(() => isWaiting, session.screen, 90_000);
  return Object.assign(session, {
    resume(...more) {
      session.steps.push(...more);
      isResumed = true;
      return session.finished;
    },
  });
}

describe.each(HOST_NAMES)("%s", (host) => {
  test("is told of a Claude Code sibling, gets its message in mid-turn, and answers under its own name", async () => {
    using hosts = await createInstalled();
    const first = await startHeld(hosts, "claude", [shell("watch-hooks summary 'Reworking the login form'")]);
    const second = await startHeld(hosts, host);
    const sessions = await sessionsOf(hosts);
    const [elder, younger] = [sessions.find(({ summary }) => summary), sessions.find(({ summary }) => !summary)];
    expect(younger.client).toBe(host);
    expect(second.requests[0].text).toContain(`${elder.name} (${elder.session_id.slice(0, 8)}): Claude Code`);
    expect(second.requests[0].text).toContain("doing: Reworking the login form");

    await first.resume(shell(`watch-hooks send ${younger.name} 'The schema is frozen'`), async () => {
      await second.resume(shell("watch-hooks send all 'Understood, over'"));
      return shell("true");
    });

    expect(second.requests[1].news).toContain("The schema is frozen");
    expect(second.text().split("The schema is frozen")).toHaveLength(2);
    expect(first.text()).toContain(`message from ${younger.name}`);
    expect(first.text()).toContain("Understood, over");
    expect(first.text()).toContain(`Left this repository: ${younger.name}`);
    expect(await sessionsOf(hosts)).toEqual([]);
  });

  test("keeps mail out of a subagent's context", async () => {
    using hosts = await createInstalled();
    hosts.write("note.txt", "For the parent alone");
    const sendThenWork = async () => {
      await hosts.run("watch-hooks", ["send", "all", "--body-file", hosts.path("note.txt")], { cwd: "repo" });
      return shell("echo inner");
    };
    const session = await hosts.startHeadless(host, {
      steps: [
        subagent(sendThenWork, say("Reported.")),
        hold(() => session.subagentRequests.length === 2, shell("true")),
      ],
    });
    await session.finished;
    expect(session.subagentRequests.at(-1).text).not.toContain("For the parent alone");
    expect(session.text()).toContain("For the parent alone");
  });

  test("keeps its name, mail, edits and claims through /clear", async () => {
    using hosts = await createInstalled();
    const session = await hosts.interactive(host);
    await session.turn(write("new.txt", "mine\n"), shell("watch-hooks claim docs"));
    const [before] = await sessionsOf(hosts);
    // One sent to its name would wake it, and might be read before the clear.
    await hosts.run("watch-hooks", ["send", "all", "Sent before the clear"], { cwd: "repo" });
    await session.submit("/clear");
    await until(() => !session.screen().includes("Finished job"), session.screen);
    if (host !== "codex") await until(async () => (await sessionsOf(hosts))[0]?.session_id !== before.session_id);
    await session.turn(shell("watch-hooks summary 'After the clear'"));

    const after = await sessionsOf(hosts);
    expect(after).toMatchObject([
      { name: before.name, edited: ["new.txt"], claims: [{ glob: "docs" }], summary: "After the clear" },
    ]);
    expect(after[0].session_id).not.toBe(before.session_id);
    expect(session.text()).toContain("Sent before the clear");
  });

  test("is stopped before it overwrites a sibling's edit: the whole batch, but not the retry", async () => {
    using hosts = await createInstalled();
    const owner = await startHeld(hosts, host === "claude" ? "codex" : "claude", [
      read("a.txt"),
      edit("a.txt", "one", "ONE"),
    ]);
    let contentAtDenial = "";
    const attempts = batch(edit("a.txt", "two", "TWO"), edit("a.txt", "three", "THREE"));
    const retry = () => {
      contentAtDenial = hosts.read("repo/a.txt");
      return edit("a.txt", "three", "3");
    };
    const session = await hosts.headless(host, { steps: [read("a.txt"), attempts, retry] });

    expect(contentAtDenial).toBe("ONE\ntwo\nthree\n");
    expect(session.requests[2].news).toContain("This edit was not made");
    expect(session.requests[2].news).toMatch(/edited a\.txt \d+s ago/);
    expect(hosts.read("repo/a.txt")).toBe("ONE\ntwo\n3\n");
    await owner.resume();
    expect(owner.text()).toContain("is editing a.txt");
  });

  test("is stopped before git stash takes a sibling's edit, and again on a plain retry", async () => {
    using hosts = await createInstalled();
    await startHeld(hosts, host === "claude" ? "codex" : "claude", [read("a.txt"), edit("a.txt", "one", "ONE")]);
    const session = await hosts.headless(host, {
      steps: [shell("git stash"), shell("git stash"), shell("git status --short")],
    });

    for (const { news } of session.requests.slice(1, 3)) expect(news).toContain("at risk: a.txt");
    expect(session.requests[3].news).toContain("M a.txt");
    expect(hosts.git("repo", "stash", "list")).toBe("");
  });
});

test("a Claude Code subagent's retry of a paused edit goes through, and its batch does not", async () => {
  using hosts = await createInstalled();
  await startHeld(hosts, "codex", [edit("a.txt", "one", "ONE")]);
  const attempts = batch(edit("a.txt", "two", "TWO"), edit("a.txt", "three", "THREE"));
  const session = await hosts.startHeadless("claude", {
    steps: [
      subagent(read("a.txt"), attempts, edit("a.txt", "three", "3"), say("Reported.")),
      hold(() => session.subagentRequests.length === 4, say("Done.")),
    ],
  });
  await session.finished;
  expect(hosts.read("repo/a.txt")).toBe("ONE\ntwo\n3\n");
});

test("Codex sends from a linked worktree, inside its sandbox", async () => {
  using hosts = await createInstalled();
  hosts.git("repo", "worktree", "add", "-q", "../feature", "-b", "feature");
  const claude = await startHeld(hosts, "claude");
  const codex = await hosts.headless("codex", {
    cwd: "feature",
    steps: [shell("watch-hooks send all 'From the worktree'")],
  });
  await claude.resume();
  expect(codex.requests[0].text).toMatch(/in another checkout, \S+repo, branch main/);
  expect(claude.text()).toContain("From the worktree");
});

test("Codex without the writable root is told the remedy", async () => {
  using hosts = createHosts();
  hosts.repository();
  await hosts.run("watch-hooks", ["install", "--host", "codex"]);
  const codex = await hosts.headless("codex", { steps: [shell("watch-hooks summary Working")] });
  expect(codex.text()).toContain("watch-hooks install --host codex --writable-root");
});

test("the real summariser is called once, with the digest and no tools, and does not register", async () => {
  using hosts = await createInstalled({});
  const session = await hosts.interactive("claude");
  await startHeld(hosts, "codex");
  await session.turn(shell("true"));
  await until(async () => (await sessionsOf(hosts))[0].summary === "A side answer.");
  await session.turn();
  const calls = session.sideRequests.filter(({ text }) => text.includes("user: Start job"));
  expect(calls).toHaveLength(1);
  expect(calls[0].body.model).toContain("haiku");
  expect(readdirSync(hosts.path(STATE, "sessions"))).toHaveLength(2);
  expect(readdirSync(`${hosts.own}/agents/recent`)).toHaveLength(2);
});

async function expectSlashCommands(hosts, prefix) {
  const recipient = await startHeld(hosts, "claude");
  const [{ name }] = await sessionsOf(hosts);
  const sender = await hosts.interactive("claude");
  await sender.submit(`/${prefix}mw-send ${name} ${AWKWARD}`);
  await sender.shows(`Sent to ${name}`);
  await sender.submit(`/${prefix}mw-watch ${name}`);
  await sender.shows(`Watching ${name}`);
  await sender.submit(`/${prefix}mw-status`);
  await sender.shows("1 watcher, 1 pending message");
  expect(sender.requests).toEqual([]);

  await recipient.resume();
  expect(recipient.text()).toContain(`---\n${AWKWARD}\n---`);
  expect(existsSync(hosts.path("repo/pwned"))).toBe(false);
  await sender.turn();
  expect(sender.text()).toMatch(new RegExp(`Session ${name} \\(\\w+\\) has ended`));
}

test("/mw-send, /mw-watch and /mw-status run no shell and no model", async () => {
  using hosts = await createInstalled();
  await expectSlashCommands(hosts, "");
});

test("the plugin validates, installs from its marketplace, and serves the same commands", async () => {
  using hosts = createHosts({ env: { MW_CLAUDE_BIN: "none" } });
  hosts.repository();
  await hosts.run("cp", [commandOf("watch-hooks")[0], hosts.dir]);
  writePlugin(hosts.dir);
  for (const args of [
    ["validate", "plugin"],
    ["validate", "plugin/watch-hooks"],
    ["marketplace", "add", hosts.path("plugin")],
    ["install", "watch-hooks@crosstalk"],
  ]) {
    expect(await hosts.run("claude", ["plugin", ...args])).toMatchObject({ exitCode: 0 });
  }
  await expectSlashCommands(hosts, "");
});
