import { describe, expect, test } from "bun:test";
import { HOST_NAMES } from "../../lib/clients/all.ts";
import { createStore } from "../comms/store.ts";
import { until } from "../support/until.ts";
import { createHosts } from "./support/hosts.ts";
import { say, shell, subagent } from "./support/steps.ts";

async function createHostsWithComms(installFlags = ["--writable-root"]) {
  const hosts = await createStore({ members: ["lead"], sandbox: createHosts() });
  hosts.repository();
  expect(await hosts.comms("install", "--host", HOST_NAMES.join(), ...installFlags)).toMatchObject({ exitCode: 0 });
  return hosts;
}

/** Has the lead send `body` while the model is thinking, and then takes `step`. */
const afterSending = (hosts, body, step) => async () => {
  await hosts.send("lead", body, "--to", "worker");
  return step;
};

describe.each(HOST_NAMES)("comms in %s", (host) => {
  test("a dispatched session joins, gets a message between tool calls, and answers under its name", async () => {
    using hosts = await createHostsWithComms();
    await hosts.send("lead", "before your time");
    const session = await hosts.headless(host, {
      env: { CATALYST_COMMS_CHANNEL: "demo", COMMS_AS: "worker", COMMS_ORCH: "wave-1" },
      steps: [afterSending(hosts, "mind the lexer", shell("true")), shell("comms send demo noted"), say("Done.")],
    });

    expect(session.exitCode).toBe(0);
    expect(session.requests[0].text).toMatch(/You are worker in demo.*1 earlier message/s);
    expect(session.requests[1].news).toContain("mind the lexer");
    expect(session.requests[2].news).not.toContain("mind the lexer");
    expect(session.text()).not.toContain("before your time");
    expect([await hosts.bodies("--from", "worker"), hosts.members()[1].orch]).toEqual([["noted"], "wave-1"]);
  });

  test("a message that arrives while a subagent works waits for the parent", async () => {
    using hosts = await createHostsWithComms();
    const session = await hosts.startHeadless(host, {
      steps: [
        shell("comms join demo --as worker"),
        subagent(afterSending(hosts, "for the parent", shell("true")), say("Reported.")),
        async () => (await until(() => session.subagentRequests.length === 2)) && shell("true"),
        say("Done."),
      ],
    });
    await session.finished;
    expect(session.subagentRequests.map(({ text }) => text).join()).not.toContain("for the parent");
    expect(session.text()).toContain("for the parent");
  });
});

test.each(["claude", "codex"])("an idle %s is woken by a message to its name, and not by a broadcast", async (host) => {
  using hosts = await createHostsWithComms();
  const session = await hosts.interactive(host);
  await session.turn(shell("comms join demo --as worker"));
  const requestsWhenIdle = session.requests.length;

  session.steps.push(shell("comms send demo awake"), say("Answered."));
  await hosts.send("lead", "just so you know");
  await hosts.send("lead", "are you there?", "--to", "worker");
  await session.shows("Answered.");
  expect(session.requests[requestsWhenIdle].news).toMatch(/just so you know.*are you there\?/s);
  expect(await hosts.bodies("--from", "worker")).toEqual(["awake"]);
});

test("a write that Codex's sandbox refuses names the remedy", async () => {
  using hosts = await createHostsWithComms([]);
  const session = await hosts.headless("codex", { steps: [shell("comms send demo hi --as worker"), say("Done.")] });
  expect(session.requests[1].news).toContain("comms install --host codex --writable-root");
});
