/** The clients that only the front door serves, each after one `crosstalk install`. */
import { describe, expect, test } from "bun:test";
import { until } from "../support/until.ts";
import { edit, fail, read, say, shell, subagent, write } from "./support/steps.ts";
import { createTeamHosts } from "./support/team.ts";

const HOSTS = ["copilot", "opencode", "pi", "qwen"];
const NEW_SESSION = { copilot: "/clear", opencode: "/new", pi: "/new", qwen: "/clear" };

describe.each(HOSTS)("%s", (host) => {
  const name = `${host}-1`;

  test("is told of a peer, given mail mid-turn, denied its file, and held until it answers", async () => {
    using hosts = await createTeamHosts([host]);
    await hosts.sibling("anna", "README.md");
    let id = "";
    const run = await hosts.headless(host, {
      steps: [
        async () => {
          id = await hosts.send(name, "Is the <parser> ready?", "--ask", "--as", "anna");
          return shell("crosstalk name");
        },
        read("README.md"),
        edit("README.md", "By anna.", "By me."),
        shell("git stash"),
        say("All done."),
        () => shell(`crosstalk reply ${id} 'It is ready'`),
      ],
    });
    expect(run).toMatchObject({ exitCode: 0 });
    const [first, mail, , edited, stashed, held] = run.requests.map(({ news }) => news);
    expect(first).toContain("anna");
    expect(first.split(name)).toHaveLength(2);
    expect(mail).toMatch(/Is the .+parser.+ ready\?/);
    expect(mail).toContain(name);
    for (const denial of [edited, stashed]) expect(denial).toMatch(/anna[\s\S]*README|README[\s\S]*anna/);
    expect(hosts.read("repo/README.md")).toBe("By anna.\n");
    expect(held).toContain(`crosstalk reply ${id}`);
    expect(JSON.parse(await hosts.ok("inbox", "--json", "--as", "anna"))).toMatchObject([
      { from: name, body: "It is ready" },
    ]);
    expect(hosts.git("repo", "status", "--short")).toBe(" M README.md\n");
    expect(hosts.log()).toBe("");
  });

  test("is woken when idle, past a draft, after Esc, after a failure and in a new conversation", async () => {
    using hosts = await createTeamHosts([host]);
    const agent = await hosts.interactive(host);
    async function wake(text) {
      await hosts.resting(name);
      await hosts.send(name, text);
      await agent.received(text);
      await hosts.resting(name);
    }
    // OpenCode has no session until then.
    if (host !== "opencode") await wake("Before any prompt");
    await agent.turn();
    agent.type("half a thought");
    await agent.shows("half a thought");
    await wake("When idle");
    await agent.shows("half a thought");
    expect(agent.text()).not.toContain("half a thought");
    agent.press("C-u");

    agent.steps.push(() => new Promise(() => {}));
    await agent.submit("Think for ever");
    await agent.received("Think for ever");
    await until(async () => {
      if (hosts.record(name).phase === "idle") return true;
      // Some want it twice in quick succession.
      agent.press("Escape");
      await Bun.sleep(400);
    });
    await wake("After Esc");

    agent.press("C-u");
    agent.steps.push(fail("Out of order"));
    await agent.submit("Fail now");
    await agent.received("Fail now");
    await wake("After a failure");

    await agent.turn(shell("crosstalk claim README.md"));
    const before = hosts.record(name).session_id;
    await agent.submit(NEW_SESSION[host]);
    await until(() => !agent.screen().includes("Finished job"), agent.screen);
    if (host !== "opencode") await until(() => hosts.record(name)?.session_id !== before);
    await hosts.resting(name);
    agent.steps.push(shell("echo I am $(crosstalk name)"));
    // Qwen Code drops what is entered while it clears, and does not show when that is over.
    await until(async () => {
      if (agent.steps.length === 0) return true;
      await agent.submit("Who are you?");
      await Bun.sleep(1500);
    });
    await agent.received(`I am ${name}`);
    expect(hosts.record(name).session_id).not.toBe(before);
    expect(JSON.parse(await hosts.ok("status", "--json")).agents).toMatchObject([{ name, claims: ["README.md"] }]);
    await wake("In a new conversation");
    expect(await hosts.ok("log", "--json")).not.toContain("departure");

    agent.close();
    await until(() => hosts.waiters().length === 0);
    expect(hosts.log()).toBe("");
  });

  test("loses a sibling none of its work to a command that no guard foresees", async () => {
    using hosts = await createTeamHosts([host]);
    await hosts.sibling("anna", "README.md");
    hosts.script("tidy", "echo gone > README.md");
    await hosts.headless(host, { steps: [shell("tidy")] });
    const losses = JSON.parse(await hosts.ok("lost", "--json"));
    expect(losses).toMatchObject([{ path: "README.md", owner: "anna", by: name }]);
    await hosts.ok("restore", losses[0].id);
    expect(hosts.read("repo/README.md")).toContain("By anna.");
  });

  test("is left as it was by uninstall", async () => {
    using hosts = await createTeamHosts([host], { isInstalled: false });
    const before = hosts.settings();
    await hosts.install("--allow", "--mcp");
    expect(hosts.settings()).not.toEqual(before);
    await hosts.ok("uninstall", "--yes");
    expect(hosts.settings()).toEqual(before);

    const run = await hosts.headless(host, { steps: [write("new.txt", "new\n")] });
    expect(run).toMatchObject({ exitCode: 0 });
    expect(hosts.read("repo/new.txt")).toBe("new\n");
    expect(hosts.records()).toEqual([]);
  });

  // Pi has none.
  test.skipIf(host === "pi")(
    "has a subagent that is guarded, and takes neither a name nor its parent's mail",
    async () => {
      using hosts = await createTeamHosts([host]);
      await hosts.sibling("anna", "README.md");
      const sendFirst = async () => (await hosts.send(name, "For the parent")) && shell("echo I am $(crosstalk name)");
      const run = await hosts.headless(host, { steps: [subagent(sendFirst, shell("git stash"), say("Over."))] });
      const heard = run.subagentRequests.at(-1).text;
      expect(heard).toContain(`I am ${name}`);
      expect(heard).toContain("anna");
      expect(heard).not.toContain("For the parent");
      expect(run.text()).toContain("For the parent");
      expect(
        hosts
          .records()
          .map((agent) => agent.name)
          .sort(),
      ).toEqual(["anna", name]);
    },
  );
});

