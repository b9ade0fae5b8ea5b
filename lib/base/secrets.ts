/** Keeps secrets out of what we store, show and send on. */

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { oneLine } from "./display.ts";
import { gitWordsOf, type Run } from "./shell-runs.ts";
import { UNKNOWN } from "./shell-syntax.ts";

/** Programs whose first word chooses what they do. Any other program's first word may be anything. */
const HAS_SUBCOMMANDS =
  /^(git|gh|npm|npx|pnpm|yarn|bunx?|deno|cargo|go|make|just|docker|pip3?|uv|poetry|mvn|gradle|dotnet|rake|bundle)$/;
const RUNS_SCRIPTS = /^(node|bun|deno|tsx|ts-node|python[\d.]*|ruby|perl|php|sh|bash|zsh|dash|source|\.)$/;
const SUBCOMMAND = /^[a-z]{1,16}([:-][a-z]{1,16})?$/;

const CREDENTIALS: [RegExp, string][] = [
  [/-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(-----END [A-Z ]*KEY-----|$)/g, ""],
  [/(:\/\/[^\s:/@]*:)[^\s@]+(?=@)/g, "$1"],
  [/(\b(?:Bearer|Basic)\s+)[\w.~+/=-]{8,}/g, "$1"],
  [
    /((?:key|token|secret|passw(?:or)?d|pwd|credential)\w{0,20}["']?(?:\s*[=:]\s*|\s+is\s+))("[^"]*"|'[^']*'|\S+)/gi,
    "$1",
  ],
  [/(--[\w-]{0,20}(?:key|token|secret|password)\s+)\S+/gi, "$1"],
  [/\b(?:[spr]k[-_]|gh[oprsu]_|github_pat_|glpat-|xox[a-z]-|npm_|AKIA|AIza|eyJ)[\w.-]{6,}/g, ""],
  [/\b(?=[\w+-]{0,60}\d)[\w+-]{24,}={0,2}/g, ""],
];

/** `text` with whatever looks like a key, a token or a password masked. */
export function withoutCredentials(text: string): string {
  return CREDENTIALS.reduce((next, [pattern, kept]) => next.replace(pattern, `${kept}[masked]`), text);
}

function nameOfRun({ program, args, cwd }: Run): string {
  const word = (program === "git" ? gitWordsOf(args)[0] : args[0])?.text ?? "";
  const isScript = RUNS_SCRIPTS.test(program) && /^[^-\0][^\0]{0,500}$/.test(word) && existsSync(resolve(cwd, word));
  const isSubcommand = HAS_SUBCOMMANDS.test(program) && SUBCOMMAND.test(word);
  return (isScript || isSubcommand ? `${program} ${word}` : program).replaceAll(UNKNOWN, "…");
}

/** All that may be stored or shown of shell commands: each one's program, with its subcommand or script. */
export function describeRuns(runs: Run[]): string {
  const names = new Set(runs.slice(0, 50).flatMap((run) => (run.program ? nameOfRun(run) : [])));
  return oneLine([...names].slice(0, 4).join("; ")) || "a redirection";
}
