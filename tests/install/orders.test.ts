/** One hook serves a session, whatever was installed and in whatever order. */
import { expect, test } from "bun:test";
import { copyFileSync } from "node:fs";
import { runBun } from "../../scripts/toolchain.ts";
import { createSandbox, ROOT } from "../support/sandbox.ts";
import { createBareSandbox, fireInstalled, sessionOf } from "./user.ts";

const SETTINGS = "home/.claude/settings.json";
const INSTALL = {
  comms: "comms install --host claude",
  chute: "chute hooks install --scope user --wrapper claude-code",
  "watch-hooks": "watch-hooks install --host claude",
  crosstalk: "crosstalk install --yes --host claude",
};
const UNINSTALL = {
  comms: "comms uninstall",
  chute: "chute hooks uninstall --scope user --wrapper claude-code",
  "watch-hooks": "watch-hooks uninstall",
};
const THREE = ["chute", "comms", "watch-hooks"];
const PAIRS = Object.keys(INSTALL).flatMap((first, _, all) =>
  all.flatMap((second) => (first === second ? [] : [[first, second]])),
);

async function createProject() {
  const sandbox = createSandbox();
  const cwd = sandbox.repository();
  async function ok(line, env) {
    const result = await sandbox.sh(line, { cwd, env });
    expect(result, line).toMatchObject({ exitCode: 0 });
    return result.stdout.trim();
  }
  await ok("chute init --yes && chute register --as pat --vendor local");

  /** Starts a session and sends it a message by each program. Gives those whose message it was shown, once for each time. */
  async function heardFrom() {
    const id = crypto.randomUUID();
    await fireInstalled(sandbox, id, "SessionStart");
    await ok(`comms join ${id} --as one`, sessionOf(id));
    const mailbox = (await sandbox.sh("chute identity", { cwd, env: sessionOf(id) })).stdout.trim();
    await sandbox.sh(
      `comms send ${id} by-comms --as pat; watch-hooks send ${id} by-watch-hooks
      chute send --as pat --to '${mailbox}' --task by-chute --body hello`,
      { cwd },
    );
    const context = await fireInstalled(sandbox, id, "PostToolUse");
    await fireInstalled(sandbox, id, "SessionEnd");
    return (context.match(/(?<=by-)[a-z-]+/g) ?? []).sort();
  }
  return Object.assign(sandbox, { ok, heardFrom });
}

test.each(PAIRS)("%s and then %s leave one hook, which serves both and outlasts either", async (first, second) => {
  using project = await createProject();
  await project.ok(`${INSTALL[first]} && ${INSTALL[second]}`);
  const hasFrontDoor = [first, second].includes("crosstalk");
  expect(project.readJson(SETTINGS).hooks.SessionEnd.flatMap(({ hooks }) => hooks)).toHaveLength(1);
  expect(await project.heardFrom()).toEqual(hasFrontDoor ? THREE : [first, second].sort());

  await project.ok(UNINSTALL[first] ?? UNINSTALL[second]);
  expect(await project.heardFrom()).toEqual(hasFrontDoor ? THREE : [second]);
});

test.each([
  ["chute", ["chute"]],
  ["comms", ["chute", "comms"]],
  ["watch-hooks", ["chute", "watch-hooks"]],
  ["crosstalk", THREE],
])("a project's hooks beside the user's for %s serve the session once, with every part", async (program, parts) => {
  using project = await createProject();
  await project.ok(`chute setup --yes --wrappers claude-code && ${INSTALL[program]}`);
  expect(project.read("repo/.claude/settings.json")).toContain("crosstalk:chute");
  expect(await project.heardFrom()).toEqual(parts);
});

test("with no crosstalk, a second program refuses and names the remedy, which works", async () => {
  using sandbox = createBareSandbox();
  runBun([`${ROOT}/scripts/build.ts`]);
  const add = (program) => copyFileSync(`${ROOT}/dist/${program}`, `${sandbox.bin}/${program}`);
  ["comms", "watch-hooks"].forEach(add);
  await sandbox.sh(INSTALL.comms);
  const settings = sandbox.read(SETTINGS);
  expect(await sandbox.sh(INSTALL["watch-hooks"])).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("takes crosstalk; put it beside watch-hooks or on PATH"),
  });
  expect(sandbox.read(SETTINGS)).toBe(settings);

  add("crosstalk");
  await sandbox.sh(INSTALL["watch-hooks"]);
  expect(sandbox.read(SETTINGS)).toContain("# crosstalk:comms,watch-hooks");
});
