/** What chute remembers of each agent that its hooks serve, and which of them speaks for each id in a pool. */

import { join } from "node:path";
import type { Visit } from "../../agents/part.ts";
import { type Agent, findAgent, isGone, lastSignOf, notesOf, withNotes } from "../../agents/record.ts";
import { readText, replaceFile } from "../../base/files.ts";
import { livenessOf } from "../../base/processes.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { isAgentId, type Pool, poolAt, stateDir } from "../pool/pool.ts";
import { isPolled } from "./presence.ts";
import { nameOfId, readUsableRegistration } from "./registration.ts";

export const PART_NAME = "chute";

const notesSchema = schema((z) => {
  const mailbox = { id: z.string().check(z.refine(isAgentId)), control_repo: z.string(), loop_dir: z.string() };
  return z.object({
    ...mailbox,
    /** The inboxes that it reads as well: those of its earlier names, and in other pools. */
    others: z._default(z.array(z.object(mailbox)), []),
    /** `AGENTCHUTE_AGENT_ID` as the client had it. Its shell commands inherit that, and it may be another agent's. */
    inherited_id: z.optional(z.string()),
    is_briefed: z._default(z.boolean(), false),
    /** The unread files that have been announced. What is said at a start reaches the model only with a prompt. */
    told: z._default(z.array(z.string()), []),
    awaits_prompt: z._default(z.boolean(), false),
    /** Shown whole at a start, and so consumed in silence once a turn begins. */
    previewed: z._default(z.array(z.string()), []),
    /** How often this turn's end has been refused. */
    refusals: z._default(z.number(), 0),
    /** The asks in hand at its last real work, and the state of its ledgers at that time. */
    worked_on: z._default(z.array(z.string()), []),
    worked_with: z._default(z.string(), ""),

    /** Whether the client's sandbox let the last command write the pool. */
    can_write: z.optional(z.boolean()),
  });
});
type MailNotes = Parsed<typeof notesSchema>;
type StoredMailbox = MailNotes["others"][number];

/** An id in a pool. */
export interface Actor {
  pool: Pool;
  id: string;
}

export function mailNotesOf(agent: Agent | undefined): MailNotes | undefined {
  return notesOf(agent, PART_NAME, notesSchema);
}

export function storedMailbox({ pool, id }: Actor): StoredMailbox {
  return { id, control_repo: pool.controlRepo, loop_dir: pool.loopDir };
}

export function actorOf({ id, control_repo, loop_dir }: StoredMailbox): Actor {
  return { id, pool: poolAt(control_repo, loop_dir, "this session") };
}

export function isSameMailbox(one: Actor, other: Actor): boolean {
  return one.id === other.id && one.pool.loopDir === other.pool.loopDir;
}

const pointerPath = ({ pool, id }: Actor) => join(stateDir(pool, id), "session");

/** Notes which session speaks for `actor`, so that finding it takes no listing. */
export function pointAt(actor: Actor, agent: Agent): void {
  replaceFile(pointerPath(actor), `${agent.id}\n`);
}

/** The id of the agent that last spoke for `actor`. */
export function speakerOf(actor: Actor): string | undefined {
  return readText(pointerPath(actor))?.trim() || undefined;
}

export function speaksFor(agent: Agent, actor: Actor): boolean {
  return speakerOf(actor) === agent.id;
}

/** The inboxes that `agent` reads, the one that it sends from first. */
export function mailboxesOf(agent: Agent): Actor[] {
  const notes = mailNotesOf(agent);
  return notes ? [actorOf(notes), ...notes.others.map(actorOf).filter((actor) => speaksFor(agent, actor))] : [];
}

/** The unread files that the model has really heard of, and that are therefore no reason to wake it. */
export function heardOf(agent: Agent): string[] {
  const notes = mailNotesOf(agent);
  return notes && !notes.awaits_prompt ? notes.told : [];
}

/** The agent that last spoke for `actor`, whether or not it is still there. */
export function lastAgentOf(actor: Actor): Agent | undefined {
  const agent = findAgent(speakerOf(actor) ?? "");
  return agent && mailboxesOf(agent).some((mailbox) => isSameMailbox(mailbox, actor)) ? agent : undefined;
}

/** What the owner of an inbox is called. Its registration learns of a new name only at its next hook. */
export function currentNameOf(pool: Pool, id: string): string {
  const agent = lastAgentOf({ pool, id });
  // A chosen name means nothing in another repository.
  return (mailNotesOf(agent)?.loop_dir === pool.loopDir && agent?.name) || nameOfId(pool, id);
}

/** The agent that speaks for `id`, unless it is gone. */
export function liveSessionOf(pool: Pool, id: string): Agent | undefined {
  const agent = lastAgentOf({ pool, id });
  return agent && !isGone(agent) ? agent : undefined;
}

export function noteMail(visit: Visit, fields: Partial<MailNotes>): void {
  const notes: Record<string, unknown> = mailNotesOf(visit.agent) ?? {};
  const isNews = Object.entries(fields).some(([key, value]) => JSON.stringify(notes[key]) !== JSON.stringify(value));
  if (isNews) visit.change((agent) => withNotes(agent, PART_NAME, fields));
}

// Whether the agent behind an id has gone, leaving nobody to read its mail.

export interface Departure {
  /** Differs from one departure to the next. A death has no time, and the clock may have been set back. */
  mark: string;
  /** When the agent was last known to be there. */
  at: number;
}

export function departureOf(actor: Actor): Departure | undefined {
  const [agent, registration] = [lastAgentOf(actor), readUsableRegistration(actor.pool, actor.id)];
  const seenAt = agent ? lastSignOf(agent) : (registration?.lastSeen ?? 0);
  // Something without hooks, such as a script, may have taken the id over.
  const isTakenOver = agent?.phase === "ended" && registration?.status === "active" && registration.lastSeen > seenAt;
  // From a sandbox no client can be seen, but its waiter signs a dead one off.
  const isSignedOff = registration?.status === "offline" && (!agent || livenessOf(agent.client) === "unseen");
  const isAway = isSignedOff || (agent && isGone(agent) && !isTakenOver);
  if (!isAway || livenessOf(agent?.resumed_by ?? "") === "alive" || isPolled(actor.pool, actor.id)) return undefined;
  return { mark: agent ? `${agent.id} ${agent.run}` : `offline ${seenAt}`, at: seenAt };
}
