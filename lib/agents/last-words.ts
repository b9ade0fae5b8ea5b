/** What is kept of how an agent's turn ended and of what its dialog asks. Neither may hold a secret. */

import { oneLine } from "../base/display.ts";
import { describeRuns, withoutCredentials } from "../base/secrets.ts";
import { runsOf } from "../base/shell-runs.ts";
import { textOf } from "../clients/event.ts";
import type { HookEvent } from "../clients/host.ts";

const KEPT_CHARACTERS = 500;

/** The end of the answer, since that is where a question or a conclusion stands. */
export function lastWordsIn({ payload }: HookEvent): string | undefined {
  const end = withoutCredentials(textOf(payload.last_assistant_message).slice(-8000));
  const characters = [...oneLine(end, 50_000)];
  return `${characters.length > KEPT_CHARACTERS ? "…" : ""}${characters.slice(-KEPT_CHARACTERS).join("")}` || undefined;
}

export function askedIn({ tool, payload }: HookEvent): string | undefined {
  const questions = [Object(payload.tool_input).questions].flat().flatMap((one) => textOf(one?.question) || []);
  const object = tool?.kind === "shell" ? describeRuns(runsOf(tool).runs) : tool?.paths.join(", ");
  const use = tool && (object ? `${tool.name}: ${object}` : tool.name);
  return (
    oneLine(
      withoutCredentials(oneLine(questions.join(" ") || (use ?? textOf(payload.title)), 2000)),
      KEPT_CHARACTERS,
    ) || undefined
  );
}
