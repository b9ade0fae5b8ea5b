import { noteInJournal } from "../agents/journal.ts";
import { labelOf, renameAgent } from "../agents/names.ts";
import { teamOf } from "../agents/place.ts";
import { Failure } from "../base/errors.ts";
import { print } from "../base/output.ts";
import { findMember } from "../chute/agents/member.ts";
import { admitToPool } from "../chute/hook/admission.ts";
import { noteNewName } from "../watch-hooks/lifecycle.ts";
import { readSettings } from "../watch-hooks/settings.ts";
import { CROSSTALK } from "./app.ts";

/** Prints the caller's name, having first changed it to `wish`, if any. */
export async function showName(
  wish: string | undefined,
  as: string | undefined,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const { agent, name, pool, isSubagent } = await findMember(as, env);
  if (wish === undefined) return print(name);
  if (!agent?.name || !pool || isSubagent) {
    throw new Failure("Cannot set a name here: run this in an agent's own shell, or name the agent with --as");
  }
  const renamed = renameAgent(agent, wish, CROSSTALK.parts, env);
  // The name must count at once, not from the agent's next hook.
  await admitToPool(pool, renamed, env);
  noteNewName(readSettings(env), renamed);
  if (renamed.name !== name)
    noteInJournal({ kind: "name", agent: labelOf(renamed), text: `was ${name}`, team: teamOf(agent) });
  print(labelOf(renamed));
}
