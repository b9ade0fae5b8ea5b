import { devNull } from "node:os";
import { join } from "node:path";
import { ignoring } from "../base/errors.ts";
import { readText } from "../base/files.ts";
import { claude } from "./claude.ts";
import { codex } from "./codex.ts";
import { copilot } from "./copilot.ts";
import { USUAL_EVENTS } from "./event.ts";
import { gemini } from "./gemini.ts";
import type { Host } from "./host.ts";
import { opencode } from "./opencode.ts";
import { pi } from "./pi.ts";
import { qwen } from "./qwen.ts";

/** The clients into which each program can be installed alone. */
export const SOLO_HOSTS: Host[] = [claude, codex, gemini];

/** The clients that the front door wires. */
export const ALL_HOSTS: Host[] = [...SOLO_HOSTS, copilot, opencode, pi, qwen];

/** Whatever client talks to our MCP server and has no hooks. The server reports that agent's events itself. */
export const mcp: Host = {
  name: "mcp",
  title: "MCP client",
  vendor: "mcp",
  longName: "mcp",

  // It has no settings of which we know.
  userFolder: () => devNull,
  projectFolder: "",
  hooksFile: "",

  events: USUAL_EVENTS,
  tools: { edit: [], shell: [], delegate: [], message: [] },
  shellOutputBytes: 25_000,
  hasOnlyTools: true,

  pidVariable: "CROSSTALK_MCP_PID",
  isHeadless: () => false,
  shellVariable: "CROSSTALK_MCP_SESSION",
  holdsSessionId: true,

  switchesSession: "cause",
};

/** Whatever an agent can run in. */
export const KNOWN_HOSTS: Host[] = [...ALL_HOSTS, mcp];

export const HOST_NAMES = SOLO_HOSTS.map(({ name }) => name);

/** The client that is meant where none is named. */
export const DEFAULT_HOST = claude;

export const HOST_FLAG = {
  type: "string",
  choices: KNOWN_HOSTS.map(({ name }) => name),
  default: DEFAULT_HOST.name,
  help: "The client that runs the hook",
} as const;

export function hostNamed(name: string | null | undefined): Host {
  return KNOWN_HOSTS.find((host) => host.name === name) ?? DEFAULT_HOST;
}

/** Makes a program's `refusalHint`. `remedy` is the command line that lets a sandbox write its store. */
export function sandboxHint(remedy: string): (env: NodeJS.ProcessEnv) => string | undefined {
  return (env) => {
    const host = SOLO_HOSTS.findLast(({ sandbox, shellVariable }) => sandbox && env[shellVariable]);
    const command = host?.sandbox?.isOnByDefault ? remedy : "crosstalk install";
    return host && `${host.title}'s sandbox needs this store among its writable roots. Outside it, run: ${command}`;
  };
}

// Where a client keeps its hooks, and the mark by which ours are known there.

/** The file that holds a client's hooks: the project's if `projectRoot` is given, else the user's. */
export function hooksPath(host: Host, projectRoot: string | undefined, env: NodeJS.ProcessEnv): string {
  return join(projectRoot ? join(projectRoot, host.projectFolder) : host.userFolder(env), host.hooksFile);
}

/** What ends the shell line of a hook that stands for `programs`. */
export function markOf(programs: string[]): string {
  return ` # crosstalk:${programs.join(",")}`;
}

/** The programs that the hook with this shell `line` stands for, wherever their binary was at the time. */
export function programsOfHook(line: string): string[] {
  return / # crosstalk:([a-z,-]+)$/.exec(line)?.[1]?.split(",") ?? [];
}

/** The programs of each of our hooks in the file at `path`, whether or not that parses. */
export function hooksIn(path: string): string[][] {
  const text = ignoring(["EACCES", "EISDIR", "ENOTDIR"], () => readText(path)) ?? "";
  return [...new Set(text.match(/ # crosstalk:[a-z,-]+(?=")/g))].map(programsOfHook);
}

export function isHookOf(program: string, line: string): boolean {
  return programsOfHook(line).includes(program);
}
