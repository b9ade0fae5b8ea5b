/** What all three programs do alike. */
import { describe, expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { PROGRAMS } from "../../scripts/toolchain.ts";
import { commandOf, createSandbox, ROOT } from "../support/sandbox.ts";

describe.each(PROGRAMS)("%s", (program) => {
  test("prints its usage and version", async () => {
    using sandbox = createSandbox();
    for (const args of [[], ["help"], ["-h"], ["--help"], ["status", "--help"], ["help", "send"]]) {
      expect(await sandbox.run(program, args)).toMatchObject({
        exitCode: 0,
        stdout: expect.stringMatching(/Usage.*Example/s),
      });
    }
    for (const flag of ["--version", "-V"])
      expect((await sandbox.run(program, [flag])).stdout).toMatch(/ \d+\.\d+\.\d+\n$/);
  });

  test("suggests the command or flag that was meant, with exit 1", async () => {
    using sandbox = createSandbox();
    expect(await sandbox.run(program, ["stauts"])).toMatchObject({
      exitCode: 1,
      stderr: 'error: Unknown command "stauts"; did you mean "status"?\n',
    });
    expect(await sandbox.run(program, ["status", "--jsno"])).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('"--json"'),
    });
  });

  test("loads neither the caller's bunfig.toml nor its .env", async () => {
    using sandbox = createSandbox();
    sandbox.write("bunfig.toml", 'preload = ["./preload.js"]\n');
    sandbox.write("preload.js", 'require("fs").writeFileSync("preloaded", "")');
    sandbox.write(".env", "CATALYST_DIR=from-env\nMW_STATE=from-env\nAGENTCHUTE_CONTROL_REPO=from-env\n");
    sandbox.script("bun", `exec "${process.execPath}" "$@"`);
    const path = process.env.CROSSTALK_BIN_DIR ? commandOf(program)[0] : `${ROOT}/${program}.ts`;
    const { stdout, stderr } = await sandbox.run(path, ["hook"], { stdin: "not a payload" });
    const status = await sandbox.run(path, ["status"]);

    expect(stdout + stderr + status.stdout + status.stderr).not.toContain("from-env");
    expect(status.stdout + status.stderr).not.toBe("");
    expect([existsSync(sandbox.path("preloaded")), existsSync(sandbox.path("from-env"))]).toEqual([false, false]);
  });

  const COMPLETERS = {
    bash: (words) =>
      `. ./script; COMP_WORDS=(${program} ${words} ""); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); $(complete -p ${program} | cut -d" " -f5); echo "\${COMPREPLY[@]}"`,
    zsh: (words) =>
      `compdef() { handler=$1 }; compadd() { echo $@ }; . ./script; words=(${program} ${words} ""); CURRENT=$#words; $handler`,
    fish: (words) => `source ./script; complete -C "${program} ${words} "`,
  };
  for (const [shell, lineFor] of Object.entries(COMPLETERS)) {
    test.skipIf(!Bun.which(shell))(`completes commands, flags and choices in ${shell}`, async () => {
      using sandbox = createSandbox();
      sandbox.write("script", (await sandbox.run(program, ["completions", shell])).stdout);
      const offered = async (words) =>
        (await sandbox.run(Bun.which(shell), ["-c", lineFor(words)])).stdout.split(/\s+/);
      expect(await offered("")).toEqual(expect.arrayContaining(["send", "status"]));
      expect(await offered("status")).toContain("--json");
      expect(await offered("hook --host")).toContain("gemini");
    });
  }
});
