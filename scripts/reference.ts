/** Writes the page that lists every command, from the command tables. */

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

Generated from the programs' command tables by \`bun scripts/reference.ts\`. \`--help\` shows the same text.

- Flags take one dash or two, and \`--flag value\` or \`--flag=value\`. Booleans accept \`=false\`. After \`--\`, everything is an argument.
- Durations read like \`90s\`, \`5m\`, \`1h30m\` or \`7d\`. A bare number is seconds, except in \`--older-than\`, where it is days.
- Unless a command says otherwise, it exits 0 on success, 1 with \`error: …\` on stderr, and 124 when a \`--timeout\` runs out.`;

function describeCommand(program: Program, entry: Command): string {
  const rows = optionRows(entry).map(([name, help]) =>
    [`\`${name}\``, help.replaceAll("<", "\\<")].map((cell) => cell.replaceAll("|", "\\|")),
  );
  const exits = Object.entries(entry.exits ?? {}).map(([code, meaning]) => `- Exit ${code}: ${meaning}`);
  return [
    `### ${program.name} ${entry.name}`,
    `${entry.summary}.${entry.aliases ? ` Also called \`${entry.aliases.join("`, `")}\`.` : ""}`,
    `\`\`\`\n${usageOf(program, entry)}\n${program.name} ${entry.example}\n\`\`\``,
    rows.length > 0 &&
      ["| Argument | Meaning |", "| --- | --- |", ...rows.map((cells) => `| ${cells.join(" | ")} |`)].join("\n"),
    exits.join("\n"),
  ]
    .filter(Boolean)
    .join("\n\n");
}

export async function referenceText(): Promise<string> {
  const sections = [await wholeProgram(), comms, chute, watchHooks]
    .map(withBuiltIns)
    .flatMap((program) => [
      `## ${program.name}`,
      ...program.commands.filter(({ hidden }) => !hidden).map((entry) => describeCommand(program, entry)),
    ]);
  return `${[INTRODUCTION, ...sections].join("\n\n")}\n`;
}

if (import.meta.main) writeFileSync(REFERENCE_PATH, await referenceText());
