import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { basename } from "node:path";
import { hasCode, ignoring } from "./errors.ts";

/**
 * Names one process for all time, as `<pid>.<start>.<host>-<pid namespace>.<boot>`, and is safe in a file name. The
 * start time tells a reused pid apart, and the boot a machine whose name has changed. Only Linux has those two.
 */
export type ProcessTag = string;

/** `unseen`: the process is on another host or in another pid namespace, so only its age can tell. */
type Liveness = "alive" | "dead" | "unseen";

export interface Ancestor {
  pid: number;
  args: string[];
}

const NOT_IN_PROC = ["ENOENT", "ESRCH", "EACCES", "EPERM"];

export function readProc(pid: number | "self" | "sys", file: string): string | undefined {
  return ignoring(NOT_IN_PROC, () => readFileSync(`/proc/${pid}/${file}`, "utf8"));
}

export function readStat(pid: number | "self") {
  const text = readProc(pid, "stat");
  if (!text) return undefined;
  // The command name in parentheses may itself hold spaces and parentheses.
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  const [parent = 0, group, session, , foreground] = fields.slice(1, 6).map(Number);
  const isInForeground = group === foreground;
  return {
    pid: Number.parseInt(text, 10),
    state: fields[0],
    parent,
    session,
    isInForeground,
    start: fields[19] ?? "0",
  };
}

let viewpoint: { space: string; namespace: string; boot: string; start: string; hasProc: boolean } | undefined;

function here(): NonNullable<typeof viewpoint> {
  if (viewpoint) return viewpoint;
  const namespace = ignoring(NOT_IN_PROC, () => readlinkSync("/proc/self/ns/pid"))?.replace(/\D/g, "") ?? "0";
  const stat = readStat("self");
  // A sandbox may keep its parent's /proc, whose pids are not ours.
  const hasProc = stat?.pid === process.pid;
  viewpoint = {
    space: `${hostname().replace(/[^\w-]/g, "_")}-${namespace}`,
    namespace,
    boot: `boot${readProc("sys", "kernel/random/boot_id")?.slice(0, 8) ?? ""}`,
    start: hasProc ? stat.start : "0",
    hasProc,
  };
  return viewpoint;
}

/** The tag of a process in our own namespace; by default, of this one. */
export function processTag(pid: number = process.pid): ProcessTag {
  const { space, boot, start, hasProc } = here();
  return `${pid}.${pid === process.pid ? start : (hasProc && readStat(pid)?.start) || "0"}.${space}.${boot}`;
}

export function pidOf(tag: ProcessTag): number {
  return Number.parseInt(tag, 10);
}

/** What can be proved about the tagged process. Anything after the tag is ignored. */
export function livenessOf(tag: ProcessTag): Liveness {
  const [, start, space = "", boot = ""] = tag.split(".");
  const pid = pidOf(tag);
  const isThisBoot = boot !== "boot" && boot === here().boot && space.endsWith(`-${here().namespace}`);
  if ((space !== here().space && !isThisBoot) || !(pid > 0 && pid < 2 ** 31)) return "unseen";
  const stat = here().hasProc ? readStat(pid) : undefined;
  if (stat) return stat.state !== "Z" && (start === "0" || start === stat.start) ? "alive" : "dead";
  try {
    process.kill(pid, 0);
    return "alive";
  } catch (error) {
    return hasCode(error, "ESRCH") ? "dead" : "alive";
  }
}

/** `ps` joins arguments with spaces. Pieces that together name a file are put back together. */
function wordsOfCommandLine(line: string): string[] {
  const pieces = line.trim().split(" ");
  const words: string[] = [];
  while (pieces.length > 0) {
    const lengths = pieces[0]?.startsWith("/") ? [...pieces.slice(0, 8).keys()].map((at) => at + 1) : [];
    const length = lengths.findLast((count) => existsSync(pieces.slice(0, count).join(" "))) ?? 1;
    words.push(pieces.splice(0, length).join(" "));
  }
  return words.filter(Boolean);
}

async function inspect(pid: number): Promise<{ parent: number; args: string[] } | undefined> {
  if (process.platform === "linux") {
    const stat = here().hasProc ? readStat(pid) : undefined;
    return stat && { parent: stat.parent, args: readProc(pid, "cmdline")?.split("\0").slice(0, -1) ?? [] };
  }
  const { spawnSync } = await import("node:child_process");
  const { stdout } = spawnSync("ps", ["-o", "ppid=,command=", "-p", String(pid)], { encoding: "utf8", timeout: 1000 });
  const [, parent, line = ""] = /^\s*(\d+) +(.*)/.exec(stdout ?? "") ?? [];
  return parent ? { parent: Number(parent), args: wordsOfCommandLine(line) } : undefined;
}

/** The process `pid` and those above it, nearest first, as far as they can be seen. */
export async function* lineage(pid: number = process.ppid): AsyncGenerator<Ancestor> {
  for (let next = pid; next > 0; ) {
    const found = await inspect(next);
    if (!found) return;
    yield { pid: next, args: found.args };
    next = found.parent;
  }
}

/** Whether two tags name one process, though the machine's name may have changed between them. */
export function isSameProcess(one: ProcessTag, other: ProcessTag): boolean {
  const essence = (tag: ProcessTag) => tag.replace(/^(\d+\.\d+\.)[^.]*-(\d+).*/, "$1$2");
  return one !== "" && essence(one) === essence(other);
}

export async function argumentsOf(pid: number): Promise<string[]> {
  return (await inspect(pid))?.args ?? [];
}

/** What the command line `args` runs: the script, if the program is Node or Bun. */
export function scriptOf(args: string[]): string {
  const [program = "", script = ""] = args.filter((word) => !word.startsWith("-"));
  return /^(node|bun)/.test(basename(program)) ? script : program;
}

/** Whether the tagged process ran under this machine's name, in whichever pid namespace. */
export function isOnThisMachine(tag: ProcessTag): boolean {
  const machineOf = (space = "") => space.replace(/-\d+$/, "");
  return tag !== "" && machineOf(tag.split(".")[2]) === machineOf(here().space);
}
