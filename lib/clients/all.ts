/** The clients that we serve. A new one is a file in this folder and an entry here. */
import { claude } from "./claude.ts";
import { codex } from "./codex.ts";
import { copilot } from "./copilot.ts";
import { gemini } from "./gemini.ts";
import type { Host } from "./host.ts";
import { mcp } from "./mcp.ts";
import { opencode } from "./opencode.ts";
import { pi } from "./pi.ts";
import { qwen } from "./qwen.ts";

/** The clients into which each program can be installed alone. */
export const HOSTS: Host[] = [claude, codex, gemini];

/** The clients that the front door wires. */
export const ALL_HOSTS: Host[] = [...HOSTS, copilot, opencode, pi, qwen];

/** Whatever an agent can run in. */
export const KNOWN_HOSTS: Host[] = [...ALL_HOSTS, mcp];

export const HOST_NAMES = HOSTS.map(({ name }) => name);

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
    const host = HOSTS.findLast(({ sandbox, shellVariable }) => sandbox && env[shellVariable]);
    const command = host?.sandbox?.isOnByDefault ? remedy : "crosstalk install";
    return host && `${host.title}'s sandbox needs this store among its writable roots. Outside it, run: ${command}`;
  };
}
