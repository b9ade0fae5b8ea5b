/** Where a client keeps its hooks, and the mark by which ours are known there. */
import { join } from "node:path";
import { ignoring } from "../base/errors.ts";
import { readText } from "../base/files.ts";
import type { Host } from "./host.ts";

/** The file that holds a client's hooks: the project's if `projectRoot` is given, else the user's. */
export function hooksPath(host: Host, projectRoot: string | undefined, env: NodeJS.ProcessEnv): string {
  return join(projectRoot ? join(projectRoot, host.projectFolder) : host.userFolder(env), host.hooksFile);
}

export function markOf(program: string): string {
  return ` # crosstalk:${program}`;
}

/** Whether `program` installed the hook whose command is `line`, wherever its binary was at the time. */
export function isHookOf(program: string, line: string): boolean {
  return line.endsWith(markOf(program));
}

/** Whether the file at `path` seems to hold a hook of `program`, whether or not it parses. */
export function mentionsHookOf(program: string, path: string): boolean {
  return ignoring(["EACCES", "EISDIR", "ENOTDIR"], () => readText(path)?.includes(`${markOf(program)}"`)) ?? false;
}
