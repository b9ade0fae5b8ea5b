/** A pool with a private tmux server, in which stand-in agents run. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { livenessOf, processTag } from "../../../lib/base/processes.ts";
import { createTmux } from "../../support/tmux.ts";
import { until } from "../../support/until.ts";
import { createPool } from "../pool.ts";

export const RUN_CUE = "[agentchute:run] check inbox";
export const TMUX_CUE = "[agentchute:tmux] check inbox";

export const isGone = (pid) => livenessOf(processTag(pid)) === "dead";

export function createTerminals(options = {}) {
  const pool = createPool({ agents: ["alice"], ...options });
  const { sandbox } = pool;
  const tmux = createTmux(sandbox);
  const status = async (id) => (await pool.json(undefined, ["status"])).agents.find(({ agent_id }) => agent_id === id);
  let count = 0;

  /** The words that start a stand-in, and what it has logged under each key. */
  function standIn(...modes) {
    const log = sandbox.path(`stand-in-${count++}.log`);
    const entries = () =>
      existsSync(log)
        ? sandbox
            .read(log)
            .split("\n")
            .slice(0, -1)
            .map((line) => JSON.parse(line))
        : [];
    const logged = (key) => entries().flatMap((entry) => entry[key] ?? []);
    return {
      words: [process.execPath, join(import.meta.dir, "stand-in.ts"), log, ...modes],
      logged,
      started: () => until(() => logged("pid")[0]),
      signal: (name) => process.kill(logged("pid")[0], name),
      /** Waits for the `times`th prompt, and gives them all. */
      prompts: (times = 1) =>
        until(
          () => logged("submitted").length >= times && logged("submitted"),
          () => `a prompt in ${JSON.stringify(entries())}`,
        ),
    };
  }

  const terminals = {
    ...pool,
    tmux,
    standIn,
    status,
    open: (words, more = {}) => tmux.open(words, { cwd: pool.repo, ...more }),
    /** Waits until `status` says that the wake of `id` is held for `reason`. */
    held: (id, reason) =>
      until(
        async () => (await status(id))?.wake_held?.includes(reason),
        () => `a hold for "${reason}"`,
      ),

    /** A stand-in called bob that is woken by `route`: `runner` or `tmux`. */
    async agent(route, { modes = [], flags = [], ...more } = {}) {
      const agent = standIn(...modes);
      const runner = ["chute", "run", "--as", "bob", "--vendor", "local", "--idle-grace", "100ms", ...flags, "--"];
      const pane = terminals.open([...(route === "runner" ? runner : []), ...agent.words], more);
      await agent.started();
      await pane.shows("❯");
      if (route === "tmux") await pool.run("bob", ["register", "--vendor", "local"], { env: { TMUX_PANE: pane.id } });
      return { ...agent, ...pane };
    },

    [Symbol.dispose]() {
      tmux[Symbol.dispose]();
      pool[Symbol.dispose]();
    },
  };
  return terminals;
}
