/** The clients that we serve. A new one is a file in this folder and an entry here. */
import { claude } from "./claude.ts";
import { codex } from "./codex.ts";
import { gemini } from "./gemini.ts";
import type { Host } from "./host.ts";

export const HOSTS: Host[] = [claude, codex, gemini];

export const HOST_NAMES = HOSTS.map(({ name }) => name);

/** The client that is meant where none is named. */
export const DEFAULT_HOST = claude;

export const HOST_FLAG = {
  type: "string",
  choices: HOST_NAMES,
  default: DEFAULT_HOST.name,
  help: "The client that runs the hook",
} as const;

export function hostNamed(name: string | null | undefined): Host {
  return HOSTS.find((host) => host.name === name) ?? DEFAULT_HOST;
}

/** Makes a program's `refusalHint`. `remedy` is the command line that lets a sandbox write its store. */
export function sandboxHint(remedy: string): (env: NodeJS.ProcessEnv) => string | undefined {
  return (env) => {
    const host = HOSTS.findLast(({ sandbox, shellVariable }) => sandbox && env[shellVariable]);
    const command = host?.sandbox?.isOnByDefault ? remedy : "crosstalk install";
    return host && `${host.title}'s sandbox needs this store among its writable roots. Outside it, run: ${command}`;
  };
}
