/** The real clients in a sandbox, each talking to a scripted model. */
import { readdirSync, readFileSync, realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { ignoring } from "../../../lib/base/errors.ts";
import { shellCommand } from "../../../lib/base/launch.ts";
import { HOST_NAMES } from "../../../lib/clients/all.ts";
import { createSandbox, ROOT } from "../../support/sandbox.ts";
import { createTmux } from "../../support/tmux.ts";
import { CLIENTS } from "./clients.ts";
import { trustCodexHooks } from "./codex-trust.ts";
import { requireIsolation, SCRATCH } from "./isolation.ts";
import { startModel } from "./model.ts";

/** Gemini CLI takes an Enter that follows a paste too closely for part of it. */
const PASTE_PAUSE_MS = 400;

/** For the clients that do not start on Node 20. scripts/test-hosts.sh finds it. */
const NEWER_NODE = process.env.CLIENT_NODE || "node";

/** The processes that descend from the sandbox, however they detached: all of them have its HOME. */
function processesOf(sandbox) {
  const environmentOf = (pid) =>
    ignoring(["ENOENT", "ESRCH", "EACCES"], () => readFileSync(`/proc/${pid}/environ`, "utf8"));
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  return pids.filter((pid) => environmentOf(pid)?.split("\0").includes(`HOME=${sandbox.home}`)).map(Number);
}

/**
 * A sandbox with `clients` on its PATH, by default those of `HOSTS`.
 * Use with `using`. Both ways to start a client take these options:
 * `cwd`, `steps` for its model, more `args` and `env`, and `trustsHooks: false` to leave Codex's hooks unreviewed.
 */
export function createHosts({ clients = HOST_NAMES, ...options } = {}) {
  requireIsolation();
  const sandbox = createSandbox({ parent: SCRATCH, ...options });
  const [model, tmux] = [startModel(), createTmux(sandbox)];
  for (const host of clients) {
    const program = realpathSync(join(ROOT, "tests/real-clients/clients/node_modules/.bin", host));
    if (CLIENTS[host].needsNewerNode) sandbox.script(host, `exec ${shellCommand([NEWER_NODE, program])} "$@"`);
    else symlinkSync(program, join(sandbox.bin, host));
    CLIENTS[host].configure(sandbox, model.url);
  }

  async function prepare(host, { cwd = "repo", steps = [], env = {}, trustsHooks = true }) {
    const folder = sandbox.path(cwd);
    const script = model.addScript(host, folder, steps);
    CLIENTS[host].trustFolder(sandbox, folder, script.url);
    if (host === "codex" && trustsHooks) await trustCodexHooks(sandbox, folder);
    return { script, place: { cwd: folder, env: { ...CLIENTS[host].env(script.url), ...env } } };
  }

  /** Starts a one-shot run. Gives its script (see model.ts) and its `process`. */
  async function startHeadless(host, { prompt = `Start job ${crypto.randomUUID()}`, args = [], ...rest } = {}) {
    const { script, place } = await prepare(host, rest);
    script.prompts.push(prompt);
    const run = sandbox.start(host, [...CLIENTS[host].headless(prompt), ...args], place);
    return Object.assign(script, { process: run, finished: run.finished, screen: () => run.stdout() + run.stderr() });
  }

  return {
    ...sandbox,
    tmux,
    startHeadless,
    processes: () => processesOf(sandbox),

    /** Runs `crosstalk install --yes` with `flags`, and gives what it printed. Codex's hooks are trusted as it starts. */
    async install(...flags) {
      const { exitCode, stdout, stderr } = await sandbox.run("crosstalk", ["install", "--yes", ...flags]);
      if (exitCode !== 0) throw new Error(`crosstalk install failed: ${stdout}${stderr}`);
      return stdout;
    },
    /** The PATH of a terminal opened after `install`, for `env`: Gemini CLI is woken through its shim. */
    installedPath: { PATH: `${sandbox.home}/.local/share/crosstalk/bin:${sandbox.env.PATH}` },

    /** As `startHeadless`, but waits for the end, and adds `{exitCode, stdout, stderr}`. */
    async headless(host, options) {
      const session = await startHeadless(host, options);
      return Object.assign(session, await session.finished);
    },

    /**
     * Starts a client in a terminal and waits for its prompt. Gives its script, its pane (see tmux.ts), `submit` and `turn`.
     * `asks` makes it ask for approval, `daemon` lets Codex use its shared one, and `launcher` is words to put before it.
     * With `hasFlags: false`, only its settings say what it may do.
     */
    async interactive(host, { args = [], launcher = [], hasFlags = true, ...rest } = {}) {
      const { script, place } = await prepare(host, rest);
      const pane = tmux.open([...launcher, host, ...(hasFlags ? CLIENTS[host].interactive(rest) : []), ...args], place);
      await pane.shows(CLIENTS[host].ready);
      return Object.assign(script, pane, {
        /** Enters `text` as a person would. Give two Codex sessions different texts. */
        async submit(text) {
          script.prompts.push(text);
          pane.paste(text);
          await Bun.sleep(PASTE_PAUSE_MS);
          pane.press("Enter");
        },
        /** Prompts the agent, has it take `steps`, and waits until its last words are on the screen. */
        async turn(...steps) {
          const job = crypto.randomUUID().slice(0, 8);
          script.steps.push(...steps, { text: `Finished job ${job}` });
          await script.submit(`Start job ${job}`);
          await pane.shows(`Finished job ${job}`);
        },
      });
    },

    [Symbol.dispose]() {
      for (const pid of processesOf(sandbox)) ignoring(["ESRCH"], () => process.kill(pid, "SIGKILL"));
      model.stop();
      sandbox[Symbol.dispose]();
    },
  };
}
