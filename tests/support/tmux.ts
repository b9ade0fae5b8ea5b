/** A tmux server that only one sandbox can see. */
import { spawnSync } from "node:child_process";
import { until } from "./until.ts";

/** Use with `using`, after the sandbox. The server is that sandbox's default one, unless it is given a `name`. */
export function createTmux(sandbox, name = "default") {
  const call = (args) =>
    spawnSync("tmux", ["-u", "-f", "/dev/null", "-L", name, ...args], { env: sandbox.env, encoding: "utf8" });
  const run = (...args) => {
    const { status, stdout, stderr } = call(args);
    if (status !== 0) throw new Error(`tmux ${args.join(" ")} failed: ${stderr}`);
    return stdout;
  };

  return {
    run,
    /** Runs `words` in a pane of its own, which stays readable after they end. */
    open(words, { cwd = sandbox.dir, env = {}, columns = 160, rows = 50 } = {}) {
      const variables = Object.entries(env).map(([key, value]) => `${key}=${value}`);
      const place = ["-x", String(columns), "-y", String(rows), "-c", sandbox.path(cwd)];
      const keepPanes = ["start-server", ";", "set", "-g", "remain-on-exit", "on", ";"];
      // A server that exits with its last pane can take the next command down with it.
      const keepServer = ["set", "-s", "exit-empty", "off", ";"];
      const id = run(
        ...keepPanes,
        ...keepServer,
        "new-session",
        "-dP",
        "-F",
        "#{pane_id}",
        ...place,
        "env",
        ...variables,
        ...words,
      ).trim();
      const pane = {
        id,
        /** The value of a tmux format, such as `pane_pid`. */
        ask: (format) => run("display", "-p", "-t", id, `#{${format}}`).trim(),
        screen: () => run("capture-pane", "-p", "-t", id).trimEnd(),
        /** Waits until the screen includes the text or matches the pattern `wanted`. */
        shows: (wanted) =>
          until(
            () => (wanted.test ? wanted.test(pane.screen()) : pane.screen().includes(wanted)),
            () => `"${wanted}" on this screen:\n${pane.screen()}`,
            60_000,
          ),
        type: (text) => run("send-keys", "-t", id, "-l", "--", text),
        /** Presses keys by their tmux names, such as `Enter`, `Escape` or `C-c`. */
        press: (...keys) => run("send-keys", "-t", id, ...keys),
        paste(text) {
          run("load-buffer", sandbox.write("tmp/paste", text));
          run("paste-buffer", "-dp", "-t", id);
        },
        /** Closes the terminal. */
        close: () => run("kill-pane", "-t", id),
      };
      return pane;
    },
    [Symbol.dispose]: () => void call(["kill-server"]),
  };
}
