import { accessSync, constants, existsSync, readlinkSync, statSync } from "node:fs";
import { basename, delimiter, dirname, extname, isAbsolute, join, resolve } from "node:path";
import { ignoring } from "./errors.ts";
import { launcherWords, selfCommand } from "./launch.ts";
import { shellCommand } from "./shell.ts";

function isExecutable(path: string): boolean {
  const test = () => {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  };
  return ignoring(["ENOENT", "ENOTDIR", "EACCES", "ELOOP", "ENAMETOOLONG"], test) ?? false;
}

/** The absolute folders on PATH. A relative one would run whatever the current repository holds. */
export function pathFolders(env: NodeJS.ProcessEnv): string[] {
  return (env.PATH ?? "").split(delimiter).filter(isAbsolute);
}

/** Every program that a shell could mean by `name`, the one that it would run first. */
export function findPrograms(name: string, env: NodeJS.ProcessEnv): string[] {
  return (name.includes("/") ? [name] : pathFolders(env).map((folder) => join(folder, name))).filter(isExecutable);
}

/** What an agent must type to run this program: its `name`, or its whole command line where it is not on PATH. */
export function invocation(name: string, env: NodeJS.ProcessEnv): string {
  return findPrograms(name, env).length > 0 ? name : shellCommand(selfCommand());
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
