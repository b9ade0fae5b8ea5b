import { expect } from "bun:test";
import { copyFileSync, existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { PROGRAMS, ROOT, runBun } from "../../scripts/toolchain.ts";
import { createSandbox } from "../support/sandbox.ts";

/** Writes a release of this checkout to `<out>/release`, from the build in dist/. */
export function buildRelease(out, ...flags) {
  runBun([join(ROOT, "scripts/build.ts")]);
  mkdirSync(out, { recursive: true });
  for (const name of PROGRAMS.flatMap((program) => [program, `${program}.mjs`]))
    copyFileSync(join(ROOT, "dist", name), join(out, name));
  runBun([join(ROOT, "scripts/release.ts"), "--out", out, ...flags]);
}

/** A sandbox in which none of our programs is on PATH yet. */
export function createBareSandbox() {
  const sandbox = createSandbox();
  for (const program of PROGRAMS) rmSync(join(sandbox.bin, program));
  return sandbox;
}

/** Has each program on PATH do its main job, and then deliver through a hook that it installed. */
export async function doMainJobs(sandbox, env = {}) {
  const cwd = sandbox.repository();
  const succeed = async (line, options = {}) => {
    const result = await sandbox.sh(line, { cwd, ...options, env: { ...env, ...options.env } });
    expect(result, line).toMatchObject({ exitCode: 0 });
    return result.stdout;
  };
  const fire = (id, event) => fireInstalled(sandbox, id, event, env);

  expect(
    await succeed(
      "comms join demo --as a && comms send demo plain-comms --as a && comms poll demo --as b --new --wait",
    ),
  ).toContain('"body":"plain-comms"');
  await succeed(
    "chute setup --yes --wrappers claude-code && chute register --as a --vendor local && chute register --as b --vendor local",
  );
  expect(await succeed("chute send --as a --to b --ask --body plain-chute && chute check --as b")).toContain(
    "plain-chute",
  );

  await succeed("comms install --host claude && watch-hooks install --host claude");
  await fire("session-one", "SessionStart");
  await succeed("comms join demo --as one", { env: sessionOf("session-one") });
  const id = (await succeed("chute identity", { env: sessionOf("session-one") })).trim();
  await succeed(
    `comms send demo by-comms --as a && chute send --as a --to ${id} --task by-chute --body hi && watch-hooks send session-one by-watch`,
  );
  const context = await fire("session-one", "PostToolUse");
  for (const word of ["by-comms", "by-chute", "by-watch"]) expect(context).toContain(word);

  await succeed("crosstalk install --yes --host claude");
  await fire("session-two", "SessionStart");
  const name = (await succeed("crosstalk name", { env: sessionOf("session-two") })).trim();
  await succeed(`crosstalk send ${name} by-crosstalk`);
  expect((await fire("session-two", "PostToolUse")).match(/by-crosstalk/g)).toHaveLength(1);
}

/** Runs at once all that Claude Code's settings, the user's and the project's, hold for `event`. Gives what they printed. */
export async function fireInstalled(sandbox, id, event, env = {}) {
  const cwd = sandbox.path("repo");
  const stdin = JSON.stringify({ session_id: id, cwd, hook_event_name: event, source: "startup", tool_name: "Read" });
  const commands = [env.HOME ?? sandbox.home, cwd]
    .map((folder) => `${folder}/.claude/settings.json`)
    .flatMap((path) => (existsSync(path) && sandbox.readJson(path).hooks?.[event]) || [])
    .filter(({ matcher = "" }) => new RegExp(matcher).test("Read"))
    .flatMap(({ hooks }) => hooks.flatMap((hook) => (hook.asyncRewake ? [] : hook.command)));
  const results = await Promise.all(
    commands.map((command) => sandbox.sh(command, { cwd, stdin, env: { ...env, ...sessionOf(id) } })),
  );
  for (const result of results) expect(result).toMatchObject({ exitCode: 0 });
  return results.map(({ stdout, stderr }) => stdout + stderr).join("");
}

/** The variables of a Claude Code session, for whose client this process stands. */
export function sessionOf(id) {
  return { CLAUDE_CODE_SESSION_ID: id, CLAUDE_PID: String(process.pid), MW_QUIET: "1", MW_SUMMARY_HOSTS: "none" };
}

/** Starts two agents through the installed hooks, and has one's message reach the other. */
export async function expectAgentsMeet(sandbox, env = {}) {
  const [one, two] = [crypto.randomUUID(), crypto.randomUUID()];
  await fireInstalled(sandbox, one, "SessionStart", env);
  const name = (await sandbox.sh("crosstalk name", { cwd: "repo", env: { ...env, ...sessionOf(one) } })).stdout.trim();
  expect(name).toMatch(/^claude-\d+$/);
  expect(await fireInstalled(sandbox, two, "SessionStart", env)).toContain(name);
  await sandbox.sh(`crosstalk send ${name} from-${two}`, { cwd: "repo", env: { ...env, ...sessionOf(two) } });
  expect(await fireInstalled(sandbox, one, "PostToolUse", env)).toContain(`from-${two}`);
}

/** Moves the folder `from` that the programs came in, with their `bin` inside it, and has `upgrade` install over it there. */
export async function moveAndUpgrade(sandbox, from, bin, upgrade) {
  renameSync(sandbox.path(from), sandbox.path("moved"));
  const env = { PATH: `${sandbox.path("moved", bin)}:${sandbox.env.PATH}` };
  await expectAgentsMeet(sandbox, env);
  await upgrade(env);
  await expectAgentsMeet(sandbox, env);
}
