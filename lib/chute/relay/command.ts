import { command } from "../../base/command.ts";
import { RELAY_ARGS, RELAY_EXITS, RELAY_FLAGS } from "../../relay/flags.ts";
import { POOL_FLAGS, requirePool } from "../pool/discovery.ts";

export const RELAY_COMMAND = command({
  name: "relay",
  summary: "Share this pool with other machines through a Redis or Valkey server",
  args: RELAY_ARGS,
  flags: {
    pool: { type: "string", value: "NAME", required: true, help: "What all the machines call this pool" },
    ...RELAY_FLAGS,
    ...POOL_FLAGS,
  },
  exits: RELAY_EXITS,
  example: "relay redis://127.0.0.1:6379 --pool shop",
  async run({ args, flags, env }) {
    const [{ runRelay }, { chuteLink }] = await Promise.all([import("../../relay/relay.ts"), import("./mapping.ts")]);
    await runRelay(chuteLink(requirePool(flags), flags.pool, env), { ...args, ...flags });
  },
});
