/** `queue/tickets.json`: a ticket for each holder of a lock and each place in a queue, in the order of their coming. */
import { CorruptFile } from "../base/errors.ts";
import { makeDirectory, readText, removeFile, removeOldDrafts, replaceFile } from "../base/files.ts";
import type { Lock } from "../base/lock.ts";
import { checkJson, type Parsed, schema } from "../base/schema.ts";
import type { Settings } from "../watch-hooks/settings.ts";
import { queueFolder, ticketsPath } from "./paths.ts";

const queueSchema = schema((z) => {
  const [text, number] = [z.string(), z.number()];
  const id = text.check(z.regex(/^\w+$/));
  /** `id` is an agent's, or a person's name. Only an agent has a `session`. */
  const owner = z.looseObject({ id: text, name: text, session: z.optional(text) });
  const ticket = z.looseObject({
    id,
    owner,
    /** The lock's name, or empty for a place in the queue for `globs`. */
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
  const notice = z.looseObject({ id, owner, text, at: number, wakes: z.boolean() });
  return z.looseObject({ tickets: z.array(ticket), notices: z.array(notice) });
});

export type Queue = Parsed<typeof queueSchema>;
export type Ticket = Queue["tickets"][number];
export type Owner = Ticket["owner"];

export function newId(): string {
  return `t${Math.random().toString(36).slice(2, 12)}`;
}

/** @throws {CorruptFile} If the file does not parse. An empty one is what a power cut leaves, which no holder outlives. */
export function readQueue(settings: Settings): Queue {
  const text = readText(ticketsPath(settings));
  if (!text?.trim()) return { tickets: [], notices: [] };
  const { value, problem } = checkJson(text, queueSchema);
  if (!value) throw new CorruptFile(ticketsPath(settings), problem ?? "");
  return value;
}

export function writeQueue(settings: Settings, queue: Queue, lock: Lock): void {
  if (queue.tickets.length + queue.notices.length > 0) {
    makeDirectory(queueFolder(settings));
    replaceFile(ticketsPath(settings), `${JSON.stringify(queue)}\n`, { lock });
    return;
  }
  lock.confirm();
  removeFile(ticketsPath(settings));
  removeOldDrafts(queueFolder(settings));
}

export function isCommand({ lease_ms }: Ticket): boolean {
  return lease_ms === undefined;
}

export function isHolder({ state }: Ticket): boolean {
  return state !== "waiting";
}

/** The tickets for one lock, first come first. */
export function ticketsFor(tickets: Ticket[], { name, team }: Pick<Ticket, "name" | "team">): Ticket[] {
  return tickets.filter((ticket) => ticket.name === name && ticket.team === team);
}
