/** A sandbox with a pool in it, and short ways to act as its agents. */
import { mkdirSync, readdirSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { createSandbox } from "../support/sandbox.ts";

export function registrationText(id, fields = {}) {
  const lastSeen = `"${new Date().toISOString().slice(0, 19)}Z"`;
  const all = {
    agent_id: id,
    vendor: "local",
    control_repo: "/repo",
    host: hostname(),
    last_seen: lastSeen,
    ...fields,
  };
  const lines = Object.entries(all).map(([key, value]) => `${key}: ${value}\n`);
  return `---\n${lines.join("")}---\n`;
}

/** The v1 name of the `index`th message that `from` wrote on a day long past. */
export function mailName(from, index = 0) {
  return `2020-01-01T00-00-00-${String(index).padStart(6, "0")}Z_from-${from}_msg-abcd.md`;
}

export function askText(id, body = "Well?") {
  return `---\nmessage_id: ${id}\nreply_required: true\n---\n\n${body}\n`;
}

/** Use with `using`. The pool is in `repo`, where commands run, and each of `agents` is registered as chute would. */
export function createPool({ agents = ["alice", "bob"], ...options } = {}) {
  const sandbox = createSandbox(options);
  const repo = sandbox.path("repo");
  const loop = join(repo, ".agentchute/loop");
  sandbox.write("repo/AGENTCHUTE.md", "# AGENTCHUTE.md\n");
  for (const folder of ["agents", "inbox", "archive", "malformed"]) mkdirSync(join(loop, folder), { recursive: true });

  const pool = {
    sandbox,
    repo,
    loop,
    path: (...parts) => join(loop, ...parts),
    read: (path) => sandbox.read(pool.path(path)),
    write: (path, content) => sandbox.write(pool.path(path), content),
    /** The names in a folder of the loop dir, hidden ones too. */
    list: (folder) => readdirSync(pool.path(folder)).sort(),
    ledger: (id) => JSON.parse(pool.read(`state/${id}/pending-replies.json`)).pending,

    register(id, fields = { v: 3 }) {
      mkdirSync(pool.path("inbox", id), { recursive: true });
      pool.write(`agents/${id}.md`, registrationText(id, fields));
    },

    /** Starts chute in the repo; with an `id`, as that agent. */
    start: (id, args, more = {}) =>
      sandbox.start("chute", args, { cwd: repo, ...more, env: { AGENTCHUTE_AGENT_ID: id ?? "", ...more.env } }),
    run: (id, args, more = {}) => pool.start(id, args, more).finished,

    /** Runs a command with `--json` and parses its output. */
    async json(id, args, more = {}) {
      const { stdout, stderr } = await pool.run(id, [...args, "--json"], more);
      if (!stdout) throw new Error(`chute ${args.join(" ")} printed nothing: ${stderr}`);
      return JSON.parse(stdout);
    },
    send: (from, to, body, ...flags) => pool.json(from, ["send", "--to", to, "--body", body, ...flags]),
    /** Consumes the mail of `id`, and gives the bodies. */
    bodies: async (id) => (await pool.json(id, ["check"])).map(({ body }) => body),
    [Symbol.dispose]: sandbox[Symbol.dispose],
  };
  for (const id of agents) pool.register(id);
  return pool;
}
