import { Failure } from "../../base/errors.ts";
import type { Actor } from "../agents/sessions.ts";
import { type Progress, shortIdOf } from "../mail/message.ts";
import { readLedger, stateOfEntry } from "../mail/owed.ts";

/**
 * What the flags of a reply to `original` say of its task.
 *
 * @throws {Failure} If they would keep open what is no task, or is closed.
 */
export function chooseProgress(
  { pool, id }: Actor,
  original: { id: string; from: string },
  { working, blocked }: Record<Progress, boolean>,
): Progress | undefined {
  if (working && blocked) throw new Failure("Cannot use both --working and --blocked");
  if (!working && !blocked) return undefined;
  const progress = working ? "working" : "blocked";
  const entry = readLedger(pool, id).findLast((ask) => ask.from === original.from && ask.message_id === original.id);
  if (!entry) throw new Failure(`Cannot use --${progress}: that message is no open ask; reply without the flag`);
  const [state, task] = [stateOfEntry(entry), shortIdOf(entry.original_filename)];
  if (state === "cancelled") throw new Failure(`Cannot go on with ${task}: it was cancelled, so stop work on it`);
  if (state === "done") throw new Failure(`Cannot use --${progress}: ${task} is done; reply without the flag`);
  return progress;
}
