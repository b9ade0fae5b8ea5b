import { expect, test } from "bun:test";
import { existsSync, renameSync, rmSync } from "node:fs";
import { until } from "../support/until.ts";
import { createPool } from "./pool.ts";

const ID = "claude-code-repo";
const SETTINGS = "repo/.claude/settings.json";

async function healthyPool() {
  const pool = createPool({ agents: [ID] });
  await pool.run(undefined, ["setup", "--yes", "--wrappers", "claude-code"]);
  await pool.run(ID, ["self-poll", "--heartbeat"]);
  return pool;
}

function editSettings({ sandbox }, edit) {
  sandbox.write(SETTINGS, edit(sandbox.read(SETTINGS)));
}

test("doctor passes a sound pool, whatever else the settings hold", async () => {
  using pool = await healthyPool();
  editSettings(pool, (text) =>
    text.replace("{", '{"permissions": {"allow": ["Bash(chute check)", "Bash(agentchute check)"]},'),
  );
  const result = await pool.run(ID, ["doctor", "--json"]);
  const { agent, checks } = JSON.parse(result.stdout);
  expect([result.exitCode, agent]).toEqual([0, ID]);
  expect(checks.filter(({ fix, name }) => fix && name !== "binary_on_path")).toEqual([]);
  expect(
    checks
      .map(({ name }) => name)
      .slice(0, 10)
      .join(" "),
  ).toBe(
    "loop_dir_scaffold binary_on_path hook_file_presence hook_content_sanity self_registration registration_freshness " +
      "inbox_state ledger_state wake_target_validity recipient_liveness",
  );
});

const addHook = (command) => (pool) =>
  editSettings(pool, (text) => text.replace('"Stop": [', `"Stop": [{"hooks": [{"command": "${command}"}]},`));

test.each([
  ["discover", "BLOCKER", "no pool", (pool) => rmSync(`${pool.repo}/AGENTCHUTE.md`)],
  ["loop_dir_scaffold", "BLOCKER", "no agents folder", (pool) => rmSync(pool.path("agents"), { recursive: true })],
  ["hook_file_presence", "BLOCKER", "no hooks for a default id", (pool) => rmSync(pool.sandbox.path(SETTINGS))],
  ["hook_file_presence", "WARN", "altered hooks", (pool) => editSettings(pool, (text) => text.replace("--wait", ""))],
  ["hook_content_sanity", "BLOCKER", "invalid JSON", (pool) => editSettings(pool, (text) => `${text},`)],
  ["hook_content_sanity", "BLOCKER", "a hook that consumes mail", addHook("/bin/chute check --as x")],
  [
    "hook_content_sanity",
    "BLOCKER",
    "a moved binary",
    (pool) => {
      const command = "[ ! -e /gone/chute ] || exec /gone/chute hook # crosstalk:chute";
      pool.sandbox.write("home/.claude/settings.json", JSON.stringify({ hooks: { Stop: [{ hooks: [{ command }] }] } }));
    },
  ],
  ["self_registration", "BLOCKER", "a corrupt registration", (pool) => pool.write(`agents/${ID}.md`, "")],
  [
    "registration_freshness",
    "WARN",
    "an old registration",
    (pool) => pool.register(ID, { last_seen: "2020-01-01T00:00:00Z" }),
  ],
  ["inbox_state", "WARN", "a malformed file", (pool) => pool.write(`inbox/${ID}/junk`, "")],
  ["ledger_state", "BLOCKER", "a corrupt ledger", (pool) => pool.write(`state/${ID}/pending-replies.json`, "[")],
  [
    "wake_target_validity",
    "WARN",
    "a dead runner",
    (pool) => pool.register(ID, { wake_method: "agentchute-run", wake_target: `unix:${pool.path("none")}` }),
  ],
  ["recipient_liveness", "BLOCKER", "no way to wake it", (pool) => rmSync(pool.path(`state/${ID}/poller.json`))],
  ["shims_on_path", "WARN", "shims off PATH", (pool) => pool.run(undefined, ["setup", "--yes", "--wake", "runner"])],
  ["pool_files", "WARN", "a peer's corrupt registration", (pool) => pool.write("agents/peer.md", "")],
])("doctor reports %s as %s for %s, with a fix", async (name, severity, _, damage) => {
  using pool = await healthyPool();
  await damage(pool);
  const { exitCode, stdout } = await pool.run(ID, ["doctor", "--json"]);
  expect(JSON.parse(stdout).checks).toContainEqual({
    name,
    severity,
    message: expect.any(String),
    fix: expect.any(String),
  });
  expect(exitCode).toBe(severity === "BLOCKER" ? 2 : 0);
});

