/** The expansions whose values can be told without running the line, as in `dir=../other; git -C "$dir" stash`. */
import { expand, UNKNOWN, type Word } from "./shell-syntax.ts";

export const ASSIGNMENT = /^([A-Za-z_]\w*)\+?=/;
/** A value that stays one plain word, quoted or not. */
const PLAIN_VALUE = /^[^\s*?[{]+$/;
/** A longer value stays unknown, so that no line grows without bound as it is expanded. */
const MAX_VALUE_LENGTH = 256;
/** Stands for a path that `mktemp` makes, which is in no checkout. */
const FRESH_PATH = "/nonexistent/mktemp";

export interface Scope {
  cwd: string;
  home: string;
  variables: Map<string, string>;
}

function lookUp({ cwd, home, variables }: Scope, name: string): string | undefined {
  if (name === "PWD" || name === "(pwd)") return cwd;
  if (name === "(mktemp)") return FRESH_PATH;
  return variables.get(name) ?? (name === "HOME" ? home : undefined);
}

export function expandWord({ text, isGlob }: Word, scope: Scope): Word {
  const shortValueOf = (name: string) => {
    const value = lookUp(scope, name);
    return value && value.length <= MAX_VALUE_LENGTH ? value : undefined;
  };
  return { text: expand(text, shortValueOf), isGlob };
}

/** Notes what a command does to variables. One that is set twice is unknown, since either setting may be skipped. */
export function noteVariables({ variables }: Scope, program: string, assignments: string[], args: string[]): void {
  if (["for", "read", "unset"].includes(program)) for (const name of args) variables.set(name, UNKNOWN);
  if (!["", "export", "local", "readonly"].includes(program)) return;
  for (const text of [...assignments, ...args]) {
    const [start = "", name] = ASSIGNMENT.exec(text) ?? [];
    const value = text.slice(start.length);
    if (name) variables.set(name, !variables.has(name) && PLAIN_VALUE.test(value) ? value : UNKNOWN);
  }
}
