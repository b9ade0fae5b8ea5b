import { cpSync, rmSync } from "node:fs";
import { seededRandom } from "../../support/random.ts";
import { commandOf } from "../../support/sandbox.ts";
import { ageEmptyLocks } from "./locks.ts";
import { SWEEP_POINTS } from "./size.ts";

const TRACED = "%file,write,pwrite64,read,pread64,fsync,fdatasync,ftruncate,getdents64";
const NEEDS_SPACE = /^(p?write|mkdir|link|rename|f(data)?sync)|^open.*O_CREAT/;

function underStrace(sandbox, { program, args, options }, straceFlags) {
  const flags = ["-qq", "-y", "-s", "0", "-o", sandbox.path("trace"), "-e", `trace=${TRACED}`, ...straceFlags];
  return sandbox.run("strace", [...flags, ...commandOf(program), ...args], options);
}

/** The calls that touch `state` or write the output, each as its name and its place among the calls of that name. */
function callsIn(trace, state) {
  const counts = new Map();
  return trace.split("\n").flatMap((line) => {
    const name = /^(\w+)\(/.exec(line)?.[1];
    counts.set(name, (counts.get(name) ?? 0) + 1);
    const isOurs = line.replace(/AT_FDCWD<[^>]*>/g, "").includes(state) || line.startsWith("write(1<");
    return name && name !== "execve" && isOurs ? [{ name, nth: counts.get(name), line }] : [];
  });
}

/**
 * Runs `command` (`{program, args, options}`) once for each file system call that it makes under the folder `state`, and
 * each fault there: SIGKILL, EIO, and ENOSPC where the call needs space. Every run starts from `state` as it is now, and
 * is followed by `audit(result, fault)`. Resolves to the number of faults of each kind that were really injected.
 */
export async function sweep(sandbox, { state, command, audit, points = SWEEP_POINTS }) {
  const snapshot = sandbox.path("snapshot");
  const copy = (from, to) => {
    rmSync(to, { recursive: true, force: true });
    cpSync(from, to, { recursive: true, preserveTimestamps: true, verbatimSymlinks: true });
  };
  copy(state, snapshot);
  const clean = await underStrace(sandbox, command, []);
  const calls = callsIn(sandbox.read("trace"), state);
  if (calls.length === 0) throw new Error(`No call was traced under ${state}: ${clean.stderr}`);
  await audit(clean, "none");

  const random = seededRandom();
  const plan = calls
    .flatMap((call) =>
      ["SIGKILL", "EIO", ...(NEEDS_SPACE.test(call.line) ? ["ENOSPC"] : [])].map((fault) => ({ ...call, fault })),
    )
    .map((point) => ({ ...point, order: random.fraction() }))
    .sort((a, b) => a.order - b.order)
    .slice(0, points);
  const figures = { SIGKILL: 0, EIO: 0, ENOSPC: 0 };
  for (const { name, nth, line, fault } of plan) {
    copy(snapshot, state);
    const effect = fault === "SIGKILL" ? "signal=KILL" : `error=${fault}`;
    const result = await underStrace(sandbox, command, ["-e", `inject=${name}:${effect}:when=${nth}`]);
    if (result.signal === "SIGKILL" || sandbox.read("trace").includes("(INJECTED)")) figures[fault]++;
    ageEmptyLocks([state, sandbox.own]);
    try {
      await audit(result, fault);
    } catch (error) {
      throw new Error(`After ${fault} at ${line}\nexit ${result.exitCode}: ${result.stderr}\n${error.message}`, {
        cause: error,
      });
    }
  }
  copy(snapshot, state);
  return figures;
}
