/** A sandbox with a repository, in which sessions are played by feeding the hook the payloads that the hosts send. */
import { existsSync, readdirSync } from "node:fs";
import { resolve } from "node:path";
import { hashOf } from "../../lib/base/hash.ts";
import { hostNamed } from "../../lib/clients/all.ts";
import { createSandbox } from "../support/sandbox.ts";

const FILES = { "README.md": "A project.\n", "a.txt": "one\ntwo\nthree\n", "b.txt": "bee\n", ".gitignore": "*.env\n" };

function editTool(host, file) {
  if (host === "claude") return { tool_name: "Write", tool_input: { file_path: file } };
  if (host === "gemini") return { tool_name: "write_file", tool_input: { file_path: file } };
  return {
    tool_name: "apply_patch",
    tool_input: { command: `*** Begin Patch\n*** Update File: ${file}\n@@\n+x\n*** End Patch` },
  };
}

function createSession(
  world,
  { id = crypto.randomUUID(), host = "claude", cwd = "repo", pid = process.pid, env = {} },
) {
  const idVariable = host === "codex" ? "CODEX_SESSION_ID" : "CLAUDE_CODE_SESSION_ID";
  const shellTool = (command) => ({ tool_name: hostNamed(host).tools.shell[0], tool_input: { command } });
  const session = {
    id,
    name: id.slice(0, 8),
    prefix: id.slice(0, 8),

    /** How the roster shows it. */
    get label() {
      return `${session.name} (${session.prefix})`;
    },
    cwd: world.path(cwd),
    turn: 0,
    path: `${world.state}/sessions/${id}.json`,
    transcript: world.path(`${id}.jsonl`),
    entry: () => world.readJson(session.path),
    editEntry: (fields) => world.write(session.path, JSON.stringify({ ...session.entry(), ...fields })),
    age(seconds) {
      const [path, at] = [`${world.own}/agents/recent/${session.entry().agent_id}.json`, Date.now() - seconds * 1000];
      world.write(path, JSON.stringify({ ...world.readJson(path), seen_at: at, phase_at: at }));
      session.editEntry({ last_heartbeat_epoch: Math.floor(at / 1000) });
    },

    /** The command that fires the hook at `moment`. */
    hookCommand(moment, fields = {}, moreEnv = {}) {
      const payload = {
        session_id: id,
        cwd: session.cwd,
        transcript_path: session.transcript,
        hook_event_name: hostNamed(host).events[moment][0],
        prompt_id: `turn-${session.turn}`,
        ...fields,
      };
      const options = {
        stdin: JSON.stringify(payload),
        env: { ...(pid && { CLAUDE_PID: String(pid) }), ...env, ...moreEnv },
      };
      return { program: "watch-hooks", args: ["hook", "--host", host], options };
    },
    /** Adds the `context` and `denial` in the hook's answer to its result. */
    async hook(...details) {
      const { program, args, options } = session.hookCommand(...details);
      const result = await world.run(program, args, options);
      if (result.exitCode !== 0) throw new Error(`The hook exited ${result.exitCode}: ${result.stderr}`);
      const answer = JSON.parse(result.stdout || "{}");
      const denial = answer.hookSpecificOutput?.permissionDecisionReason ?? answer.reason;
      return { ...result, answer, denial, context: answer.hookSpecificOutput?.additionalContext ?? "" };
    },
    news: async (fields) => (await session.hook("afterTool", { tool_name: "Read", ...fields })).context,
    /** Runs one of our commands from the session's shell. */
    run: (...args) => world.run("watch-hooks", args, { cwd: session.cwd, env: { [idVariable]: id } }),

    editTool: (path) => editTool(host, path),
    shellTool,
    tryEdit: async (path, fields, moreEnv) =>
      (await session.hook("beforeTool", { ...editTool(host, path), ...fields }, moreEnv)).denial,
    tryShell: async (command, moreEnv) => (await session.hook("beforeTool", shellTool(command), moreEnv)).denial,
    /** Writes the file as an edit tool would, and returns the context that follows. */
    async edit(path, content = `by ${id}\n`) {
      world.write(resolve(session.cwd, path), content);
      return (await session.hook("afterTool", editTool(host, path))).context;
    },
    /** Really runs `command` between the two hooks, and returns the context that follows. */
    async shell(command) {
      const denial = await session.tryShell(command);
      if (denial) throw new Error(denial);
      await world.sh(command, { cwd: session.cwd });
      return (await session.hook("afterTool", shellTool(command))).context;
    },
  };
  return session;
}

export function createWorld({ files = {}, env = {} } = {}) {
  const sandbox = createSandbox({ env: { MW_QUIET: "1", MW_CLAUDE_BIN: "no-summariser", ...env } });
  const state = sandbox.path("home/.claude/state/multi-agent-watch");
  const world = Object.assign(sandbox, {
    state,
    repo: sandbox.repository("repo", { ...FILES, ...files }),
    session: (options = {}) => createSession(world, options),
    /** A session whose start has been seen, with that hook's result as `greeting`. */
    async join(options = {}) {
      const session = createSession(world, options);
      session.greeting = await session.hook("start", { source: options.source ?? "startup" });
      if (existsSync(session.path)) session.name = session.entry().name;
      return session;
    },
    /** Two sessions that know of each other. */
    async pair(first = {}, second = {}) {
      const sessions = [await world.join(first), await world.join(second)];
      await sessions[0].news();
      return sessions;
    },
    /** Writes the entry of a session that runs multi-agent-watch, and returns its id. */
    original({ id = crypto.randomUUID(), cwd = world.repo, age = 0, ...fields } = {}) {
      const epoch = Math.floor(Date.now() / 1000) - age;
      const time = new Date(epoch * 1000).toISOString().replace(".000", "");
      const entry = {
        session_id: id,
        cwd,
        repo_key: cwd,
        pid: 4194000,
        ppid: 4194001,
        host: "desk",
        user: "dev",
        transcript_path: "",
        source: "startup",
      };
      const times = { started_at: time, last_heartbeat: time, last_heartbeat_epoch: epoch };
      sandbox.write(`${state}/sessions/${id}.json`, JSON.stringify({ ...entry, ...times, ...fields }));
      return id;
    },
    worktree(name) {
      sandbox.git("repo", "worktree", "add", "-q", `../${name}`, "-b", name);
      return sandbox.path(name);
    },
    /** Runs one of our commands from a person's shell in the repository. */
    person: (...args) => sandbox.run("watch-hooks", args, { cwd: "repo" }),
    status: async () => JSON.parse((await world.person("status", "--json")).stdout).sessions,
    losses: async (...flags) => JSON.parse((await world.person("lost", "--json", ...flags)).stdout),
    /** The path of something that watch-hooks stores. One that starts with `work/` is in the repository's work folder. */
    stored: (path) =>
      resolve(state, path.replace(/^work(?=\/|$)/, `${sandbox.own}/work/${hashOf(`${world.repo}/.git`)}`)),
    /** The path of one of the main checkout's files in that folder. */
    ofCheckout: (name) => world.stored(`work/checkouts/${hashOf(world.repo)}/${name}`),
    list: (folder) => (existsSync(world.stored(folder)) ? readdirSync(world.stored(folder)).sort() : []),
    mailOf: (id) =>
      world
        .list(`messages/${id}`)
        .filter((name) => name.endsWith(".json"))
        .map((name) => sandbox.readJson(`${state}/messages/${id}/${name}`)),
    log: () => (existsSync(`${state}/multi-agent-watch.log`) ? sandbox.read(`${state}/multi-agent-watch.log`) : ""),
  });
  return world;
}
