import { describe, expect, test } from "bun:test";
import { livenessOf, processTag } from "../../lib/base/processes.ts";
import { HOST_NAMES } from "../../lib/clients/all.ts";
import { until } from "../support/until.ts";
import { createChuteHosts, handleMail, IDS } from "./support/chute.ts";
import { fail, hold, say, shell, subagent } from "./support/steps.ts";

/** An interactive session that has had a first turn, and from then on handles its mail. */
async function idleAgent(hosts, host, options = {}) {
  const session = await hosts.interactive(host, options);
  await session.turn();
  await hosts.resting(options.id ?? IDS[host]);
  return Object.assign(session, { otherwise: handleMail });
}

test("an ask goes from an idle Claude Code to an idle Codex and back with no key pressed", async () => {
  using hosts = await createChuteHosts();
  const codex = await idleAgent(hosts, "codex", { daemon: true });
  const claude = await hosts.interactive("claude");
  // Codex answers only once Claude Code is at rest again, so that both are woken.
  codex.steps.push(hold(async () => claude.requests.length === 2 && (await hosts.resting(IDS.claude)), handleMail));
  claude.otherwise = handleMail;
  await claude.turn(shell(`chute send --to ${IDS.codex} --ask --task sum --body "What is six times seven?"`));

  await codex.received("What is six times seven?");
  await claude.received("The answer is 42");
  expect(claude.text()).toContain("<task-notification>");
  expect(JSON.parse(await hosts.chute("sent", "--as", IDS.claude, "--json"))).toMatchObject([{ state: "replied" }]);
  expect(await hosts.status(IDS.codex)).toMatchObject({ wake_route: "hooks", wake_method: "", replies_pending: 0 });
});

describe.each(HOST_NAMES)("in %s", (host) => {
  const sendSelf = (flags) => shell(`chute send --from dana --to ${IDS[host]} ${flags} >/dev/null`);

  test("mail that comes in mid-turn is announced once, and a bare check reads it", async () => {
    using hosts = await createChuteHosts();
    const steps = [
      sendSelf("--task 'the '$((2 * 4))'th task' --body hello-$((6 * 7))"),
      shell("true"),
      shell("chute check"),
    ];
    const { exitCode, requests } = await hosts.headless(host, { steps });
    expect(exitCode).toBe(0);
    expect(requests[0].text).toContain(`You are "${IDS[host]}"`);
    expect(requests.map(({ news }) => news.includes("dana: the 8th task"))).toEqual([false, true, false, false]);
    expect(requests.map(({ news }) => news.includes("hello-42"))).toEqual([false, false, false, true]);
    expect(await hosts.status(IDS[host])).toMatchObject({ status: "offline", unread_count: 0 });
    await until(() => hosts.processes().length === 0);
  });

  test("the finish gate sends back a model that ignores its mail three times, and no more", async () => {
    using hosts = await createChuteHosts();
    const steps = [sendSelf("--body hello"), say("Bye."), shell("true"), say("Bye."), shell("true")];
    const { exitCode, requests } = await hosts.headless(host, { steps });
    expect(exitCode).toBe(0);
    expect(requests.filter(({ news }) => news.includes("[chute] Before you finish"))).toHaveLength(3);
  });

  test("a subagent hears nothing of its parent's mail", async () => {
    using hosts = await createChuteHosts();
    const session = await hosts.startHeadless(host, {
      steps: [
        subagent(sendSelf("--task for-the-$((1))-parent --body hello"), shell("true")),
        hold(() => session.subagentRequests.length === 3, shell("true")),
        shell("chute check"),
      ],
    });
    await session.finished;
    expect(session.subagentRequests.at(-1).text).not.toContain("for-the-1-parent");
    expect(session.text()).toContain("dana: for-the-1-parent");
  });

  test("the agent keeps its id across /clear, and is still woken", async () => {
    using hosts = await createChuteHosts();
    const session = await idleAgent(hosts, host, { env: hosts.shimmed, daemon: true });
    await session.submit("/clear");
    await until(() => !session.screen().includes("Finished job"));
    await session.turn(shell('echo "I am $(chute identity)."'));
    expect(session.text()).toContain(`I am ${IDS[host]}.`);
    await hosts.resting(IDS[host]);
    await hosts.send(IDS[host], "after the clearing");
    await session.received("after the clearing");
  });
});