test.each(["opencode", "qwen"])("with --allow, %s asks about other commands, and not about ours", async (host) => {
  using hosts = await createTeamHosts([host], { isInstalled: false });
  const config = "home/.config/opencode/opencode.json";
  if (host === "opencode")
    hosts.write(config, JSON.stringify({ ...hosts.readJson(config), permission: { bash: "ask" } }));
  await hosts.install("--allow");
  const agent = await hosts.interactive(host, { asks: true });
  await agent.turn(shell("crosstalk inbox"), shell("crosstalk send pat 'Unasked'"));
  expect(await hosts.ok("inbox")).toContain("Unasked");

  agent.steps.push(shell("crosstalk off"));
  await agent.submit("Go on");
  await until(() => hosts.record(`${host}-1`).phase === "dialog", agent.screen);
  await agent.shows(/Allow once/i);
  agent.press("Escape");
  await hosts.resting(`${host}-1`);
});

test("OpenCode stays in plan mode when it is woken", async () => {
  using hosts = await createTeamHosts(["opencode"]);
  const agent = await hosts.interactive("opencode", { args: ["--agent", "plan"] });
  await agent.turn();
  await hosts.resting("opencode-1");
  await hosts.send("opencode-1", "Wake up");
  expect((await agent.received("Wake up")).news).toMatch(/plan mode (is )?active/i);
});

describe("Copilot CLI, in a project that chute setup prepared for Claude Code,", () => {
  async function createProject() {
    const hosts = await createTeamHosts(["copilot"], { isInstalled: false });
    const setup = await hosts.run("chute", ["setup", "--yes", "--no-profile", "--wrappers", "claude-code"], {
      cwd: "repo",
    });
    expect(setup).toMatchObject({ exitCode: 0 });
    expect(hosts.read("repo/.claude/settings.json")).toContain("asyncRewake");
    return hosts;
  }

  test("finishes its turn, and is not taken for Claude Code", async () => {
    using hosts = await createProject();
    const run = await hosts.headless("copilot", { steps: [shell("echo $((6 * 7))"), say("Turn over.")] });
    expect(run).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("Turn over.") });
    expect(run.requests[1].news).toContain("42");
    expect(hosts.records()).toEqual([]);
  });

  test("is served once after crosstalk install", async () => {
    using hosts = await createProject();
    await hosts.install("--host", "claude,copilot");
    const run = await hosts.headless("copilot", {
      steps: [async () => (await hosts.send("copilot-1", "Only once")) && shell("true")],
    });
    expect(run.text().split("Only once")).toHaveLength(2);
    expect(hosts.records()).toMatchObject([{ host: "copilot" }]);
  });
});
