import type { Program } from "./command.ts";
import { Failure } from "./errors.ts";
import { shellWord } from "./shell.ts";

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
export function completionScript(program: Program, shell: string): string {
  const handler = `_${program.name.replaceAll("-", "_")}`;
  const shellCases = () =>
    rules(program)
      .map(([pattern, words]) => `    ${pattern.split("*").map(shellWord).join("*")}) offer=${shellWord(words)} ;;`)
      .join("\n");

  if (shell === "bash") {
    return `${handler}() {
  local line= offer= word
  for word in "\${COMP_WORDS[@]:1:COMP_CWORD-1}"; do line+="$word "; done
  case $line in
${shellCases()}
  esac
  COMPREPLY=($(compgen -W "$offer" -- "\${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F ${handler} ${program.name}`;
  }
  if (shell === "zsh") {
    return `${handler}() {
  local line= offer= word
  for word in "\${(@)words[2,CURRENT-1]}"; do line+="$word "; done
  case $line in
${shellCases()}
  esac
  compadd -- \${=offer} || _files
}
compdef ${handler} ${program.name}`;
  }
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