test("two Codex sessions under the shared daemon keep their own mail", async () => {
  using hosts = await createChuteHosts();
  const first = await idleAgent(hosts, "codex", {
    id: "reviewer",
    daemon: true,
    env: { AGENTCHUTE_AGENT_ID: "reviewer" },
  });
  const second = await idleAgent(hosts, "codex", { daemon: true });
  await Promise.all([hosts.send("reviewer", "letter-one"), hosts.send(IDS.codex, "letter-two")]);
  await Promise.all([first.received("letter-one"), second.received("letter-two")]);
  expect(first.text()).not.toContain("letter-two");
  expect(second.text()).not.toContain("letter-one");
});

test("Codex's daemon is not asked to run a session whose terminal has closed", async () => {
  using hosts = await createChuteHosts();
  const codex = await idleAgent(hosts, "codex", { daemon: true });
  const terminal = processTag(Number(codex.ask("pane_pid")));
  codex.close();
  await until(() => livenessOf(terminal) === "dead");
  await hosts.send(IDS.codex, "too late");
  await until(async () => (await hosts.status(IDS.codex)).phase === undefined);
  expect(codex.text()).not.toContain("too late");
});

test("Codex that is restarted while the daemon still has its old session keeps its id", async () => {
  using hosts = await createChuteHosts();
  const options = { id: "reviewer", daemon: true, env: { AGENTCHUTE_AGENT_ID: "reviewer" } };
  const first = await idleAgent(hosts, "codex", options);
  await hosts.send("reviewer", "letter-one");
  await first.received("letter-one");
  await hosts.resting("reviewer");
  const terminal = processTag(Number(first.ask("pane_pid")));
  first.close();
  await until(() => livenessOf(terminal) === "dead");

  const second = await hosts.interactive("codex", options);
  await second.turn(shell('echo "I am $(chute identity)."'));
  expect(second.text()).toContain("I am reviewer.");
  second.otherwise = handleMail;
  await hosts.resting("reviewer");
  await hosts.send("reviewer", "letter-two");
  await second.received("letter-two");
});

test("Codex is woken after a first turn that an API error ended", async () => {
  using hosts = await createChuteHosts();
  const codex = await hosts.interactive("codex", { daemon: true, steps: [fail("Out of order")] });
  codex.otherwise = handleMail;
  await codex.submit("A first job");
  await codex.shows("Out of order");
  await hosts.send(IDS.codex, "after the error");
  await codex.received("after the error");
});

test("Codex outside the daemon keeps its id across /new", async () => {
  using hosts = await createChuteHosts();
  const codex = await idleAgent(hosts, "codex");
  await codex.submit("/new");
  await codex.shows("Use current Git worktree");
  codex.press("Enter");
  await until(() => !codex.screen().includes("Finished job"));
  await codex.turn(shell('echo "I am $(chute identity)."'));
  expect(codex.text()).toContain(`I am ${IDS.codex}.`);
});

test("Claude Code is woken for mail that was waiting, and again after an interrupted turn", async () => {
  using hosts = await createChuteHosts();
  await hosts.chute("register", "--as", IDS.claude);
  await hosts.send(IDS.claude, "left overnight");
  const claude = await hosts.interactive("claude", { steps: [handleMail, hold(() => false, say("Never."))] });
  claude.otherwise = handleMail;
  await claude.received("left overnight");
  claude.press("Escape");
  await claude.shows("Interrupted");

  claude.type("a half-typed draft");
  await hosts.send(IDS.claude, "after the interruption");
  await claude.received("after the interruption");
  await claude.shows(/❯\sa half-typed draft/);
  expect(claude.text()).not.toContain("half-typed");
});

