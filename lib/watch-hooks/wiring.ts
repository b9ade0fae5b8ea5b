import { homePath } from "../agents/home.ts";
import type { Wiring } from "../install/program.ts";
import { readSettings } from "./settings.ts";

const COMMAND_MARK = "<!-- crosstalk:watch-hooks -->";

/** A file only makes a name known. A hook gets the arguments as JSON and answers, so no shell or model sees them. */
function commandFile(name: string, description: string, hint: string): [string, string] {
  const header = `name: ${name}\ndescription: ${description}\nargument-hint: "${hint}"\ndisable-model-invocation: true`;
  const advice = "Tell the user so, and that installing again repairs it. Do nothing else.";
  return [
    name,
    `---\n${header}\n---\n${COMMAND_MARK}\nA watch-hooks hook answers this command, and it did not run. ${advice}\n`,
  ];
}

/** What an install of watch-hooks adds beside its hook. */
export const WATCH_HOOKS_WIRING: Wiring = {
  program: "watch-hooks",
  folders: (env) => [readSettings(env).state, homePath()],
  commandFiles: Object.fromEntries([
    commandFile("mw-status", "List the agent sessions on this machine", ""),
    commandFile("mw-send", "Leave a message for another session", "<session|all> <message>"),
    commandFile(
      "mw-watch",
      "Hear when a session changes its summary or ends",
      "<session> | all | --list | --stop <session>",
    ),
  ]),
  commandMark: COMMAND_MARK,
  replacesPlugin: "multi-agent-watch",
  disclosure:
    "A Claude Code session that has a sibling and has stated no summary gets one from a model, which is sent the end of its transcript with credentials masked. MW_SUMMARY_HOSTS=none turns that off.",
};
