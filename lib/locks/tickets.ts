/**
 * `queue/tickets.json`: a ticket for each holder of a lock or a claim and each place in a queue, in the order of their coming.
 *
 * `lock db` adds a ticket named `db`, and `claim src` one with the globs `["src"]`. `queue.ts` grants a ticket once no
 * earlier one clashes with it: by name for a lock, and by overlap for a claim.
 */

import { homePath } from "../agents/home.ts";
import { oneLine } from "../base/display.ts";
import { CorruptFile } from "../base/errors.ts";
import { readText, removeFile, removeOldDrafts, replaceFile } from "../base/files.ts";
import { invocation, shellWord } from "../base/launch.ts";
import type { Lock } from "../base/lock.ts";
import { askedOnce } from "../base/memo.ts";
import { checkJson, type Parsed, schema } from "../base/schema.ts";

const queueSchema = schema((z) => {
  const [text, number] = [z.string(), z.number()];
  const id = text.check(z.regex(/^\w+$/));
  /** `id` is an agent's, or a person's name. */
  const owner = z.looseObject({ id: text, name: text, is_agent: z.optional(z.boolean()) });
  const ticket = z.looseObject({
    id,
    owner,
    /** The lock's name, or empty for a claim on `globs`, which start at the top of a checkout. */
    name: text,
    globs: z.optional(z.array(text)),
    /** The repository, as `teamOf` gives it. Absent for the whole machine. */
    team: z.optional(text),
    why: text,
    slots: number,
    /** An agent that was not there when its turn came has the lock `offered`, is then `told`, and holds it once it acts. */
    state: z.enum(["waiting", "offered", "told", "held"]),
    since: number,
    /** It lasts this long after `renewed_at`. Absent for a command's, which lasts as long as that runs. */
    lease_ms: z.optional(number),
    renewed_at: number,
    /** Its agent has been told that others are waiting. */
    knows_of_queue: z.optional(z.boolean()),
    /** The process that waits with it or runs its command, and then that command. */
    processes: z.optional(z.array(text)),
  });

  return z.looseObject({ tickets: z.array(ticket) });
});

export type Queue = Parsed<typeof queueSchema>;
export type Ticket = Queue["tickets"][number];
export type Owner = Ticket["owner"];

/** Its time changes with every change to any lock or claim. */
export function queueFolder(): string {
  return homePath("queue");
}

/** Absent while nobody holds or waits for anything. */
export function ticketsPath(): string {
  return homePath("queue", "tickets.json");
}

/** @throws {CorruptFile} If the file does not parse. An empty one is what a power cut leaves, which no holder outlives. */
export function readQueue(): Queue {
  const text = readText(ticketsPath());
  if (!text?.trim()) return { tickets: [] };
  const { value, problem } = askedOnce(text, () => checkJson(text, queueSchema));
  if (!value) throw new CorruptFile(ticketsPath(), problem ?? "");
  return value;
}

export function writeQueue(queue: Queue, lock: Lock): void {
  if (queue.tickets.length > 0) {
    replaceFile(ticketsPath(), `${JSON.stringify(queue)}\n`, { lock });
    return;
  }
  lock.confirm();
  removeFile(ticketsPath());
  removeOldDrafts(queueFolder());
}

export function isCommand({ lease_ms }: Ticket): boolean {
  return lease_ms === undefined;
}

export function isHolder({ state }: Ticket): boolean {
  return state !== "waiting";
}

/** What a ticket asks for. */
export type Wanted = Pick<Ticket, "name" | "team" | "globs">;

/** Such as `the lock db`. */
export function titleOfTicket({ name, team, globs }: Wanted): string {
  if (globs) return `the claim on ${oneLine(globs.join(", "))}`;
  return `the ${team === undefined ? "global " : ""}lock ${oneLine(name)}`;
}

export function unlockLine({ name, team }: Wanted): string {
  return `${invocation(process.env)} unlock ${shellWord(name)}${team === undefined ? " --global" : ""}`;
}
