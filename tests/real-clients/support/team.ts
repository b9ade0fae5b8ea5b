/** A repository after one `crosstalk install`, seen from the person's shell. */
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { ignoring } from "../../../lib/base/errors.ts";
import { listDirectory } from "../../../lib/base/files.ts";
import { until } from "../../support/until.ts";
import { createHosts } from "./hosts.ts";

/** Use with `using`. */
export async function createTeamHosts(clients, { isInstalled = true, flags = [] } = {}) {
  const hosts = createHosts({ clients, env: { USER: "pat", MW_QUIET: "1", MW_SUMMARY_HOSTS: "none" } });
  const repo = hosts.repository();
  if (isInstalled) await hosts.install(...flags);

  async function ok(...words) {
    const { exitCode, stdout, stderr } = await hosts.run("crosstalk", words, { cwd: repo });
    if (exitCode !== 0) throw new Error(`crosstalk ${words.join(" ")} failed: ${stdout}${stderr}`);
    return stdout.trim();
  }
  const records = () =>
    listDirectory(`${hosts.own}/agents/recent`)
      .filter((file) => file.endsWith(".json"))
      .flatMap((file) => ignoring(["ENOENT"], () => hosts.readJson(`${hosts.own}/agents/recent/${file}`)) ?? []);
  const record = (name) => records().find((agent) => agent.name === name);
  const log = () => (existsSync(`${hosts.own}/crosstalk.log`) ? hosts.read(`${hosts.own}/crosstalk.log`) : "");

  return Object.assign(hosts, {
    ok,
    records,
    record,
    log,
    /** Gives the message's id. */
    send: async (...words) => (await ok("send", ...words)).split(" ")[0],
    resting: (name) =>
      until(
        () => record(name)?.phase === "idle",
        () => `${name} to rest: ${JSON.stringify(records())}\n${log()}`,
        60_000,
      ),
    waiters: () =>
      hosts.processes().filter((pid) => {
        const line = ignoring(["ENOENT", "ESRCH"], () => readFileSync(`/proc/${pid}/cmdline`, "utf8"));
        return /crosstalk.*\0(--)?wait\0/.test(line ?? "");
      }),
    /** Every file and folder in the home but our own store, with each file's text. */
    settings: () =>
      readdirSync(hosts.home, { recursive: true })
        .filter((path) => !/^\.local\b/.test(path))
        .sort()
        .map((path) => [path, statSync(`${hosts.home}/${path}`).isFile() && hosts.read(`home/${path}`)]),

    /** Plays an agent that has changed `file` and not committed it. This process stands for its client. */
    async sibling(name, file) {
      const [session_id, env] = [crypto.randomUUID(), { CLAUDE_PID: String(process.pid), CROSSTALK_NAME: name }];
      const tool = { tool_name: "Write", tool_input: { file_path: `${repo}/${file}` } };
      const fire = (hook_event_name, fields) =>
        hosts.run("crosstalk", ["hook"], {
          env,
          stdin: JSON.stringify({ session_id, cwd: repo, hook_event_name, ...fields }),
        });
      await fire("SessionStart", { source: "startup" });
      await fire("PreToolUse", tool);
      hosts.write(`repo/${file}`, `By ${name}.\n`);
      await fire("PostToolUse", tool);
    },
  });
}