test("Claude Code is woken after a slash command that a hook answered, and hears of mail within one that runs", async () => {
  using hosts = await createChuteHosts();
  const command = `if grep -q answered; then echo '{"decision":"block","reason":"Said by a hook"}'; fi`;
  const hooks = { UserPromptExpansion: [{ hooks: [{ type: "command", command }] }] };
  hosts.write("repo/.claude/settings.local.json", JSON.stringify({ hooks }));
  hosts.write("repo/.claude/commands/say.md", "Say hello");
  const claude = await idleAgent(hosts, "claude");
  await claude.submit("/say answered");
  await claude.shows("Said by a hook");
  await hosts.send(IDS.claude, "letter-one");
  await claude.received("letter-one");

  await hosts.resting(IDS.claude);
  const hasWoken = async () => (await hosts.status(IDS.claude)).phase === "woken";
  claude.steps.push(hold(hasWoken, say("Hello.")));
  await claude.submit("/say aloud");
  await claude.received("Say hello");
  await hosts.send(IDS.claude, "letter-two");
  await claude.received("letter-two");
  await hosts.resting(IDS.claude);
  await hosts.send(IDS.claude, "letter-three");
  await claude.received("letter-three");
});

test("after Esc in Codex, status says why no wake comes, and the next prompt brings the mail", async () => {
  using hosts = await createChuteHosts();
  const codex = await idleAgent(hosts, "codex", { daemon: true });
  codex.steps.push(hold(() => false, say("Never.")));
  await codex.submit("A long job");
  await codex.received("A long job");
  codex.press("Escape");
  await codex.shows("interrupted");
  await hosts.send(IDS.codex, "meanwhile");
  await hosts.held(IDS.codex, "after Esc");
  await codex.submit("Carry on");
  await codex.received("meanwhile");
});

test("an agent that five wakes got only to read mail is left alone until it is prompted", async () => {
  using hosts = await createChuteHosts();
  const claude = await idleAgent(hosts, "claude");
  // A person's message always wakes.
  await hosts.chute("register", "--as", "bot", "--vendor", "local");
  for (let round = 1; round <= 5; round++) {
    claude.steps.push(handleMail, say(`Read number ${round}.`));
    await hosts.chute("send", "--from", "bot", "--to", IDS.claude, "--body", `ping ${round}`);
    await claude.shows(`Read number ${round}.`);
    await hosts.resting(IDS.claude);
  }
  await hosts.held(IDS.claude, "5 wakes in a row");
  await claude.turn();
  await hosts.resting(IDS.claude);
  expect((await hosts.status(IDS.claude)).wake_held).toBeUndefined();
});

test("Codex in a linked worktree is not told to run a check that its sandbox forbids", async () => {
  using hosts = await createChuteHosts();
  hosts.git("repo", "add", "-A");
  hosts.git("repo", "commit", "-qm", "Set up");
  hosts.git("repo", "worktree", "add", "-q", "../side");
  await hosts.chute("register", "--as", "codex-side");
  await hosts.send("codex-side", "hello from main");
  const confined = await hosts.headless("codex", { cwd: "side", steps: [shell("chute pending --show-body")] });
  expect(confined.requests[0].text).toContain('"chute pending --show-body" shows it');
  expect(confined.text()).toContain("hello from main");
  expect(confined.text()).not.toContain("[chute] Before you finish");

  await hosts.chute("setup", "--yes", "--no-profile", "--writable-root");
  const allowed = await hosts.headless("codex", { cwd: "side", steps: [say("Bye."), shell("chute check")] });
  expect(allowed.text()).toContain("[chute] Before you finish");
  expect((await hosts.status("codex-side")).unread_count).toBe(0);
});
