import { describe, expect, test } from "bun:test";
import { expectWhole, frozenTeam } from "./frozen-day.ts";

describe.each([1, 2])("a store of format %i", (version) => {
  test("comes through whole", async () => {
    using team = await frozenTeam(version);
    await expectWhole(team, version);
    expect((await team.run("grep", ["-r", "take over", team.own])).stdout).toBe("");
  });

  test("comes through whole when several programs start at once", async () => {
    using team = await frozenTeam(version);
    const lines = ["crosstalk status", "watch-hooks status", "comms channels", "chute status"];
    const results = await Promise.all(lines.map((line) => team.sh(line, { cwd: "repo" })));
    expect(results).toMatchObject(Array(4).fill({ exitCode: 0, stderr: "" }));
    await expectWhole(team, version);
  });
});
