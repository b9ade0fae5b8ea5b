/** What a program supplies to be relayed. */
import type { FlagValues } from "../base/command.ts";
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

export const RELAY_ARGS = {
  url: { help: "The server, as redis://… or rediss://…", env: "CROSSTALK_RELAY_URL" },
} as const;

export const RELAY_FLAGS = {
  once: { type: "boolean", help: "Catch up in both directions, then exit" },
  retention: { type: "duration", default: "7d", min: 1000, help: "How long the server keeps entries" },
  ca: { type: "string", value: "PATH", help: "The certificate of a private authority, for rediss://" },
} as const;

export const RELAY_EXITS = { 0: "Stopped by a signal, or caught up with --once", 1: "Failed; nothing is lost" };

export type RelayOptions = FlagValues<typeof RELAY_FLAGS> & { url: string };