test("doctor finds invalid JSON with no id given", async () => {
  using pool = await healthyPool();
  editSettings(pool, () => "{");
  expect(await pool.run(undefined, ["doctor"])).toMatchObject({
    exitCode: 2,
    stdout: expect.stringContaining("fix: correct its JSON"),
  });
});

/** A pool in a folder with an awkward name, where bob has mail, and a way to generate a service that records its launch. */
async function awkwardPool() {
  const pool = createPool();
  await pool.send("alice", "bob", "work");
  const repo = pool.sandbox.path(`it's a "repo" <&> 100% $HOME \\ x`);
  renameSync(pool.repo, repo);
  const generate = async (kind, out) => {
    const flags = [
      "--generate-service",
      kind,
      "--command",
      'echo "$AGENTCHUTE_AGENT_ID" > ran',
      "--out",
      pool.sandbox.path(out),
    ];
    expect(await pool.run("bob", ["doctor", ...flags], { cwd: repo })).toMatchObject({ exitCode: 0, stderr: "" });
    return pool.sandbox.path(out);
  };
  const hasRun = () => existsSync(`${repo}/ran`) && pool.sandbox.read(`${repo}/ran`) === "bob\n";
  return Object.assign(pool, { generate, hasRun });
}

test("the generated script passes shellcheck and launches the agent", async () => {
  using pool = await awkwardPool();
  const path = await pool.generate("script", "loop.sh");
  if (Bun.which("shellcheck"))
    expect(await pool.sandbox.run("shellcheck", [path])).toMatchObject({ exitCode: 0, stdout: "" });
  pool.sandbox.script("sleep", "kill $PPID");
  await pool.sandbox.run(path, []);
  expect(pool.hasRun()).toBe(true);
});

test.if(Boolean(Bun.which("python3")))("the generated plist parses, and its command launches the agent", async () => {
  using pool = await awkwardPool();
  const toJson = "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
  const plist = JSON.parse(
    (await pool.sandbox.run(Bun.which("python3"), ["-c", toJson, await pool.generate("launchd", "a.plist")])).stdout,
  );
  expect(plist).toMatchObject({ Label: "com.agentchute.preflight.bob", StartInterval: 30 });
  await pool.sandbox.run(plist.ProgramArguments[0], plist.ProgramArguments.slice(1));
  expect(pool.hasRun()).toBe(true);
});

test.if(Boolean(Bun.which("systemd-analyze")))(
  "the generated units pass systemd-analyze, and their command launches the agent",
  async () => {
    using pool = await awkwardPool();
    const units = [
      await pool.generate("systemd-service", "agentchute-bob.service"),
      await pool.generate("systemd-timer", "agentchute-bob.timer"),
    ];
    expect(await pool.sandbox.run("systemd-analyze", ["verify", ...units])).toMatchObject({
      exitCode: 0,
      stdout: "",
      stderr: "",
    });

    const quoted = /^ExecStart=\/bin\/sh -c (".*")$/m.exec(pool.sandbox.read(units[0]))[1];
    expect(quoted.replace(/\$\$|%%/g, "")).not.toMatch(/[$%]/);
    await pool.sandbox.sh(JSON.parse(quoted).replace(/([$%])\1/g, "$1"));
    await until(pool.hasRun);
  },
);

test("a service needs a known kind and a launch command", async () => {
  using pool = createPool();
  for (const kind of ["cron", "script"])
    expect((await pool.run("bob", ["doctor", "--generate-service", kind])).exitCode).toBe(1);
});
