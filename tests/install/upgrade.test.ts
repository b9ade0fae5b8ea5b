/** An upgrade from each released commit, built here, with a session open all the while. */
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { execFileSync, spawnSync } from "node:child_process";
import { readlinkSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { PROGRAMS, runBun } from "../../scripts/toolchain.ts";
import { createSandbox, ROOT } from "../support/sandbox.ts";
import { createTeam } from "../support/team.ts";
import { buildRelease, createBareSandbox, expectAgentsMeet } from "./user.ts";

const RELEASES = ["fa4943068b4c44de5865f6e6f84a4903e110cd4a", "bd07119f3928720d8e07dfa733d51167fa9b73af"];
const hasHistory = RELEASES.every((commit) => spawnSync("git", ["cat-file", "-e", commit], { cwd: ROOT }).status === 0);
if (!hasHistory) console.warn("note: this clone lacks the released commits, so the upgrade from them is not tested");

describe.skipIf(!hasHistory).each(RELEASES)("an upgrade from %s", (commit) => {
  let built = null;
  beforeAll(() => {
    built = createSandbox();
    execFileSync("sh", ["-c", `git archive --prefix=source/ ${commit} | tar -x -C "$0"`, built.dir], { cwd: ROOT });
    symlinkSync(join(ROOT, "node_modules"), built.path("source/node_modules"));
    runBun([built.path("source/scripts/release.ts"), "--out", built.path("old")]);
    buildRelease(built.path("new"));
  });
  afterAll(() => built[Symbol.dispose]());

  test.each([
    ["the hooks that it installed", "true"],
    ["crosstalk's hooks", "crosstalk install --yes --host claude"],
  ])("keeps an open session's name, mail, edits and claims, under %s", async (_, lastStep) => {
    using team = createTeam();
    for (const program of PROGRAMS) rmSync(join(team.bin, program));
    const sh = async (line, agent) => {
      const result = await (agent ? agent.sh(line) : team.sh(line, { cwd: "repo" }));
      expect(result, line).toMatchObject({ exitCode: 0 });
      return result.stdout;
    };
    /** Runs whatever the settings now hold for the event. */
    async function fire(agent, moment, fields = {}) {
      const payload = agent.payload(moment, { source: "startup", ...fields });
      const groups = ["home", "repo"].flatMap(
        (folder) => team.readJson(`${folder}/.claude/settings.json`).hooks[JSON.parse(payload).hook_event_name] ?? [],
      );
      const hooks = groups
        .filter(({ matcher = "" }) => new RegExp(matcher).test(fields.tool_name))
        .flatMap((group) => group.hooks);
      const results = await Promise.all(
        hooks.filter((hook) => !hook.asyncRewake).map(({ command }) => agent.sh(command, payload)),
      );
      return results.map(({ stdout }) => stdout).join("");
    }
    const write = { tool_name: "Write", tool_input: { file_path: `${team.repo}/a.txt` } };

    await sh(`sh ${built.path("old/release/install.sh")} --to ${team.bin} --no-setup`);
    await sh(
      "comms install --host claude && watch-hooks install --host claude && chute setup --yes --wrappers claude-code",
    );
    const [open, sibling] = [team.agent(), team.agent()];
    for (const agent of [open, sibling]) for (const moment of ["start", "prompt"]) await fire(agent, moment);
    await fire(open, "beforeTool", write);
    team.write("repo/a.txt", "mine\n");
    await fire(open, "afterTool", write);
    await sh("comms join build --as builder && watch-hooks claim docs", open);
    await fire(open, "afterTool", { tool_name: "Read" });
    const id = await sh("chute identity", open);
    await sh(
      `comms send build by-comms --as s && chute send --to ${id.trim()} --task by-chute --body hi && watch-hooks send ${open.id} by-watch`,
      sibling,
    );

    await sh(`sh ${built.path("new/release/install.sh")} --no-setup && ${lastStep}`);
    expect(readlinkSync(join(team.bin, "chute"))).toBe("crosstalk");
    expect(await sh("chute identity", open)).toBe(id);
    expect(await fire(sibling, "beforeTool", write)).toContain('"deny"');
    expect((await sibling.sh("watch-hooks claim docs/guide.md")).exitCode).toBe(1);
    // Three hooks meet at the first call, and one that stands down then has its news told at the next.
    const read = () => fire(open, "afterTool", { tool_name: "Read" });
    const context = (await read()) + (await read());
    expect(context.match(/by-\w+/g).sort()).toEqual(["by-chute", "by-comms", "by-watch"]);
    expect(await sh("chute identity", open)).toBe(id);
    expect(await fire(open, "beforeTool", write)).toBe("");
    expect(await sh("comms send build again && comms poll build", open)).toContain('"from":"builder"');
  });

  test.skipIf(commit === RELEASES[0])("keeps the hooks of its crosstalk install working", async () => {
    using sandbox = createBareSandbox();
    sandbox.repository();
    await sandbox.sh(`sh ${built.path("old/release/install.sh")} --to ${sandbox.bin} --setup`);
    const settings = sandbox.read("home/.claude/settings.json");
    await sandbox.sh(`sh ${built.path("new/release/install.sh")} --no-setup`);
    await expectAgentsMeet(sandbox);
    expect(sandbox.read("home/.claude/settings.json")).toBe(settings);
    expect(await sandbox.sh("crosstalk doctor")).toMatchObject({
      exitCode: 0,
      stdout: expect.stringContaining("not those that this program would write"),
    });
  });
});
