/** The commands that show the team. */
import { command, JSON_FLAG } from "../../command.ts";
import { table } from "../../display.ts";
import { print, printJson } from "../../output.ts";

const status = command({
  name: "status",
  summary: "Show the agents of this repository",
  flags: { json: JSON_FLAG },
  example: "status",
  async run({ flags }) {
    const [{ liveAgents }, { labelOf }, { teamOf, whereIs }, { isInTurn }] = await Promise.all([
      import("../../session/record.ts"),
      import("../../session/names.ts"),
      import("../../session/place.ts"),
      import("../../session/turn.ts"),
    ]);
    const team = teamOf(whereIs(process.cwd()));
    const agents = liveAgents()
      .filter((agent) => teamOf(agent) === team)
      .map((agent) => ({
        name: labelOf(agent),
        client: agent.host,
        state: isInTurn(agent) ? "working" : "idle",
        checkout: agent.root,
      }));
    if (flags.json) printJson({ agents });
    else print(table(agents.map(Object.values)) || "No agent is at work here.");
  },
});

export const VIEW_COMMANDS = [status];
