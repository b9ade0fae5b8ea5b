/** `lock`, `unlock` and `with-lock`. */
import { type Command, command, JSON_FLAG, TIMEOUT_FLAG } from "../base/command.ts";
import { fenced } from "../base/display.ts";
import { print, printJson } from "../base/output.ts";
import { printReceipt } from "../base/receipt.ts";
import { SECOND } from "../base/time.ts";
import { findActor } from "../watch-hooks/actor.ts";

const NAME = { help: "What is shared, such as db or port:3000" } as const;
const SCOPE = { global: { type: "boolean", help: "Across the whole machine, and not only this repository" } } as const;
export const TURN_FLAGS = {
  for: { type: "duration", default: "30m", unit: "m", min: SECOND, help: "How long it lasts" },
  why: { type: "string", help: "What others are told" },
  wait: { type: "boolean", help: "Wait for your turn" },
  timeout: { ...TIMEOUT_FLAG, help: "Wait, but give up after this long, with exit 124" },
  as: { type: "string", value: "NAME", help: "The agent or person to act as, from a plain shell" },
} as const;
export const WAIT_EXITS = { 3: "The holder is waiting for you", 124: "The wait timed out" };
const { why, as } = TURN_FLAGS;
const LOCK_FLAGS = {
  ...SCOPE,
  slots: { type: "integer", min: 1, help: "How many may hold it at once; default: as its holders said, or 1" },
} as const;

/** `isFrontDoor` says whether the user typed `crosstalk`. */
export function lockCommands(isFrontDoor: () => boolean): Command[] {
  const lock = command({
    name: "lock",
    summary: "Take your turn at a shared thing, or with no name list the locks",
    args: { name: { ...NAME, optional: true } },
    flags: {
      ...TURN_FLAGS,
      for: { ...TURN_FLAGS.for, help: "How long it lasts; an agent's activity renews it" },
      ...LOCK_FLAGS,
      json: { ...JSON_FLAG, help: "With no name, print the list as JSON" },
    },
    exits: { 0: "It is yours", 1: "It is held; an agent is now in the queue, and will be woken", ...WAIT_EXITS },
    example: "lock port:3000 --why 'running the browser tests'",
    async run({ args: { name }, flags, env }) {
      const wish = { as: flags.as, isFrontDoor: isFrontDoor(), action: "lock", admitsStrangers: name === undefined };
      const actor = await findActor(wish, env);
      if (name === undefined) {
        const { listLocks, describeLocks } = await import("./list.ts");
        const locks = listLocks(actor.settings).filter(({ team }) => team === null || team === actor.team);
        if (flags.json) return printJson(locks);
        if (locks.length === 0) return print("No lock is held.");
        return print(actor.sessionId ? fenced("locks", describeLocks(locks)) : describeLocks(locks));
      }
      const { lockInTurn, lockNow } = await import("./taking.ts");
      const request = {
        name,
        isGlobal: flags.global,
        why: flags.why,
        slots: flags.slots,
        leaseMs: flags.for,
        timeoutMs: flags.timeout,
      };
      printReceipt(
        flags.wait || flags.timeout !== undefined ? await lockInTurn(actor, request) : lockNow(actor, request),
      );
    },
  });

  const unlock = command({
    name: "unlock",
    summary: "Give up a lock or your place in its queue; as a person, break an agent's",
    args: { name: NAME },
    flags: { ...SCOPE, force: { type: "boolean", help: "As a person, break it whoever holds it" }, as },
    exits: { 0: "Done", 1: "You neither hold it nor wait for it" },
    example: "unlock port:3000",
    async run({ args, flags, env }) {
      const actor = await findActor({ as: flags.as, isFrontDoor: isFrontDoor(), action: "unlock" }, env);
      printReceipt((await import("./unlocking.ts")).unlock(actor, args.name, flags.global, flags.force));
    },
  });

  const withLock = command({
    name: "with-lock",
    summary: "Wait for a lock, and hold it while a command runs",
    args: { name: NAME, command: { help: "The program and its arguments, after --", many: true } },
    flags: { why, timeout: TIMEOUT_FLAG, ...LOCK_FLAGS, as },
    exits: {
      0: "As the command did, whatever its status",
      ...WAIT_EXITS,
      126: "The command cannot be run",
      127: "There is no such command",
    },
    example: "with-lock db -- npm test",
    async run({ args, flags, env }) {
      const actor = await findActor(
        { as: flags.as, isFrontDoor: isFrontDoor(), action: "lock", admitsStrangers: true },
        env,
      );
      const request = {
        name: args.name,
        isGlobal: flags.global,
        why: flags.why,
        slots: flags.slots,
        timeoutMs: flags.timeout,
      };
      return (await import("./with-lock.ts")).withLockHeld(actor, request, args.command);
    },
  });
  return [lock, unlock, withLock];
}
