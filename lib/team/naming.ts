import { requireServed, whoAmI } from "../agents/client.ts";
import { programsOf } from "../agents/election.ts";
import { noteInJournal } from "../agents/journal.ts";
import { renameAgent } from "../agents/names.ts";
import { teamOf } from "../agents/place.ts";
import { Failure } from "../base/errors.ts";
import { print } from "../base/output.ts";
import { mailboxesOf } from "../chute/agents/sessions.ts";
import { admitToPool } from "../chute/hook/admission.ts";
import { loadApp } from "./app.ts";

/** Prints the caller's name, having first changed it to `wish`, if any. */
export async function showName(
  wish: string | undefined,
  as: string | undefined,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const { agent, name, shell } = whoAmI(as, env);
  requireServed({ agent, name, shell });
  if (wish === undefined) return print(name);
  if (!agent || shell?.isKnownSubagent) {
    throw new Failure("Cannot set a name here: run this in an agent's own shell, or name the agent with --as");
  }
  const renamed = renameAgent(agent, wish, (await loadApp(programsOf(agent.hooks))).parts, env);
  // The name must count at once, not from the agent's next hook.
  const [own] = mailboxesOf(agent);
  if (own) await admitToPool(own.pool, renamed, true, env);
  if (renamed.name !== name)
    noteInJournal({ kind: "name", agent: renamed.name, text: `was ${name}`, team: teamOf(agent) });
  print(renamed.name);
}
