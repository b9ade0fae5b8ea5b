import type { FlagValues } from "../base/arguments.ts";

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
