/**
 * All that differs between Linux and macOS. Linux answers from /proc. macOS answers only through programs, which are slow
 * to start and which its sandboxes refuse, so what they say is kept in `~/Library/Caches/crosstalk`.
 *
 * `CROSSTALK_MAC_TOOLS` names a folder of stand-ins for those programs, and so runs the macOS side on Linux.
 */

import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { homedir, hostname, uptime } from "node:os";
import { basename, join } from "node:path";
import { ignoring, quietly } from "./errors.ts";
import { replaceFile } from "./files.ts";
import { childProcess } from "./launch.ts";
import { SECOND } from "./time.ts";

const STAND_INS = process.env.CROSSTALK_MAC_TOOLS;
export const IS_MAC = process.platform === "darwin" || Boolean(STAND_INS);

/** Where this process runs, in words that are safe in a file name. `id` and `boot` outlast a change of network. */
interface Machine {
  name: string;
  id: string;
  /** Empty if it cannot be told. */
  boot: string;
  namespace: string;
}

interface ProcessFacts {
  parent: number;
  /** In the platform's own unit. */
  start: number;
  isZombie: boolean;
  isInForeground: boolean;
  session?: number;
}

interface Platform {
  machine(): Machine;
  /** `undefined` if there is no such process, or it cannot be seen. */
  factsOf(pid: number): ProcessFacts | undefined;
  argumentsOf(pid: number): string[];
  /** The `start` of this process, or 0. */
  ownStart(): number;
  /** By how much two readings of one process's `start` may differ. */
  startSlack: number;
  /** Where looking costs much: whether `pid` was so lately the process of this `start` that it cannot be another's. */
  wasLately?(pid: number, start: number): boolean;
  /** The processes of the program called `name` that have a terminal, with their folder where that can be told. */
  onTerminals(name: string): { pid: number; cwd?: string }[];
  /** `path` as the file system compares it. */
  foldPath(path: string): string;
  /** The folder of the settings that an administrator imposes on a program, given its name on each platform. */
  managedFolder(onLinux: string, onMac: string): string;
}

export function tagWord(text: string): string {
  return text.replace(/[^\w-]/g, "_");
}

const NOT_IN_PROC = ["ENOENT", "ESRCH", "EACCES"];

/** A file of /proc, which only Linux has. */
export function readProc(path: string): string | undefined {
  return IS_MAC ? undefined : ignoring(NOT_IN_PROC, () => readFileSync(`/proc/${path}`, "utf8"));
}

function procLink(path: string): string | undefined {
  return ignoring(NOT_IN_PROC, () => readlinkSync(`/proc/${path}`));
}

let isOwnProc: boolean | undefined;

const linux: Platform = {
  machine: () => ({
    name: hostname(),
    // /etc/machine-id would not do: containers and cloned machines share it.
    id: tagWord(hostname()),
    boot: readProc("sys/kernel/random/boot_id")?.slice(0, 8) ?? "",
    namespace: procLink("self/ns/pid")?.replace(/\D/g, "") ?? "0",
  }),
  factsOf(pid) {
    // A sandbox may keep its parent's /proc, whose pids are not ours.
    isOwnProc ??= procLink("self") === String(process.pid);
    const text = isOwnProc && readProc(`${pid}/stat`);
    if (!text) return undefined;
    // The command name in parentheses may itself hold spaces and parentheses.
    const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
    const [parent = 0, group, session, , foreground] = fields.slice(1, 6).map(Number);
    const isInForeground = group === foreground;
    return { parent, session, isInForeground, isZombie: fields[0] === "Z", start: Number(fields[19]) };
  },
  argumentsOf: (pid) => readProc(`${pid}/cmdline`)?.split("\0").slice(0, -1) ?? [],
  ownStart: () => linux.factsOf(process.pid)?.start ?? 0,
  startSlack: 0,
  onTerminals: (name) =>
    (ignoring(NOT_IN_PROC, () => readdirSync("/proc").map(Number)) ?? [])
      .filter((pid) => pid > 0 && basename(procLink(`${pid}/exe`) ?? "").replace(" (deleted)", "") === name)
      .filter((pid) => procLink(`${pid}/fd/0`)?.includes("/pts/"))
      .map((pid) => ({ pid, cwd: procLink(`${pid}/cwd`) ?? "" })),
  foldPath: (path) => path,
  managedFolder: (name) => `/etc/${name}`,
};

/** How long a list of processes is believed. No pid comes round again so soon. */
const LIST_LIFE_MS = 15 * SECOND;

/** What one of the system's own programs prints, or nothing where it cannot run. */
function ask(program: string, ...args: string[]): string {
  const env = { PATH: `${STAND_INS || "/usr/bin"}:/bin:/usr/sbin`, LC_ALL: "C", TZ: "UTC" };
  const run = () =>
    childProcess().spawnSync(program, args, { env, cwd: "/", encoding: "utf8", timeout: 5 * SECOND }).stdout;
  return quietly(run) ?? "";
}

const cache = new Map<string, unknown>();

