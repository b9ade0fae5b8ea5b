/** A repository in which agents are played through `crosstalk hook`, each under a client process of its own. */
import { spawn } from "node:child_process";
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { resolve } from "node:path";
import { shellCommand, shellWord } from "../../lib/base/launch.ts";
import { hostNamed } from "../../lib/clients/all.ts";
import { commandOf, createSandbox } from "./sandbox.ts";
import { until } from "./until.ts";

const FILES = { "README.md": "A project.\n", "a.txt": "one\ntwo\nthree\n", "b.txt": "bee\n", ".gitignore": "*.env\n" };

/** A shell that goes by a client's name and runs what it is given, so that hooks and commands have it above them. */
function startClient(team, host, args) {
  const folder = team.path(`clients/${crypto.randomUUID()}`);
  mkdirSync(folder, { recursive: true });
  symlinkSync("/bin/sh", `${folder}/${host}`);
  // A plain -s would read as a flag of Codex that takes a value.
  const child = spawn(`${folder}/${host}`, ["-fs", ...args], { env: team.env, stdio: ["pipe", "pipe", "ignore"] });
  const exited = new Promise((done) => child.on("exit", done));
  const waiting = new Map();
  let heard = "";
  child.stdout.on("data", (chunk) => {
    const lines = (heard + chunk).split("\n");
    heard = lines.pop();
    for (const [job, code] of lines.map((line) => line.split(" "))) waiting.get(job)(Number(code));
  });
  return {
    pid: child.pid,
    /** Resolves to `{exitCode, stdout, stderr}`. */
    run(line, { cwd, env = {}, stdin = "" }) {
      const job = `${waiting.size}`;
      const [input, out, err] = ["in", "out", "err"].map((name) =>
        team.write(`${folder}/${job}.${name}`, name === "in" ? stdin : ""),
      );
      const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
      const command = shellCommand(["env", ...variables, "sh", "-c", line]);
      const whole = `cd ${shellWord(cwd)} && ${command} <${input} >${out} 2>${err}; echo ${job} $?`;
      // A subshell would bear the client's name too.
      child.stdin.write(`sh -c ${shellWord(whole)} &\n`);
      return new Promise((done) =>
        waiting.set(job, (exitCode) => done({ exitCode, stdout: team.read(out), stderr: team.read(err) })),
      );
    },
    kill: () => child.kill("SIGKILL") && exited,
  };
}

function editTool(host, file) {
  const [tool_name] = hostNamed(host).tools.edit;
  const patch = `*** Begin Patch\n*** Update File: ${file}\n@@\n+x\n*** End Patch`;
  return { tool_name, tool_input: tool_name === "apply_patch" ? { command: patch } : { file_path: file } };
}

