/**
 * Runs a program from its command table, and derives its help and completions from that. This folder is what any of the
 * programs needs, and knows nothing of agents.
 *
 * For `crosstalk send api hi`, `runProgram` finds `send`, has `command.ts` read the words against it, and calls its `run`. A
 * `Failure` from anywhere below becomes one line on stderr and its exit code.
 */

import { version } from "../../package.json";
import { type Argument, type Command, command, type Flag, type Program, parseCommandLine } from "./command.ts";
import { didYouMean, table } from "./display.ts";
import { describeError, Failure, isRefusal } from "./errors.ts";
import { programName, runAs, shellWord } from "./launch.ts";
import { print, printDiagnostic } from "./output.ts";

/** `program` with the commands that every program has. */
export function withBuiltIns(program: Program): Program {
  const completions = command({
    name: "completions",
    summary: "Print a tab-completion script for a shell",
    args: { shell: { help: "bash, zsh or fish" } },
    example: "completions bash >> ~/.bashrc",
    run: ({ args }) => print(completionScript(whole, args.shell)),
  });
  const whole: Program = { ...program, commands: [...program.commands, completions] };
  return whole;
}

function findCommand({ commands }: Program, words: string[]): { found: Command; rest: string[] } | undefined {
  for (const length of [2, 1]) {
    const name = words.slice(0, length).join(" ");
    const found = commands.find((entry) => entry.name === name || entry.aliases?.includes(name));
    if (found) return { found, rest: words.slice(length) };
  }
  return undefined;
}

async function dispatch(program: Program, words: string[], env: NodeJS.ProcessEnv): Promise<number | undefined> {
  const [first = "help", second] = words;
  if (/^(--?version|-V|version)$/.test(first)) return void print(`${program.name} ${version}`);
  if (/^(-h|-{0,2}help)$/.test(first)) {
    const topic = findCommand(program, words.slice(1));
    return void print(topic ? commandHelp(program, topic.found) : programHelp(program));
  }

  const match = findCommand(program, words);
  if (!match) {
    const listed = program.commands.filter(({ hidden }) => !hidden);
    const family = listed.filter(({ name }) => name.startsWith(`${first} `));
    if (family.length > 0 && /^(-h|--?help)$/.test(second ?? "")) {
      return void print(programHelp({ ...program, commands: family }));
    }
    const typed = family.length > 0 ? words.slice(0, 2).join(" ") : first;
    const names = [...listed, ...(program.programs ?? [])].map(({ name }) => name);
    throw new Failure(`Unknown command "${typed}"${didYouMean(typed, names) || `; see "${program.name} --help"`}`);
  }
  const line = parseCommandLine(match.found, match.rest, env);
  if (line === "help") return void print(commandHelp(program, match.found));
  return (await match.found.run({ ...line, env })) ?? undefined;
}

/** Runs the command on this process's command line, and exits. No failure exits 2, which hosts read as "block". */
export async function runProgram(program: Program, words = process.argv.slice(2)): Promise<never> {
  const { env } = process;
  if (!programName()) runAs(program.name);
  try {
    await program.prepare?.(env);
    process.exit((await dispatch(withBuiltIns(program), words, env)) ?? 0);
  } catch (error) {
    // A misplaced argument is quoted back, and may be a URL with a password.
    printDiagnostic(`error: ${describeError(error).replace(/:\/\/[^\s"[]*@/g, "://…@")}`);
    const hint = isRefusal(error) && program.refusalHint(env);
    if (hint) printDiagnostic(hint);
    process.exit(error instanceof Failure ? error.exitCode : 1);
  }
}

const PLACEHOLDERS = { string: "TEXT", list: "TEXT", integer: "N", duration: "DURATION" };

function spellFlag(name: string, flag: Flag): string {
  if (flag.type === "boolean") return `--${name}`;
  return `--${name} ${flag.value ?? flag.choices?.join("|") ?? PLACEHOLDERS[flag.type]}`;
}

