import { expect, test } from "bun:test";
import { HOST_NAMES } from "../../lib/clients/all.ts";
import { createHosts } from "./support/hosts.ts";
import { say, shell } from "./support/steps.ts";

const FILES = { "README.md": "A project.\n", "tidy.sh": "git clean -fdq\n" };

test.each(HOST_NAMES)(
  "%s: its script wipes an idle sibling's file, both models hear of it, and the sibling restores it",
  async (host) => {
    using hosts = createHosts({ env: { MW_CLAUDE_BIN: "none", MW_QUIET: "1" } });
    hosts.repository("repo", FILES);
    await hosts.install();
    const owner = await hosts.interactive("claude", { env: { CROSSTALK_NAME: "ann" } });
    const other = await hosts.startHeadless(host, {
      env: { CROSSTALK_NAME: "bob" },
      steps: [
        async () => {
          await owner.turn(shell("echo 'an hour of work' > draft.md"));
          owner.steps.push(({ text }) => shell(/crosstalk restore \w+/.exec(text)[0]), say("It is back"));
          return shell("sh tidy.sh");
        },
      ],
    });
    await other.finished;
    await owner.shows("It is back");

    for (const session of [owner, other]) expect(session.text()).toMatch(/draft\.md \(work of ann\), by bob: sh /);
    expect(hosts.read("repo/draft.md")).toBe("an hour of work\n");
  },
);
