import { test } from "bun:test";
import { expectWhole, frozenTeam } from "../migrate/frozen-day.ts";
import { report } from "./support/size.ts";
import { sweep } from "./support/sweep.ts";

test.each([1, 2])(
  "a store of format %i comes through whole, whichever call of its migration fails",
  async (version) => {
    using team = await frozenTeam(version);
    await team.sh("cp -a repo repo-before");
    const figures = await sweep(team, {
      state: team.home,
      command: { program: "crosstalk", args: ["name"], options: { cwd: "repo" } },
      async audit() {
        await expectWhole(team, version);
        await team.sh("find repo -mindepth 1 -delete && cp -a repo-before/. repo");
      },
    });
    report(`migration of format ${version}`, figures);
  },
);
