import { accessSync, constants, existsSync, readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, delimiter, dirname, extname, isAbsolute, join, resolve } from "node:path";
import { currentFolder, findCheckout, isWithin, realPath } from "./checkout.ts";
import { ignoring, quietly, succeeds } from "./errors.ts";
import { statAt } from "./files.ts";

/** The program that this process is: the name that its user typed, and the words that choose it within this file. */
let running = { name: "", role: [] as string[] };

export function runAs(name: string, role: string[] = []): void {
  running = { name, role };
}

export function programName(): string {
  return running.name;
}

/** What is typed to run a command of `program`: its own name, or that behind the name of the program that holds it. */
export function commandOf(program: string): string {
  return program === running.name ? program : `${running.name} ${program}`;
}

/** The words that run this file again, whether it is a compiled binary or a script under Bun or Node. */
export function launcherWords(): string[] {
  const script = process.argv[1] ?? "";
  if (script.startsWith("/$bunfs/")) return [process.execPath];
  // Without these flags Bun would run the preload named in the bunfig.toml of whatever folder it starts in.
  const flags = process.versions.bun ? ["--no-env-file", "--config=/dev/null"] : [];
  return [process.execPath, ...flags, realpathSync(script)];
}

/** The words that run this program again, or the `program` within it. */
export function selfCommand(program = running.name): string[] {
  const words = launcherWords();
  const role = program === running.name ? running.role : [program];
  // A hard link or a copy already has the role's name.
  return role.includes(basename(words.at(-1) ?? "")) ? words : [...words, ...role];
}

/** Loaded on first use, since most hooks start no process and would pay for the module all the same. */
export function childProcess(): typeof import("node:child_process") {
  return require("node:child_process");
}

/**
 * Starts `words` in a process session of its own and leaves it running. It shares no pipe with us, so a host that waits
 * for our output does not wait for it. Says whether it started.
 */
export async function startDetached(words: string[], env: NodeJS.ProcessEnv, cwd = "/"): Promise<boolean> {
  const [file = "", ...args] = words;
  const child = childProcess().spawn(file, args, { cwd, env, detached: true, stdio: "ignore" });
  child.unref();
  return new Promise((resolve) => child.on("spawn", () => resolve(true)).on("error", () => resolve(false)));
}

function isExecutable(path: string): boolean {
  return Boolean(
    quietly(() => statAt(path)?.isFile()) && succeeds(["EACCES", "ENOENT"], () => accessSync(path, constants.X_OK)),
  );
}

/** The absolute folders on PATH. A relative one would run whatever the current repository holds. */
export function pathFolders(env: NodeJS.ProcessEnv): string[] {
  return (env.PATH ?? "").split(delimiter).filter(isAbsolute);
}

/** Every program that a shell could mean by `name`, the one that it would run first. */
export function findPrograms(name: string, env: NodeJS.ProcessEnv): string[] {
  return (name.includes("/") ? [name] : pathFolders(env).map((folder) => join(folder, name))).filter(isExecutable);
}

/** `words`, to be stored. Package managers keep each version of a binary in its own folder, and only its link on PATH lasts. */
export function lastingCommand([file = "", ...args]: string[], env: NodeJS.ProcessEnv): string[] {
  const root = findCheckout(currentFolder())?.root;
  const isLasting = (path: string) =>
    realPath(path) === file && !(root && isWithin(dirname(path), root) && !isWithin(homedir(), root));
  // A version manager for Node may give each shell a folder of links of its own.
  const links = args.some(isAbsolute) ? [] : findPrograms(basename(file), env);
  return [links.find(isLasting) ?? file, ...args];
}

/** What an agent must type to run this program, or the `program` within it. Off PATH, that is its whole command line. */
export function invocation(env: NodeJS.ProcessEnv, program = programName()): string {
  return findPrograms(programName(), env).length > 0 ? commandOf(program) : shellCommand(selfCommand(program));
}

/** The words that run our program called `name`: the copy beside this one, or else the first on PATH. */
export function siblingCommand(name: string, env: NodeJS.ProcessEnv): string[] | undefined {
  const words = launcherWords();
  const own = words.pop() ?? "";
  const beside = join(dirname(own), name + extname(own));
  if (existsSync(beside)) return [...words, beside];
  const [found] = findPrograms(name, env);
  return found ? [found] : undefined;
}

/** The names by which this program was called: as typed, and then of each link on the way to its file. */
export function* namesCalledBy(env: NodeJS.ProcessEnv): Generator<string> {
  const typed = launcherWords().length > 1 ? (process.argv[1] ?? "") : process.argv0;
  yield basename(typed);
  for (let [path] = findPrograms(typed, env); path; ) {
    const from: string = path;
    path = ignoring(["EINVAL"], () => resolve(dirname(from), readlinkSync(from)));
    if (path) yield basename(path);
  }
}

/** `word` as one literal word of a shell command. */
export function shellWord(word: string): string {
  return /^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/** As `shellWord`, with a path in the home folder spelled so that it holds for a home of another name. */
export function homeWord(word: string): string {
  const home = [homedir(), realPath(homedir())].find((folder) => word.startsWith(`${folder}/`));
  return home ? `~/${shellWord(word.slice(home.length + 1))}` : shellWord(word);
}

/** `words` as a shell command in which nothing is expanded. */
export function shellCommand(words: string[]): string {
  return words.map(shellWord).join(" ");
}
