import { hostname } from "node:os";
import { basename } from "node:path";
import { hasCode } from "./errors.ts";
import { askedOnce } from "./memo.ts";
import { platform, tagWord, thisMachine } from "./platform.ts";

/**
 * Names one process for all time, as `<pid>.<start>.<machine>-<pid namespace>.boot<boot>`, and is safe in a file name. The
 * start tells a reused pid apart, and is 0 if it is not known. Stored tags may lack the boot, or name a Mac by its host name.
 */
export type ProcessTag = string;

/** `unseen`: the process is on another machine or in another pid namespace, so only its age can tell. */
type Liveness = "alive" | "dead" | "unseen";

export interface Ancestor {
  pid: number;
  args: string[];
}

let ownTag: ProcessTag | undefined;

/** The tag of a process in our own namespace; by default, of this one. */
export function processTag(pid: number = process.pid): ProcessTag {
  const { id, namespace, boot } = thisMachine();
  const tagWith = (start = 0) => `${pid}.${start}.${id}-${namespace}.boot${boot}`;
  if (pid !== process.pid) return tagWith(platform.factsOf(pid)?.start);
  ownTag ??= tagWith(platform.ownStart());
  return ownTag;
}

export function pidOf(tag: ProcessTag): number {
  return Number.parseInt(tag, 10);
}

/** Anything after the tag is ignored. */
function parseTag(tag: ProcessTag) {
  const [, start, machine, namespace, boot = ""] = /^\d+\.(\d+)\.([^.]*)-(\d+)(?:\.boot(\w*))?/.exec(tag) ?? [];
  return { pid: pidOf(tag), start: Number(start), machine, namespace, boot };
}

/** Whether the tagged process ran on this machine, in whichever pid namespace. */
export function isOnThisMachine(tag: ProcessTag): boolean {
  const { machine } = parseTag(tag);
  return machine === thisMachine().id || machine === tagWord(hostname());
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return !hasCode(error, "ESRCH");
  }
}

/** What can be proved about the tagged process. */
export function livenessOf(tag: ProcessTag): Liveness {
  return askedOnce(tag, () => findLiveness(tag));
}

function findLiveness(tag: ProcessTag): Liveness {
  const [{ pid, start, namespace, boot }, here] = [parseTag(tag), thisMachine()];
  const isThisBoot = boot !== "" && boot === here.boot;
  if (namespace !== here.namespace || !(isThisBoot || isOnThisMachine(tag)) || !(pid > 0 && pid < 2 ** 31))
    return "unseen";
  if ((boot && here.boot && !isThisBoot) || !exists(pid)) return "dead";
  if (platform.wasLately?.(pid, start)) return "alive";
  const facts = platform.factsOf(pid);
  if (!facts) return exists(pid) ? "alive" : "dead";
  // Whoever gets a pid next starts after its earlier owner.
  return facts.isZombie || (start > 0 && facts.start > start + platform.startSlack) ? "dead" : "alive";
}

/** Whether two tags name one process, though the machine's name may have changed between them. */
export function isSameProcess(one: ProcessTag, other: ProcessTag): boolean {
  const [a, b] = [parseTag(one), parseTag(other)];
  const isSameStart = a.start === 0 || b.start === 0 || Math.abs(a.start - b.start) <= platform.startSlack;
  const isSameBoot = !a.boot || !b.boot || a.boot === b.boot;
  return a.pid === b.pid && a.namespace === b.namespace && isSameStart && isSameBoot;
}

/** The process `pid` and those above it, nearest first, as far as they can be seen. */
export function* lineage(pid: number = process.ppid): Generator<Ancestor> {
  for (let next = pid; next > 0; ) {
    const facts = platform.factsOf(next);
    if (!facts) return;
    yield { pid: next, args: platform.argumentsOf(next) };
    next = facts.parent;
  }
}

export function argumentsOf(pid: number): string[] {
  return lineage(pid).next().value?.args ?? [];
}

/** What the command line `args` runs: the script, if the program is Node or Bun. */
export function scriptOf(args: string[]): string {
  const [program = "", script = ""] = args.filter((word) => !word.startsWith("-"));
  return /^(node|bun)/.test(basename(program)) ? script : program;
}

/** `args` from their first word that is neither a flag nor the value of one that `takesValue`, where a subcommand stands. */
export function fromSubcommand(args: string[], takesValue: RegExp): string[] {
  const isOperand = (word: string, at: number) => !word.startsWith("-") && !takesValue.test(args[at - 1] ?? "");
  const at = args.findIndex((word, index) => index > 0 && (word === "--" || isOperand(word, index)));
  return at < 0 ? [] : args.slice(at);
}
