/** A scratch HOME and an environment built from nothing, in which tests run the real programs. */
import { spawn, spawnSync } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { shellCommand } from "../../lib/base/launch.ts";
import { PROGRAMS, ROOT } from "../../scripts/toolchain.ts";
import { until } from "./until.ts";

export { ROOT };

/** The words that run a program: the binary in `CROSSTALK_BIN_DIR` if that is set, else its source. */
export function commandOf(program) {
  if (!PROGRAMS.includes(program)) return [program];
  if (process.env.CROSSTALK_BIN_DIR) return [resolve(process.env.CROSSTALK_BIN_DIR, program)];
  return [process.execPath, "--no-env-file", "--config=/dev/null", join(ROOT, `${program}.ts`)];
}

/** The path of an original program in `PEERS`, or `undefined`, with a note, when it is absent. */
export function findPeer(name) {
  const path = process.env.PEERS && resolve(process.env.PEERS, name);
  if (path && existsSync(path)) return path;
  console.warn(`note: ${name} is not in the folder named by PEERS, so what needs it is skipped`);
  return undefined;
}

/** The folders of the system tools that tests use. The caller's own PATH may lead to real agent clients. */
function systemPath(bin) {
  for (const tool of ["node", "git", "jq", "tmux", "strace", "redis-server", "shellcheck"]) {
    const found = Bun.which(tool);
    if (found) symlinkSync(found, join(bin, tool));
  }
  return [bin, "/usr/bin", "/bin", "/usr/sbin", "/sbin"].join(":");
}

function track(child) {
  const output = { stdout: [], stderr: [] };
  child.stdout?.on("data", (chunk) => output.stdout.push(chunk));
  child.stderr?.on("data", (chunk) => output.stderr.push(chunk));
  const text = (stream) => Buffer.concat(output[stream]).toString();
  return {
    child,
    pid: child.pid,
    stdout: () => text("stdout"),
    stderr: () => text("stderr"),
    isRunning: () => child.exitCode === null && child.signalCode === null,
    kill: (signal = "SIGTERM") => child.kill(signal),
    /** Waits until standard output includes `wanted`. */
    printed: (wanted) =>
      until(
        () => text("stdout").includes(wanted),
        () => `"${wanted}" in: ${text("stdout")}${text("stderr")}`,
      ),
    /** Resolves to `{exitCode, signal, stdout, stderr}`. */
    finished: new Promise((done, fail) => {
      child.on("error", fail);
      child.on("close", (exitCode, signal) =>
        done({ exitCode, signal, stdout: text("stdout"), stderr: text("stderr") }),
      );
    }),
  };
}

/** Use with `using`: on the way out it ends the processes that it started and deletes its folder. */
export function createSandbox({ parent = tmpdir(), env: extraEnv = {} } = {}) {
  const dir = realpathSync(mkdtempSync(join(parent, "ct-")));
  const [home, bin, temp] = ["home", "bin", "tmp"].map((name) => join(dir, name));
  for (const folder of [home, bin, temp]) mkdirSync(folder);
  const env = {
    HOME: home,
    PATH: systemPath(bin),
    TMPDIR: temp,
    TMUX_TMPDIR: temp,
    LANG: "C.UTF-8",
    GIT_CONFIG_NOSYSTEM: "1",
    // After a large commit git repacks in the background, which breaks the next commit and skews timings.
    GIT_CONFIG_COUNT: "1",
    GIT_CONFIG_KEY_0: "maintenance.auto",
    GIT_CONFIG_VALUE_0: "false",
    // Run from source, Bun would fill the scratch HOME with its cache.
    BUN_RUNTIME_TRANSPILER_CACHE_PATH: "0",
    ...(process.env.CROSSTALK_MAC_TOOLS && { CROSSTALK_MAC_TOOLS: process.env.CROSSTALK_MAC_TOOLS }),
    ...extraEnv,
  };
  const started = [];

  const sandbox = {
    dir,
    home,
    bin,
    env,
    /** The folder of the session records, and of all else that only our programs read. */
    own: join(home, ".local/state/crosstalk"),
    path: (...parts) => resolve(dir, ...parts),
    read: (path) => readFileSync(sandbox.path(path), "utf8"),
    readJson: (path) => JSON.parse(sandbox.read(path)),

    /** Writes a file, making its folders, and returns its absolute path. */
    write(path, content, mode = 0o644) {
      mkdirSync(dirname(sandbox.path(path)), { recursive: true });
      writeFileSync(sandbox.path(path), content, { mode });
      return sandbox.path(path);
    },

    /** As `write`, for a file that a running program must never find half written. */
    replace: (path, content) => renameSync(sandbox.write("replacement", content), sandbox.path(path)),

    /** Puts a shell script called `name` on the sandbox's PATH. */
    script(name, body) {
      rmSync(join(bin, name), { force: true });
      return sandbox.write(join(bin, name), `#!/bin/sh\n${body}\n`, 0o755);
    },

    /** Starts one of our programs, or any other by name or path. `stdin` is text, bytes, or `"open"` to keep the pipe. */
    start(program, args = [], { cwd = dir, env: more = {}, stdin = undefined, stdout = "pipe" } = {}) {
      const [file, ...words] = [...commandOf(program), ...args];
      const stdio = [stdin === undefined ? "ignore" : "pipe", stdout, "pipe"];
      const child = spawn(file, words, { cwd: sandbox.path(cwd), env: { ...env, ...more }, stdio });
      // A program that refuses its input closes the pipe early.
      child.stdin?.on("error", () => {});
      if (stdin !== "open") child.stdin?.end(stdin);
      started.push(child);
      return track(child);
    },

    /** As `start`, resolving to `{exitCode, signal, stdout, stderr}`. */
    run: (program, args, options) => sandbox.start(program, args, options).finished,

    /** Runs a shell command line, in which our programs are on PATH. */
    sh: (line, options) => sandbox.run("sh", ["-c", line], options),

    /** Runs git in `cwd` and returns its output. Throws if it fails. */
    git(cwd, ...args) {
      const { status, stdout, stderr } = spawnSync("git", args, { cwd: sandbox.path(cwd), env, encoding: "utf8" });
      if (status !== 0) throw new Error(`git ${args.join(" ")} failed: ${stdout}${stderr}`);
      return stdout;
    },

    /** Makes a git repository on `main` with `files` committed, and returns its path. */
    repository(name = "repo", files = { "README.md": "A project.\n" }) {
      for (const [path, content] of Object.entries(files)) sandbox.write(join(name, path), content);
      sandbox.git(name, "init", "-q", "-b", "main");
      sandbox.git(name, "add", "-A");
      sandbox.git(name, "commit", "-qm", "Start");
      return sandbox.path(name);
    },

    [Symbol.dispose]() {
      for (const child of started) child.kill("SIGKILL");
      rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
    },
  };
  sandbox.write("home/.gitconfig", "[user]\nname = test\nemail = test@example.invalid\n");
  for (const program of PROGRAMS) sandbox.script(program, `exec ${shellCommand(commandOf(program))} "$@"`);
  return sandbox;
}
