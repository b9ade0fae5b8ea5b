import { expect } from "bun:test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { PROGRAMS } from "../../scripts/toolchain.ts";
import { createSandbox } from "../support/sandbox.ts";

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
  const hooksOf = (path, event) =>
    sandbox
      .readJson(path)
      .hooks[event].filter(({ matcher = "" }) => new RegExp(matcher).test("Read"))
      .flatMap(({ hooks }) => hooks)
      .filter((hook) => !hook.asyncRewake);
  const session = (id) => ({ CLAUDE_CODE_SESSION_ID: id, CLAUDE_PID: String(process.pid), MW_QUIET: "1" });
  const fire = async (id, event) => {
    const stdin = JSON.stringify({ session_id: id, cwd, hook_event_name: event, source: "startup", tool_name: "Read" });
    const hooks = ["home", "repo"].flatMap((folder) => hooksOf(`${folder}/.claude/settings.json`, event));
    const outputs = [];
    for (const { command } of hooks) outputs.push(await succeed(command, { stdin, env: session(id) }));
    return outputs.join("");
  };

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
  await succeed("comms join demo --as one", { env: session("session-one") });
  const id = (await succeed("chute identity", { env: session("session-one") })).trim();
  await succeed(
    `comms send demo by-comms --as a && chute send --as a --to ${id} --task by-chute --body hi && watch-hooks send session-one by-watch`,
  );
  const context = await fire("session-one", "PostToolUse");
  for (const word of ["by-comms", "by-chute", "by-watch"]) expect(context).toContain(word);

  await succeed("crosstalk install --yes --host claude");
  await fire("session-two", "SessionStart");
  const name = (await succeed("crosstalk name", { env: session("session-two") })).trim();
  await succeed(`crosstalk send ${name} by-crosstalk`);
  expect((await fire("session-two", "PostToolUse")).match(/by-crosstalk/g)).toHaveLength(1);
}
