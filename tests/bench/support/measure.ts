/** Timing, memory and idle cost of real processes. Commands are `{words, cwd, env, stdin, before, check}`. */
import { readdirSync, readFileSync } from "node:fs";

export function median(values) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

function spawn(sandbox, { words, cwd = ".", env = {}, stdin, isQuiet }, prefix = []) {
  return Bun.spawnSync([...prefix, ...words], {
    cwd: sandbox.path(cwd),
    env: { ...sandbox.env, ...env },
    stdin: stdin === undefined ? "ignore" : Buffer.from(stdin),
    stdout: isQuiet ? "ignore" : "pipe",
  });
}

function runOnce(sandbox, command) {
  command.before?.();
  const began = performance.now();
  const { exitCode, stdout, stderr } = spawn(sandbox, command);
  const elapsed = performance.now() - began;
  const result = { exitCode, stdout: stdout?.toString() ?? "", stderr: stderr.toString() };
  // A command that fails is fast, and must not pass for a result.
  if (!(command.check ?? (() => exitCode === 0))(result)) {
    throw new Error(`Unexpected result of ${command.words.join(" ")}: ${JSON.stringify(result).slice(0, 500)}`);
  }
  return elapsed;
}

/**
 * The median milliseconds of each of `commands`, run in turn so that all meet the same noise. `before` runs untimed ahead
 * of each run, and `check(result)` must hold after it (by default, exit 0). An absent command gives `undefined`.
 */
export function timeInTurn(sandbox, commands, rounds = 101) {
  const samples = commands.map(() => []);
  for (let round = rounds > 10 ? -3 : 0; round < rounds; round++) {
    for (const [at, command] of commands.entries()) {
      const elapsed = command && runOnce(sandbox, command);
      if (round >= 0) samples[at].push(elapsed);
    }
  }
  return samples.map((times) => median(times) || undefined);
}

/** The peak resident megabytes of one run, by GNU time: a direct child's figure would start from our own. */
export function peakMegabytes(sandbox, command) {
  if (process.platform !== "linux" || !Bun.which("/usr/bin/time")) return undefined;
  command.before?.();
  const { stderr } = spawn(sandbox, command, ["/usr/bin/time", "-f", "\n%M"]);
  return Number(stderr.toString().trim().split("\n").at(-1)) / 1000;
}

/** Throws unless `command` starts no other process, beyond the `shells` that become it. Needs strace. */
export function assertNoChildProcess(sandbox, command, shells = 0) {
  command.before?.();
  spawn(sandbox, command, ["strace", "-f", "-qq", "-e", "trace=execve", "-o", sandbox.path("execs")]);
  const started = sandbox.read("execs").match(/execve\(/g).length - 1 - shells;
  if (started > 0) throw new Error(`${command.words.join(" ")} started ${started} other processes`);
}

/** The share of a core, in percent, and the resident megabytes of the running process `pid` while it is left alone. */
export async function idleCost(pid, seconds = 20) {
  const cpuNanoseconds = () =>
    readdirSync(`/proc/${pid}/task`).reduce(
      (sum, task) => sum + Number.parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, "utf8"), 10),
      0,
    );
  await Bun.sleep(2000);
  const before = cpuNanoseconds();
  await Bun.sleep(seconds * 1000);
  const percent = (cpuNanoseconds() - before) / (seconds * 1e7);
  return { percent, megabytes: Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1000 };
}

/**
 * The median milliseconds from the start of `send` to a waiting reader's first output, and to the end of `send` with no
 * reader waiting. `startReader` gives a running process from the sandbox; `drain` consumes what was sent to no reader.
 */
export async function timeDelivery({ startReader, startSend, drain, isAloneTimed = true, rounds = 41 }) {
  const [delivered, alone] = [[], []];
  for (let round = 0; round < rounds; round++) {
    const reader = startReader();
    const heard = new Promise((resolve) => reader.child.stdout.once("data", () => resolve(performance.now())));
    // Long enough for the reader to be waiting. Both sends follow such a rest, since a rested processor is slower.
    await Bun.sleep(150);
    let began = performance.now();
    const sending = startSend();
    delivered.push((await heard) - began);
    await Promise.all([sending.finished, reader.finished]);
    if (!isAloneTimed) continue;

    await Bun.sleep(150);
    began = performance.now();
    await startSend().finished;
    alone.push(performance.now() - began);
    await drain();
  }
  return { delivered: median(delivered), alone: median(alone) };
}
