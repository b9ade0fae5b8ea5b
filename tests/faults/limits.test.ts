/** Input at and past each limit. The kernel caps the processor time, and the peak memory must stay under a cap too. */
import { describe, expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { PROGRAMS } from "../../scripts/toolchain.ts";
import { createPool } from "../chute/pool.ts";
import { createStore } from "../comms/store.ts";

const MIB = 1024 * 1024;
const CPU_SECONDS = 10;
const MEMORY_MIB = 512;

/** A project in which alice and bob are members of a channel, agents of a pool, and sessions. */
async function createProject(served = "comms") {
  const pool = createPool();
  const store = await createStore({ sandbox: pool.sandbox });
  const env = {
    CLAUDE_PID: String(process.pid),
    MW_QUIET: "1",
    CROSSTALK_NAME: "bob",
    CATALYST_COMMS_CHANNEL: "demo",
    COMMS_AS: "bob",
    AGENTCHUTE_AGENT_ID: "bob",
  };
  const payload = (event, fields = {}) =>
    JSON.stringify({ session_id: "bob", cwd: pool.repo, hook_event_name: event, ...fields });

  async function capped(line, stdin = undefined) {
    const peak = store.path("peak");
    const result = await store.sh(`ulimit -t ${CPU_SECONDS}; /usr/bin/time -q -o ${peak} -f %M ${line}`, {
      cwd: pool.repo,
      env,
      stdin,
    });
    expect(Number(store.read(peak)) / 1024, line).toBeWithin(1, MEMORY_MIB);
    return result;
  }
  await capped(`${served} hook`, payload("SessionStart"));
  return Object.assign(store, { capped, payload });
}

const SENDS = {
  crosstalk: "crosstalk send bob --as alice -",
  comms: "comms send demo --as alice --to bob --body-file -",
  chute: "chute send --as alice --to bob --task news --body-file -",
  "watch-hooks": "watch-hooks send bob --body-file -",
};

describe.skipIf(!existsSync("/usr/bin/time")).each(PROGRAMS)("%s", (program) => {
  test("takes a body at the limit, and refuses one past it or without end", async () => {
    using project = await createProject(program);
    const send = (path, stdin) => project.capped(`${SENDS[program]}${path === "-" ? "" : ` < ${path}`}`, stdin);
    // chute's limit takes in its header.
    const room = ["chute", "crosstalk"].includes(program) ? 4 * MIB - 300 : 4 * MIB;
    expect(await send("-", "\x01".repeat(room))).toMatchObject({ exitCode: 0 });
    for (const refused of [await send("-", "x".repeat(4 * MIB + 1)), await send("/dev/zero")]) {
      expect(refused).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("4 MiB") });
    }
    const { stdout } = await project.capped(`${program} hook`, project.payload("UserPromptSubmit"));
    expect(Buffer.byteLength(JSON.parse(stdout).hookSpecificOutput.additionalContext)).toBeWithin(1, 10_000);
  });

  test("serves a hook payload at the limit, and ignores one past it or without end", async () => {
    using project = await createProject(program);
    await project.capped(SENDS[program], "news");
    const event = (output) => project.payload("PostToolUse", { tool_name: "Read", tool_response: output });
    const atLimit = event("x".repeat(64 * MIB - event("").length));

    expect(await project.capped(`${program} hook`, ` ${atLimit}`)).toMatchObject({
      exitCode: 0,
      stdout: "",
      stderr: "",
    });
    expect(await project.capped(`${program} hook < /dev/zero`)).toMatchObject({ exitCode: 0, stdout: "", stderr: "" });
    expect(await project.capped(`${program} hook`, atLimit)).toMatchObject({
      exitCode: 0,
      stdout: expect.stringContaining("news"),
    });
  });
});

describe.skipIf(!existsSync("/usr/bin/time"))("names and lines", () => {
  test.each(["comms join NAME --as NAME", "chute register --vendor local --as NAME"])(
    "%s takes 128 bytes and no more",
    async (line) => {
      using project = await createProject();
      const withName = (length) => project.capped(line.replaceAll("NAME", "n".repeat(length)));
      expect(await withName(128)).toMatchObject({ exitCode: 0 });
      for (const length of [129, 50_000])
        expect(await withName(length)).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("128") });
    },
  );

  test("a log line of 600 MiB is skipped without being held", async () => {
    using project = await createProject();
    await project.sh(`truncate -s 600M ${project.log}`);
    await project.send("alice", "after it");
    expect(await project.capped("comms poll demo")).toMatchObject({
      stdout: expect.stringContaining("after it"),
      stderr: expect.stringContaining("32 MiB"),
    });
  });
});
