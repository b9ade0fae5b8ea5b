/** What a program supplies to be relayed. */
import type { Schema } from "../base/schema.ts";

/** An entry of another relay, with that relay's id. */
export interface Arrival<Entry> {
  origin: string;
  entry: Entry;
}

export interface Outgoing<Entry> {
  entries: Entry[];
  /** Called once the server has them. */
  markSent(): void;
}

/** How a program's files become entries, and entries become files. */
export interface Mapping<Entry> {
  /** The folders in which local news appears. */
  paths(): string[];
  /** The next batch of local news. */
  outgoing(): Outgoing<Entry>;
  /** How many messages the server does not have yet. */
  backlog(): number;
  /** The channel or agent that `entry` concerns. Order is kept within one, and trouble in one holds up no other. */
  subjectOf(entry: Entry): string;
  /** Writes entries about one subject, dropping repeats. If it throws, they are offered again later. */
  store(subject: string, arrivals: Arrival<Entry>[]): void | Promise<void>;
  /** Puts this machine's agents among the news again and, `withMessages`, all that it has sent. */
  repeat(withMessages: boolean): void;
  /** What a person should know. */
  warnings(): string[];
}

export interface Link<Entry, Memory> {
  key: string;
  /** Where the relay keeps its own files. */
  directory: string;
  /** Names the part of the stream that is kept. When it changes, the stream is read again from its start. */
  scope: string;
  entry: Schema<Entry>;
  /** What the mapping remembers between runs. It must accept `{}`. */
  memory: Schema<Memory>;
  /** The mapping changes `memory` in place, and it is saved along with our place in the stream. */
  open(memory: Memory): Mapping<Entry>;
}