/** The value cached as `name` if it `isFresh`. Else what `renew` finds, or failing that the old one. */
function cached<T>(name: string, isFresh: (value: T) => boolean, renew: (old?: T) => T | undefined): T | undefined {
  const path = join(homedir(), "Library", "Caches", "crosstalk", name);
  const held = cache.get(name) as T | undefined;
  const old: T | undefined = held && isFresh(held) ? held : quietly(() => JSON.parse(readFileSync(path, "utf8")));
  const found = old && isFresh(old) ? undefined : renew(old);
  if (found) quietly(() => replaceFile(path, JSON.stringify(found)));
  cache.set(name, found ?? old);
  return found ?? old;
}

function listProcesses(...selection: string[]) {
  const lines = ask("ps", "-o", "pid=,ppid=,stat=,tty=,lstart=,comm=", ...selection).split("\n");
  return lines.flatMap((line) => {
    const [pid, parent, state = "", terminal = "", ...rest] = line.trim().split(/ +/);
    const start = Date.parse(`${rest.slice(0, 5).join(" ")} UTC`) / SECOND;
    const flags = { isZombie: state.startsWith("Z"), isInForeground: state.includes("+") };
    const program = basename(rest.slice(5).join(" "));
    return start ? { pid: Number(pid), parent: Number(parent), start, terminal, program, ...flags } : [];
  });
}

/**
 * `ps` joins arguments with spaces. Pieces that together name a file are put back together, and so is the rest of the line
 * from where it reads as a prompt, whose words must not pass for flags.
 */
export function wordsOfCommandLine(line: string): string[] {
  const pieces = line.split(" ").filter(Boolean);
  const words: string[] = [];
  let hasOperand = false;
  while (pieces.length > 0) {
    const [piece = "", before = ""] = [pieces[0], words.at(-1)];
    const isOperand = words.length > 0 && !before.startsWith("-") && !/^-|\//.test(piece);
    // One operand in lower case may be a subcommand.
    const isProse = isOperand && (hasOperand || !/^[a-z]/.test(piece));
    if (isProse || /^(--|-i|--(prompt|interactive|prompt-interactive)(=.*)?)$/.test(before))
      return [...words, pieces.join(" ")];
    hasOperand ||= isOperand;
    const lengths = piece.startsWith("/") ? [...pieces.slice(0, 8).keys()].map((at) => at + 1) : [];
    const length = lengths.findLast((count) => existsSync(pieces.slice(0, count).join(" "))) ?? 1;
    words.push(pieces.splice(0, length).join(" "));
  }
  return words;
}

const mac: Platform = {
  machine() {
    const bootedAt = Date.now() - (quietly(uptime) ?? 0) * SECOND;
    const known = cached<Machine & { bootedAt: number }>(
      "machine",
      (old) => Math.abs(old.bootedAt - bootedAt) < 5 * SECOND,
      (old) => {
        const boot = tagWord(ask("sysctl", "-n", "kern.bootsessionuuid").trim().slice(0, 8));
        const [, id] = /"IOPlatformUUID" = "(\w+)/.exec(ask("ioreg", "-rd1", "-c", "IOPlatformExpertDevice")) ?? [];
        // Its name comes from whichever network it is on, so we keep the first that we saw.
        const name = old && old.id === id ? old.name : hostname();
        return boot && id ? { name, id, boot, namespace: "0", bootedAt } : undefined;
      },
    );
    return known ?? { name: hostname(), id: tagWord(hostname()), boot: "", namespace: "0" };
  },
  factsOf: (pid) => listProcesses("-p", String(pid))[0],
  argumentsOf: (pid) => wordsOfCommandLine(ask("ps", "-ww", "-o", "command=", "-p", String(pid)).trim()),
  // Every lock needs this, so it starts no `ps`. It is late if another program ran in this process first.
  ownStart: () => Math.floor(performance.timeOrigin / SECOND),
  startSlack: 2,
  wasLately(pid, start) {
    const isRecent = (time: number) => Math.abs(Date.now() - time) < LIST_LIFE_MS;
    // Whatever is too young to be listed, as most holders of locks are, needs no list.
    if (isRecent(start * SECOND)) return true;
    const list = cached<{ at: number; starts?: Record<number, number> }>(
      "processes",
      ({ at }) => isRecent(at),
      () => {
        const living = listProcesses("-A").filter(({ isZombie }) => !isZombie);
        return { at: Date.now(), starts: Object.fromEntries(living.map((found) => [found.pid, found.start])) };
      },
    );
    return (list?.starts?.[pid] ?? Infinity) <= (start || Number.MAX_VALUE) + mac.startSlack;
  },
  onTerminals: (name) => listProcesses("-A").filter(({ program, terminal }) => program === name && terminal[0] !== "?"),
  foldPath: (path) => path.normalize("NFC").toLowerCase(),
  managedFolder: (_, name) => `/Library/Application Support/${name}`,
};

export const platform = IS_MAC ? mac : linux;

let machine: Machine | undefined;

export function thisMachine(): Machine {
  machine ??= platform.machine();
  return machine;
}
