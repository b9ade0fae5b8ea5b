import { describe, expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { until } from "../support/until.ts";
import { trustCodexHooks } from "./support/codex-trust.ts";
import { createHosts } from "./support/hosts.ts";
import { say, shell, write } from "./support/steps.ts";

const QUIET = { env: { MW_QUIET: "1", MW_SUMMARY_HOSTS: "none", SHELL: "/bin/bash", USER: "pat" } };
const THREE = ["--host", "claude,codex,gemini"];

/** A model that answers an ask with the command that it was taught, and otherwise ends its turn. */
const answering = (words) => (request) => {
  const [taught] = /crosstalk reply \w+/.exec(request.news.split("asks.")[1] ?? "") ?? [];
  return taught ? shell(`${taught} '${words.slice(0, 3)}''${words.slice(3)}'`) : say("Done.");
};

test("after one install, a lead asks all across three clients and three worktrees, and hears both", async () => {
  using hosts = createHosts(QUIET);
  hosts.repository();
  hosts.git("repo", "worktree", "add", "-q", "../early", "-b", "early");
  await hosts.install(...THREE);
  hosts.git("repo", "worktree", "add", "-q", "../late", "-b", "late");

  const codex = await hosts.interactive("codex", { cwd: "early" });
  await codex.turn();
  const gemini = await hosts.interactive("gemini", { cwd: "late", env: hosts.installedPath });
  await gemini.turn();
  const lead = await hosts.interactive("claude", { env: { CROSSTALK_NAME: "lead" } });
  codex.otherwise = answering("Green in early");
  gemini.otherwise = answering("Green in late");
  await lead.turn(shell("crosstalk send all 'Tests green''??' --ask"));

  for (const words of ["Green in early", "Green in late"]) await lead.received(words);
  for (const worker of [codex, gemini]) expect(worker.requests[1].news).toContain("Tests green??");
  for (const folder of ["repo", "early", "late"])
    expect(hosts.git(folder, "status", "--porcelain", "--ignored")).toBe("");
  const ours =
    /\[crosstalk\][^\n]*(\n--- peer text[\s\S]*?--- end of peer text \w+ ---)?|Your name is [\w-]+\. [^\n]*/g;
  const costs = [lead, codex, gemini].map(
    (session) => `${session.host} ${Buffer.byteLength(session.text().match(ours).join("\n"))}`,
  );
  console.log(`Bytes of context: ${costs.join(", ")}`);
});

test("inside Claude Code's sandbox, send, reply and claim work, and with --allow ask for nothing", async () => {
  using hosts = createHosts(QUIET);
  hosts.repository();
  const settings = {
    sandbox: {
      enabled: true,
      failIfUnavailable: true,
      autoAllowBashIfSandboxed: false,
      allowUnsandboxedCommands: false,
      enableWeakerNestedSandbox: true,
    },
  };
  hosts.write(
    "home/.claude/settings.json",
    JSON.stringify({ ...settings, permissions: { allow: ["Bash(python3:*)"] } }),
  );
  await hosts.install("--host", "claude", "--allow");
  const person = async (...words) => (await hosts.run("crosstalk", words, { cwd: "repo" })).stdout;
  const session = await hosts.interactive("claude", { asks: true });
  await session.turn(
    shell("crosstalk claim docs"),
    shell("crosstalk summary 'In the box'"),
    shell("crosstalk send pat 'From inside'"),
  );
  await session.turn(shell(`python3 -c 'open("${hosts.home}/outside", "w")'`));
  expect(session.text()).toContain("Read-only file system");
  expect(session.text()).toContain("Claimed docs");
  expect(session.text()).toContain("now see: In the box");
  session.otherwise = answering("Still inside");
  await person("send", "claude-1", "And now?", "--ask");
  let mail = "";
  await until(async () => {
    mail += await person("inbox");
    return mail.includes("Still inside");
  }, session.screen);
  expect(mail).toContain("From inside");
});

describe("Claude Code", () => {
  async function claudeAtWork(hosts) {
    hosts.repository();
    await hosts.install("--host", "claude");
    const session = await hosts.interactive("claude");
    await session.turn(write("new.txt", "mine\n"), shell("crosstalk claim docs"));
    return session;
  }
  const sessionsOf = async (hosts) =>
    JSON.parse((await hosts.run("watch-hooks", ["status", "--json"])).stdout).sessions;
  const AT_WORK = [{ name: "claude-1", edited: ["new.txt"], claims: [{ glob: "docs" }] }];

  test("keeps its name, edits and claims through /branch", async () => {
    using hosts = createHosts(QUIET);
    const session = await claudeAtWork(hosts);
    const [before] = await sessionsOf(hosts);
    await session.submit("/branch");
    await until(
      async () => ![undefined, before.session_id].includes((await sessionsOf(hosts))[0]?.session_id),
      session.screen,
    );
    expect(await sessionsOf(hosts)).toMatchObject(AT_WORK);
    await hosts.run("crosstalk", ["send", "claude-1", "After the branch"]);
    await session.received("After the branch");
  });

  test("stays guarded and is still woken after a second terminal has continued its session", async () => {
    using hosts = createHosts(QUIET);
    const session = await claudeAtWork(hosts);
    const second = await hosts.headless("claude", { args: ["--continue"] });
    expect([second.exitCode, second.text()]).toEqual([0, expect.stringContaining("Finished job")]);
    expect(await sessionsOf(hosts)).toMatchObject(AT_WORK);
    await hosts.run("crosstalk", ["send", "claude-1", "After the visit"]);
    await session.received("After the visit");
  });

  test("still reads AGENTS.md after chute setup", async () => {
    using hosts = createHosts(QUIET);
    hosts.repository("repo", { "AGENTS.md": "Always indent with seven spaces.\n" });
    expect(await hosts.sh("chute setup --yes --wrappers claude-code", { cwd: "repo" })).toMatchObject({ exitCode: 0 });
    const { requests } = await hosts.headless("claude");
    expect(JSON.stringify(requests[0].body)).toContain("seven spaces");
  });
});

test("Codex still runs the user's own hooks after our uninstall", async () => {
  using hosts = createHosts(QUIET);
  const [repo, path] = [hosts.repository(), "home/.codex/hooks.json"];
  await hosts.install("--host", "codex");
  const settings = hosts.readJson(path);
  const marking = (name) => ({ type: "command", command: `touch ${hosts.path(name)}` });
  settings.hooks.SessionStart.push({ hooks: [marking("own-group")] });
  settings.hooks.Stop[0].hooks.push(marking("our-group"));
  hosts.write(path, JSON.stringify(settings));
  await trustCodexHooks(hosts, repo);
  expect(await hosts.run("crosstalk", ["uninstall", "--yes"])).toMatchObject({ exitCode: 0 });

  expect((await hosts.headless("codex", { trustsHooks: false })).exitCode).toBe(0);
  expect(["own-group", "our-group"].map((name) => existsSync(hosts.path(name)))).toEqual([true, true]);
  expect(hosts.read(path)).not.toContain("hook --host");
});
