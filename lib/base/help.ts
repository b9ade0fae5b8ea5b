import type { Argument, Flag } from "./arguments.ts";
import type { Command, Program } from "./command.ts";
import { table } from "./display.ts";

const PLACEHOLDERS = { string: "TEXT", list: "TEXT", integer: "N", duration: "DURATION" };

function spellFlag(name: string, flag: Flag): string {
  if (flag.type === "boolean") return `--${name}`;
  return `--${name} ${flag.value ?? flag.choices?.join("|") ?? PLACEHOLDERS[flag.type]}`;
}

function spellArgument(name: string, { many, optional }: Argument): string {
  const spelled = name.toUpperCase() + (many ? "..." : "");
  return optional ? `[${spelled}]` : spelled;
}

function withNotes(help: string, notes: (string | false | undefined)[]): string {
  const present = notes.filter(Boolean);
  return present.length > 0 ? `${help} (${present.join("; ")})` : help;
}

/** The line that shows how `entry` is called. */
export function usageOf(program: Program, entry: Command): string {
  const flags = Object.entries(entry.flags ?? {});
  const required = flags.filter(([, flag]) => flag.required);
  return [
    `${program.name} ${entry.name}`,
    ...Object.entries(entry.args ?? {}).map(([name, argument]) => spellArgument(name, argument)),
    ...required.map(([name, flag]) => spellFlag(name, flag)),
    ...(flags.length > required.length ? ["[flags]"] : []),
  ].join(" ");
}

/** Each argument and flag of `entry`, beside its meaning. */
export function optionRows(entry: Command): [string, string][] {
  return [
    ...Object.entries(entry.args ?? {}).map(([name, { help, env }]): [string, string] => [
      name.toUpperCase(),
      withNotes(help, [env && `or $${env}`]),
    ]),
    ...Object.entries(entry.flags ?? {}).map(([name, flag]): [string, string] => [
      spellFlag(name, flag),
      withNotes(flag.help, [
        flag.value && flag.choices?.join(", "),
        flag.type === "list" && "repeatable",
        flag.env && `or $${flag.env}`,
        flag.default && `default ${flag.default}`,
      ]),
    ]),
  ];
}

export function commandHelp(program: Program, entry: Command): string {
  const options = optionRows(entry);
  return [
    entry.summary,
    `Usage: ${usageOf(program, entry)}`,
    options.length > 0 && table(options, "  "),
    entry.exits && `Exit status:\n${table(Object.entries(entry.exits), "  ")}`,
    `Example:\n  ${program.name} ${entry.example}`,
  ]
    .filter(Boolean)
    .join("\n\n");
}

export function programHelp(program: Program): string {
  const listed = program.commands.filter(({ hidden }) => !hidden);
  const inner = (program.programs ?? []).map(({ name, summary }) => [`${name} …`, `The whole program: ${summary}`]);
  const rows = [...listed.map(({ name, summary }) => [name, summary]), ...inner];
  const examples = listed.slice(0, 3).map(({ example }) => `  ${program.name} ${example}`);
  return [
    `${program.name}: ${program.summary}`,
    `Usage: ${program.name} COMMAND [flags]`,
    table(rows, "  "),
    `Examples:\n${examples.join("\n")}`,
    `"${program.name} COMMAND --help" describes one command. Durations read like 90s, 5m, 2h or 7d.`,
  ].join("\n\n");
}