/** `programs` are those whose hooks are installed. With `client`, the session runs in another's process. */
function createAgent(team, options) {
  const {
    host = "claude",
    id = crypto.randomUUID(),
    cwd = "repo",
    name,
    args = [],
    programs = ["crosstalk"],
  } = options;
  const client = options.client ?? team.startClient(host, args);
  const { events, tools, shellVariable, holdsSessionId, pidVariable } = hostNamed(host);
  const ownEnv = {
    ...(pidVariable && { [pidVariable]: client.pid }),
    ...(name && { CROSSTALK_NAME: name }),
    ...options.env,
  };
  const shellTool = (command) => ({
    tool_name: tools.shell[0],
    tool_input: { command },
    tool_use_id: crypto.randomUUID(),
  });
  const agent = {
    id,
    host,
    client,
    cwd: team.path(cwd),
    turn: 0,
    payload: (moment, fields) =>
      JSON.stringify({
        session_id: agent.id,
        cwd: agent.cwd,
        hook_event_name: events[moment][0],
        prompt_id: `turn-${agent.turn}`,
        ...fields,
      }),
    agentId() {
      const link = `${team.own}/agents/sessions/${host}-${agent.id}`;
      return existsSync(link) ? team.read(link) : agent.id;
    },
    record: () => team.readJson(`${team.own}/agents/recent/${agent.agentId()}.json`),

    /** Fires the hooks of `moment`. Gives their `context`, `refusal` and `notice`, each `""` if there is none. */
    async hook(moment, fields = {}, env = {}) {
      const fire = (program) =>
        client.run(`exec ${shellCommand([...commandOf(program), "hook", "--host", host])}`, {
          cwd: agent.cwd,
          env: { ...ownEnv, ...env },
          stdin: agent.payload(moment, fields),
        });
      const results = await Promise.all(programs.map(fire));
      const failed = results.find(({ exitCode }) => exitCode !== 0);
      if (failed) throw new Error(`The hook exited ${failed.exitCode}: ${failed.stderr}`);
      const answers = results.map(({ stdout }) => JSON.parse(stdout || "{}"));
      const joined = (pick) => answers.flatMap((answer) => pick(answer) ?? []).join("\n");
      return {
        stdout: results.map(({ stdout }) => stdout).join(""),
        context: joined((answer) => answer.hookSpecificOutput?.additionalContext),
        refusal: joined((answer) => answer.hookSpecificOutput?.permissionDecisionReason ?? answer.reason),
        notice: joined((answer) => answer.systemMessage),
      };
    },
    start: async (source = "startup") => (await agent.hook("start", { source })).context,
    async prompt(prompt = "Go on") {
      agent.turn++;
      return (await agent.hook("prompt", { prompt })).context;
    },
    /** The context that follows a call that only reads. */
    news: async (fields) => (await agent.hook("afterTool", { tool_name: "Read", ...fields })).context,
    /** Tries to end the turn, and gives the refusal. */
    stop: async () => (await agent.hook("turnEnd")).refusal,
    end: (reason = "exit") => agent.hook("end", { reason }),
    kill: () => client.kill(),
    /** Starts Claude Code's waiter. It finishes with exit 2 and the cue on stderr when it wakes the agent. */
    wait: () =>
      team.start(programs.at(-1), ["hook", "--host", host, "--wait"], {
        cwd: agent.cwd,
        env: ownEnv,
        stdin: agent.payload("turnEnd"),
      }),

    /** What the client adds to the environment of the agent's shell. */
    shellEnv: () => ({ ...ownEnv, [shellVariable]: holdsSessionId ? agent.id : "1" }),
    /** Runs a line in the agent's shell, with no hooks around it. */
    sh: (line, stdin) => client.run(line, { cwd: agent.cwd, env: agent.shellEnv(), stdin }),
    run: (...words) => agent.sh(shellCommand(["crosstalk", ...words])),
    /** As `run`, for a command that must succeed. Gives what it printed. */
    ok: async (...words) => succeeded(await agent.run(...words)),

    /** Makes a whole tool call: unless it is refused, `act` runs between its two hooks. */
    async call(tool, act) {
      const { refusal } = await agent.hook("beforeTool", tool);
      if (refusal) return { refusal, context: "" };
      const result = await act();
      return { ...result, refusal, context: (await agent.hook("afterTool", tool)).context };
    },
    edit: (path, content = `by ${id}\n`, fields = {}) =>
      agent.call(
        { ...editTool(host, resolve(agent.cwd, path)), tool_use_id: crypto.randomUUID(), ...fields },
        () => void team.write(resolve(agent.cwd, path), content),
      ),
    shell: (line, fields = {}) => agent.call({ ...shellTool(line), ...fields }, () => agent.sh(line)),
  };
  return agent;
}

function succeeded({ exitCode, stdout, stderr }) {
  if (exitCode !== 0) throw new Error(`The command exited ${exitCode}: ${stderr}`);
  return stdout.trim();
}

/** Use with `using`. The person's login name is `pat`. */
export function createTeam({ files = {}, env = {} } = {}) {
  const sandbox = createSandbox({ env: { USER: "pat", MW_QUIET: "1", MW_CLAUDE_BIN: "no-summariser", ...env } });
  const clients = [];
  const dispose = sandbox[Symbol.dispose];
  const team = Object.assign(sandbox, {
    repo: sandbox.repository("repo", { ...FILES, ...files }),
    until,
    startClient: (host, args = []) => clients[clients.push(startClient(team, host, args)) - 1],
    /** An agent of which no hook has fired yet. */
    agent: (options = {}) => createAgent(team, options),
    /** An agent in its first turn. `heard` is what it has been told. */
    async join(options) {
      const agent = team.agent(typeof options === "string" ? { name: options } : options);
      return Object.assign(agent, { heard: (await agent.start()) + (await agent.prompt()) });
    },
    /** Joins one agent for each name, and tells each of the others. */
    async gather(...names) {
      const agents = [];
      for (const name of names) agents.push(await team.join(name));
      await Promise.all(agents.map((agent) => agent.news()));
      return agents;
    },
    worktree(name) {
      team.git("repo", "worktree", "add", "-q", "-b", name, team.path(name));
      return team.path(name);
    },
    /** Runs `crosstalk` in the person's shell. */
    person: (...words) => team.run("crosstalk", words, { cwd: "repo" }),
    ok: async (...words) => succeeded(await team.person(...words)),
    [Symbol.dispose]() {
      for (const client of clients) client.kill();
      dispose();
    },
  });
  return team;
}
