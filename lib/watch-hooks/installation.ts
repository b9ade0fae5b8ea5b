/** What `install` puts in a host's settings and the build puts in the plugin. */
import { join } from "node:path";
import { Failure } from "../errors.ts";
import type { Installable } from "../hosts/install.ts";
import type { HookSpec } from "../hosts/settings.ts";
import { planEdit } from "../plan.ts";
import { readSettings } from "./settings.ts";

export const HOOKS: HookSpec[] = [
  { moment: "start" },
  { moment: "prompt" },
  { moment: "slashCommand" },
  { moment: "beforeTool", tools: ["edit", "shell", "delegate"] },
  { moment: "afterTool" },
  { moment: "turnEnd" },
  { moment: "end" },
];

const MARK = "<!-- crosstalk:watch-hooks -->";

/** The file only makes the name known. A hook gets the arguments as JSON and answers, so no shell or model sees them. */
function commandFile(name: string, description: string, hint: string): string {
  return `---
name: ${name}
description: ${description}
argument-hint: "${hint}"
disable-model-invocation: true
---
${MARK}
A watch-hooks hook answers this command, and it did not run. Tell the user so, and that "watch-hooks install" repairs it. Do nothing else.
`;
}

export const SLASH_COMMAND_FILES = {
  "mw-status": commandFile("mw-status", "List the agent sessions on this machine", ""),
  "mw-send": commandFile("mw-send", "Leave a message for another session", "<session|all> <message>"),
  "mw-watch": commandFile(
    "mw-watch",
    "Hear when a session changes its summary or ends",
    "<session> | --list | --stop <session>",
  ),
};

export const INSTALLABLE: Installable = {
  program: "watch-hooks",
  hooks: HOOKS,
  store: (env) => readSettings(env).state,
  planExtras: (host, folder, isInstalling) =>
    Object.entries(host === "claude" ? SLASH_COMMAND_FILES : {}).flatMap(([name, content]) => {
      const path = join(folder, "commands", `${name}.md`);
      return planEdit(path, (text) => {
        if (text === undefined || text.includes(MARK)) return isInstalling ? content : undefined;
        if (isInstalling) throw new Failure(`Cannot install /${name}: "${path}" is not ours; move it aside`);
        return text;
      });
    }),
};
