/** Writes the page that lists every command, from the command tables. What several commands share is said once. */

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { program as chute } from "../chute.ts";
import { program as comms } from "../comms.ts";
import { wholeProgram } from "../crosstalk.ts";
import type { Command, Program } from "../lib/base/command.ts";
import { optionRows, usageOf, withBuiltIns } from "../lib/base/program.ts";
import { program as watchHooks } from "../watch-hooks.ts";
import { ROOT } from "./toolchain.ts";

export const REFERENCE_PATH = join(ROOT, "docs/commands.md");

const INTRODUCTION = `# Commands

\`bun scripts/reference.ts\` generates this page from the programs. \`PROGRAM COMMAND --help\` shows one command with an example.

- Flags take one dash or two, and \`--flag value\` or \`--flag=value\`. Booleans accept \`=false\`. After \`--\`, everything is an argument.
- Durations read like \`90s\`, \`5m\`, \`1h30m\` or \`7d\`. A bare number is seconds, except in \`--older-than\`, where it is days.
- Unless a command says otherwise, it exits 0 on success, 1 with \`error: …\` on stderr, and 124 when a \`--timeout\` runs out.`;

/** The exits that the introduction covers. */
const USUAL_EXIT = /^(0 Done|1 Failed|124 The wait timed out)$/;

const code = (text: string) => `\`${text}\``;

/** The arguments and flags of `entry`: the name of each, and the list item that describes it. */
function optionsOf(entry: Command): { name: string; item: string }[] {
  return optionRows(entry).map(([spelled, help]) => ({
    name: spelled.replace(/ .*/, ""),
    item: `- ${code(spelled)}: ${help.replaceAll("<", "\\<")}`,
  }));
}

/** For each flag that several of `commands` describe alike, its commonest description. */
function sharedFlags(commands: Command[]): Set<string> {
  const flags = commands.flatMap(optionsOf).filter(({ name }) => name.startsWith("--"));
  const usesOf = (text: string) => flags.filter(({ item }) => item === text).length;
  const repeated = flags.filter(({ item }) => usesOf(item) > 1).toSorted((a, b) => usesOf(a.item) - usesOf(b.item));
  // Of the entries for one name, a map keeps the last.
  return new Set([...new Map(repeated.map(({ name, item }) => [name, item])).values()].toSorted());
}

function describeCommand(program: Program, entry: Command, shared: Set<string>): string {
  const options = optionsOf(entry);
  const own = options.filter(({ item }) => !shared.has(item)).map(({ item }) => item);
  const common = options.filter(({ item }) => shared.has(item)).map(({ name }) => code(name));
  const exits = Object.entries(entry.exits ?? {})
    .filter((exit) => !USUAL_EXIT.test(exit.join(" ")))
    .map(([status, meaning]) => `**${status}** ${meaning}.`);
  return [
    `### ${code(usageOf(program, entry).replace(" [flags]", ""))}`,
    `${entry.summary}.${entry.aliases ? ` Also called ${entry.aliases.map(code).join(", ")}.` : ""}`,
    [...own, ...(common.length > 0 ? [`- Shared: ${common.join(", ")}`] : [])].join("\n"),
    exits.length > 0 && `Exit: ${exits.join(" ")}`,
  ]
    .filter(Boolean)
    .join("\n\n");
}

/** All that the page would say of `entry`, for telling whether two programs have the same command. */
const contentOf = (entry: Command) => JSON.stringify([entry.name, entry.summary, optionRows(entry), entry.exits]);

function describeProgram(program: Program, earlier: Program[]): string[] {
  const firstWith = (entry: Command) =>
    earlier.find(({ commands }) => commands.some((other) => contentOf(other) === contentOf(entry)));
  const listed = program.commands.filter(({ hidden }) => !hidden);
  const own = listed.filter((entry) => !firstWith(entry));
  const shared = sharedFlags(own);
  const pointers = earlier.flatMap((other) => {
    const names = listed.filter((entry) => firstWith(entry) === other).map(({ name }) => code(name));
    return names.length > 0 ? [`It has these commands of [${other.name}](#${other.name}): ${names.join(", ")}.`] : [];
  });
  return [
    `## ${program.name}`,
    ...pointers,
    ...(shared.size > 0 ? ["Several of its commands share these flags:", [...shared].join("\n")] : []),
    ...own.map((entry) => describeCommand(program, entry, shared)),
  ];
}

export async function referenceText(): Promise<string> {
  const programs = [await wholeProgram(), comms, chute, watchHooks].map(withBuiltIns);
  const sections = programs.flatMap((program, at) => describeProgram(program, programs.slice(0, at)));
  return `${[INTRODUCTION, ...sections].join("\n\n")}\n`;
}

if (import.meta.main) writeFileSync(REFERENCE_PATH, await referenceText());
