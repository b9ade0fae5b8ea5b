/** A full disk, a run as root, a deleted folder and a dripping pipe, as a team meets them. */
import { expect, test } from "bun:test";
import { commandOf } from "../support/sandbox.ts";
import { createTeam } from "../support/team.ts";
import { canMount, onSmallDisk } from "./support/disk.ts";

const isRoot = process.getuid() === 0;
if (!isRoot) console.warn("note: this is not root, so what sudo leaves behind is not tested");

test.skipIf(!canMount)(
  "on a full disk no agent is held, no news repeats, the person is told once, and all comes later",
  async () => {
    using team = await onSmallDisk(createTeam, "8m");
    const [lead, worker] = await team.gather("lead", "worker");
    await lead.edit("a.txt");
    await lead.ok("send", "worker", "First", "--ask");
    await worker.news();
    await lead.ok("send", "worker", "Second");

    await team.fillDisk();
    const answers = [];
    for (const moment of ["afterTool", "turnEnd", "afterTool", "turnEnd", "turnEnd"])
      answers.push(await worker.hook(moment));
    expect(answers.map(({ context, refusal }) => context + refusal).join("")).toBe("");
    expect(answers.flatMap(({ notice }) => notice || [])).toEqual([expect.stringContaining("the disk is full")]);
    await worker.edit("a.txt");
    await worker.prompt();
    expect((await worker.edit("a.txt")).refusal).toBe("");
    expect(await lead.run("send", "worker", "Third")).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining("disk is full"),
    });

    await team.clearDisk();
    expect((await worker.prompt()).match(/Second|Third/g)).toEqual(["Second"]);
    expect(await worker.stop()).toContain("crosstalk reply");
  },
);

test.skipIf(!isRoot)("a run as root leaves nothing of root's in a user's home", async () => {
  using team = createTeam();
  await team.sh("chown -R 4242:4242 home");
  await team.ok("install", "--yes", "--allow", "--host", "claude,codex,gemini");
  const [lead, worker] = await team.gather("lead", "worker");
  await lead.edit("a.txt");
  await lead.shell("echo more >> b.txt && crosstalk claim docs && crosstalk lock db && crosstalk summary Busy");
  await lead.shell(
    "comms join build && comms send build hi && comms status build && crosstalk send worker,pat hi --ask && watch-hooks send all hi",
  );
  await worker.shell(
    'python3 -c \'open("a.txt", "w")\'; comms poll build --new; crosstalk restore a.txt; crosstalk conflicts',
  );
  await Promise.all([team.ok("inbox"), team.ok("status"), team.ok("off"), lead.end()]);
  expect((await team.sh("find home ! -user 4242")).stdout).toBe("");
});

test("in a deleted folder, commands that need none still work", async () => {
  using team = createTeam();
  await team.join();
  const lines = [
    "crosstalk status",
    "crosstalk send claude-1 hi",
    "crosstalk inbox",
    "crosstalk log",
    "watch-hooks status",
    "comms status",
  ];
  for (const line of lines) {
    expect(await team.sh(`mkdir gone && cd gone && rmdir ../gone && ${line}`), line).toMatchObject({ exitCode: 0 });
  }
});

test.skipIf(!Bun.which("/usr/bin/time"))(
  "a body dripped through a pipe takes memory by its bytes, not its reads",
  async () => {
    using team = createTeam();
    await team.join();
    const drip = `python3 -c 'import os, time\nfor _ in range(6000): os.write(1, b"x" * 100); time.sleep(0.0001)'`;
    const { exitCode, stderr } = await team.sh(
      `${drip} | /usr/bin/time -f %M ${commandOf("crosstalk").join(" ")} send claude-1 -`,
    );
    expect(exitCode).toBe(0);
    expect(Number(stderr)).toBeLessThan(90_000);
  },
);

test.skipIf(!canMount)("on a full disk, lost does not say that no work is lost", async () => {
  using team = await onSmallDisk(createTeam, "8m");
  const [ann, bob] = await team.gather("ann", "bob");
  await ann.edit("a.txt");
  await team.fillDisk();
  expect(await team.person("lost")).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("disk is full") });
  await bob.shell("find . -name a.txt -delete");
  expect(await team.person("lost")).toMatchObject({
    stdout: expect.stringContaining("a.txt"),
    stderr: expect.stringContaining("disk is full"),
  });
});
