import { version } from "../../package.json";
import { parseCommandLine } from "./arguments.ts";
import { type Command, command, type Program } from "./command.ts";
import { completionScript } from "./completions.ts";
import { describeError, Failure, isRefusal } from "./errors.ts";
import { commandHelp, programHelp } from "./help.ts";
import { print, printDiagnostic } from "./output.ts";
import { didYouMean } from "./suggest.ts";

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
  try {
    process.exit((await dispatch(withBuiltIns(program), words, env)) ?? 0);
  } catch (error) {
    // A misplaced argument is quoted back, and may be a URL with a password.
    printDiagnostic(`error: ${describeError(error).replace(/:\/\/[^\s"[]*@/g, "://…@")}`);
    const hint = isRefusal(error) && program.refusalHint(env);
    if (hint) printDiagnostic(hint);
    process.exit(error instanceof Failure ? error.exitCode : 1);
  }
}