function spellArgument(name: string, { many, optional, afterDashes }: Argument): string {
  const spelled = (afterDashes ? "-- " : "") + name.toUpperCase() + (many ? "..." : "");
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

function commandHelp(program: Program, entry: Command): string {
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

function programHelp(program: Program): string {
  const listed = program.commands.filter(({ hidden }) => !hidden);
  const inner = (program.programs ?? []).map(({ name, summary }) => [`${name} …`, `The whole program: ${summary}`]);
  const groups = Object.entries(program.groups ?? {}).map(([heading, names]) => ({ heading, names: names.split(" ") }));
  const rowsOf = (names: string[]) =>
    names.flatMap((name) => listed.filter((entry) => entry.name === name).map(({ summary }) => [name, summary]));
  const rest = listed.map(({ name }) => name).filter((name) => !groups.some(({ names }) => names.includes(name)));
  const examples = listed.slice(0, 3).map(({ example }) => `  ${program.name} ${example}`);
  return [
    `${program.name}: ${program.summary}`,
    `Usage: ${program.name} COMMAND [flags]`,
    ...groups.map(({ heading, names }) => `${heading}:\n${table(rowsOf(names), "  ")}`),
    `${groups.length > 0 ? "More:\n" : ""}${table([...rowsOf(rest), ...inner], "  ")}`,
    `Examples:\n${examples.join("\n")}`,
    `"${program.name} COMMAND --help" describes one command. Durations read like 90s, 5m, 2h or 7d.`,
  ].join("\n\n");
}

/** The words that may follow each start of a command line: commands, subcommands, flags, and a flag's choices. */
function continuations(program: Program): { after: Map<string, Set<string>>; choices: Map<string, string> } {
  const after = new Map<string, Set<string>>();
  const choices = new Map<string, string>();
  const offer = (start: string, words: string[]) => after.set(start, new Set([...(after.get(start) ?? []), ...words]));
  const inner = (program.programs ?? []).flatMap(({ name, commands }) =>
    commands.map((entry) => ({ ...entry, name: `${name} ${entry.name}` })),
  );
  for (const { name, flags = {} } of [...program.commands, ...inner].filter(({ hidden }) => !hidden)) {
    const words = name.split(" ");
    offer(name, [...Object.keys(flags).map((flag) => `--${flag}`), "--help"]);
    for (const [at, word] of words.entries()) offer(words.slice(0, at).join(" "), [word]);
    for (const [flag, entry] of Object.entries(flags)) {
      if (entry.choices) choices.set(`${name} *--${flag} `, entry.choices.join(" "));
    }
  }
  return { after, choices };
}

/** Glob patterns for the finished words of a line, each with the words to offer. The first that matches wins. */
function rules(program: Program): [pattern: string, words: string][] {
  const { after, choices } = continuations(program);
  const starts = [...after].sort(([a], [b]) => b.length - a.length);
  return [
    ...choices,
    ...starts.map(([start, words]): [string, string] => [start ? `${start} *` : "", [...words].join(" ")]),
  ];
}

/** The completion script of `program` for bash, zsh or fish. */
function completionScript(program: Program, shell: string): string {
  const handler = `_${program.name.replaceAll("-", "_")}`;
  const patternOf = (pattern: string) => pattern.split("*").map(shellWord).join("*");
  const shellCases = rules(program).map(
    ([pattern, words]) => `    ${patternOf(pattern)}) offer=${shellWord(words)} ;;`,
  );

  const shellScript = (typed: string, offering: string) => `${handler}() {
  local line= offer= word
  for word in "${typed}"; do line+="$word "; done
  case $line in
${shellCases.join("\n")}
  esac
  ${offering}
}`;
  if (shell === "bash") {
    const offering = `COMPREPLY=($(compgen -W "$offer" -- "\${COMP_WORDS[COMP_CWORD]}"))`;
    return `${shellScript(`\${COMP_WORDS[@]:1:COMP_CWORD-1}`, offering)}\ncomplete -o default -F ${handler} ${program.name}`;
  }
  if (shell === "zsh")
    return `${shellScript(`\${(@)words[2,CURRENT-1]}`, `compadd -- \${=offer} || _files`)}\ncompdef ${handler} ${program.name}`;
  if (shell === "fish") {
    return `function ${handler}
  set -l words (commandline -opc)
  set -e words[1]
  set -l line (string join '' -- $words' ')
  switch "$line"
${rules(program)
  .map(([pattern, words]) => `    case '${pattern}'\n      printf '%s\\n' ${words}`)
  .join("\n")}
  end
end
complete -c ${program.name} -f -a '(${handler})'`;
  }
  throw new Failure(`Cannot complete for "${shell}": expected bash, zsh or fish`);
}
