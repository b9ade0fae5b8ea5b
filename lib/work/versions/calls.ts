/** What the net needs to know of a tool call: whether it may write, in which checkouts, and how to know it again. */
import { relative, resolve } from "node:path";
import { realPath } from "../../base/checkout.ts";
import { oneLine } from "../../base/display.ts";
import { hashOf } from "../../base/hash.ts";
import { type Run, runsOf } from "../../base/shell-runs.ts";
import { UNKNOWN } from "../../base/shell-syntax.ts";
import type { HookEvent } from "../../clients/host.ts";
import { agentOf, type Entry } from "../../watch-hooks/registry.ts";
import { type Place, placeOf } from "../../watch-hooks/roster.ts";
import { gitCallOf } from "../git-calls.ts";
import { lineOf } from "../guards/git-hazards.ts";
import type { Call } from "../guards/inventory.ts";
import { MAX_PATH_LENGTH } from "../guards/targets.ts";
import { onlyReads } from "./reading.ts";

const MAX_PLACES = 40;
const MAX_NAMED_LENGTH = 2000;
const MAX_CLEARED = 20;
const MAX_GLOB_LENGTH = 256;
const INSTANT = new Set(["git", "rm", "mv", "cp", "sed", "tee", "touch", "mkdir", "ln", "chmod", "truncate", "patch"]);
const TEST_WORD =
  /^(tests?|test[:_-].*|check|e2e|pytest|unittest|jest|vitest|mocha|rspec|phpunit|tox|ctest|(.*\/)?(run[_-])?tests?\.sh)$/;
/** The word after one of these is a script to run or a message, and names nothing that is written. */
const BEFORE_NO_TARGET = /^(node|bun|deno|tsx|ts-node|python[\d.]*|ruby|perl|php|sh|bash|zsh|source|run|-[a-z]*m)$/;

/** Tells a call from the agent's others. Where the client gives it no id, its input has to. */
export function keyOf({ tool, subagent }: HookEvent): string {
  return `${subagent} ${tool?.id || hashOf(`${tool?.name} ${tool?.line ?? tool?.paths.join()}`.slice(0, 500))}`;
}

function runsTests({ program, args }: Run): boolean {
  const words = [program, ...args.slice(0, 2).map(({ text }) => text)];
  return (
    !INSTANT.has(program) && !onlyReads({ program, args, outputs: [] }) && words.some((word) => TEST_WORD.test(word))
  );
}

function argumentsOf({ program, args }: Run): string[] {
  return args.flatMap(({ text }, at) => (BEFORE_NO_TARGET.test(args[at - 1]?.text ?? program) ? [] : text));
}

/** The absolute folders and globs whose files `run` is meant to delete or revert, in the checkout at `root`. */
function clearedBy(run: Run, root: string): string[] {
  const call = run.program === "git" ? gitCallOf(run) : undefined;
  const line = call && /^(stash|reset|clean|checkout|restore|rm)$/.test(call.subcommand) ? lineOf(call) : undefined;
  const isWhole =
    line?.has("--hard") ||
    (call?.subcommand === "clean" && line?.paths.length === 0) ||
    (call?.subcommand === "stash" && line?.paths.every(({ text }) => text === "push" || text === "save"));
  const { cwd } = call ?? run;
  if (isWhole) return placeOf(cwd).repo_key === root ? [root] : [];
  const words = run.program === "rm" ? run.args : (line?.paths ?? []);
  return words
    .slice(0, MAX_CLEARED)
    .flatMap(({ text }) =>
      text.length > MAX_GLOB_LENGTH || /^(-|$)/.test(text) || text.includes(UNKNOWN)
        ? []
        : resolve(realPath(cwd), text),
    );
}

export function callOf(event: HookEvent, self: Entry, { repo_key }: Place, paths?: string[]): Call {
  const { tool, subagent } = event;
  const who = { agent: agentOf(self), name: self.name, subagent: subagent || undefined };
  const call = { ...who, key: keyOf(event), how: oneLine(tool?.line ?? tool?.name ?? ""), started_at: Date.now() };
  if (paths) return { ...call, paths };
  const writing = runsOf(event.tool).runs.filter((run) => !onlyReads(run));
  const isPlain = (run: Run) => onlyReads({ ...run, outputs: [] });
  const named = writing
    .slice(0, 100)
    .flatMap((run) => [
      ...run.outputs.map(({ text }) => text),
      ...(isPlain(run) || runsTests(run) ? [] : [...argumentsOf(run), run.input ?? ""]),
    ])
    .map((text) => text.slice(0, MAX_NAMED_LENGTH));
  const isInstant = writing.length > 0 && writing.every((run) => INSTANT.has(run.program) || isPlain(run));
  const pace = writing.some(runsTests) ? "idle" : isInstant ? "instant" : undefined;
  const clears = writing
    .slice(0, MAX_CLEARED)
    .flatMap((run) => (run.isAstray ? [] : clearedBy(run, repo_key)))
    .map((path) => relative(repo_key, path) || "**");
  return { ...call, named: named.join(" ").slice(0, MAX_NAMED_LENGTH), clears: clears.slice(0, MAX_CLEARED), pace };
}

/** The checkouts that a call runs in, and the others that its words lead to. `roster` has those that a path may lie above. */
export function placesOf(event: HookEvent, self: Entry, roster: Entry[]): { place: Place; isAfar: boolean }[] {
  const runs = runsOf(event.tool)
    .runs.filter((run) => !onlyReads(run) || run.program === "" || run.program === "for")
    .slice(0, 200);
  const folders = [event.tool?.cwd ?? event.cwd, ...runs.map(({ cwd }) => cwd)];
  const paths = runs.flatMap(({ cwd, args, outputs, assignments }) =>
    [...[...args.slice(0, 50), ...outputs].map(({ text }) => text), ...assignments]
      .filter((text) => text.length < MAX_PATH_LENGTH && !text.includes(UNKNOWN) && !text.includes("\n"))
      .map((text) => resolve(cwd, text.replace(/^[\w-]+=/, ""))),
  );
  const roots = [...new Set(roster.map(({ repo_key }) => repo_key))].filter((root) => root !== self.repo_key);
  const isBelow = (path: string, folder: string) => `${path}/`.startsWith(`${folder}/`);
  const outside = paths.filter((path) => !isBelow(path, self.repo_key));
  // A worktree may lie inside this checkout, and a folder that is removed may hold one.
  const touched = roots.filter((root) =>
    paths.some(
      (path) =>
        (isBelow(root, path) && path !== self.repo_key) || (isBelow(path, root) && !isBelow(self.repo_key, root)),
    ),
  );
  const found = new Map<string, { place: Place; isAfar: boolean }>();
  for (const folder of [...new Set([...folders, self.repo_key, ...touched, ...outside])].slice(0, MAX_PLACES)) {
    const place = placeOf(folder);
    const isAfar = !folders.includes(folder) && place.repo_key !== self.repo_key;
    if ((place.repository || place.repo_key === self.repo_key) && !found.has(place.repo_key))
      found.set(place.repo_key, { place, isAfar });
  }
  return [...found.values()];
}
