import { command } from "../../base/command.ts";
import { oneLine } from "../../base/display.ts";
import { describeError, Failure } from "../../base/errors.ts";
import { SECOND } from "../../base/time.ts";
import { AGENT_FLAGS, requireActor } from "../agents/identity.ts";
import { markSeen, requireRegistration } from "../agents/registration.ts";
import { logWakeProblem } from "../agents/routes.ts";
import type { Actor } from "../agents/sessions.ts";
import { POOL_FLAGS, requirePool } from "../pool/discovery.ts";
import { checkedId } from "../pool/pool.ts";

function patternOf(text: string): RegExp {
  try {
    return new RegExp(`^(?:${text})$`);
  } catch (error) {
    throw new Failure(`Cannot use "${text}" for --ready: ${describeError(error)}`);
  }
}

const run = command({
  name: "run",
  summary: "Start a client on a terminal of ours, and type a cue at its empty prompt when it has mail",
  args: { wrapper: { many: true, help: "The client and its arguments, after --" } },
  flags: {
    ...AGENT_FLAGS,
    as: { type: "string", value: "ID", env: "AGENTCHUTE_AGENT_ID", help: "Its id; default: <client>-<folder>" },
    interval: { type: "duration", default: "5", min: 5 * SECOND, help: "How often the runner records a poll" },
    "interrupt-policy": {
      type: "string",
      choices: ["after-idle", "after-grace", "always"],
      default: "after-idle",
      help: "Whether new mail may stop a working client with Ctrl-C",
    },
    "idle-grace": { type: "duration", default: "2s", min: 1, help: "The quiet that must come before a cue" },
    "busy-grace": { type: "duration", default: "30s", min: 1, help: "How long to wait for a working client" },
    prompt: { type: "string", default: "[agentchute:run] check inbox", help: "The cue" },
    ready: {
      type: "string",
      value: "REGEX",
      help: "What stands before the cursor at an unusual client's empty prompt",
    },
  },
  exits: { 0: "Or whatever the client exits with; 128 plus the signal if one ended it", 1: "It could not be started" },
  example: "run -- gemini",
  async run({ flags, args, env }) {
    const cueing = {
      cue: oneLine(flags.prompt, 4000),
      promptMark: flags.ready === undefined ? undefined : patternOf(flags.ready),
      policy: flags["interrupt-policy"],
      idleGraceMs: flags["idle-grace"],
      busyGraceMs: flags["busy-grace"],
    };
    if (!cueing.cue) throw new Failure("Cannot use an empty --prompt");
    const { runWrapper } = await import("./runner.ts");
    const launch = { as: flags.as, vendor: flags.vendor, words: args.wrapper, cueing, intervalMs: flags.interval };
    return runWrapper(requirePool(flags), launch, env);
  },
});

const watchdog = command({
  name: "watchdog",
  summary: "Keep poking peers that have gone quiet with mail unread",
  flags: {
    as: { type: "string", value: "ID", env: "AGENTCHUTE_AGENT_ID", required: true, help: "Its own registered id" },
    interval: { type: "duration", default: "60", min: SECOND, help: "The time between sweeps" },
    "stale-threshold": { type: "duration", default: "300", help: "How long a peer must have gone unseen" },
    "message-age-threshold": { type: "duration", default: "90", help: "How long its oldest message must have waited" },
    once: { type: "boolean", help: "Sweep once and exit" },
    ...POOL_FLAGS,
  },
  example: "watchdog --as watchdog",
  async run({ flags, env }) {
    const actor = await requireActor(flags, env);
    const { changes, stopSignal } = await import("../../base/follow.ts");
    const { pokeIdlePeers } = await import("./watchdog.ts");
    for await (const _ of changes([], { stop: stopSignal(), rescanMs: flags.interval })) {
      markSeen(actor.pool, requireRegistration(actor.pool, actor.id));
      await pokeIdlePeers(actor, env, {
        staleMs: flags["stale-threshold"],
        messageAgeMs: flags["message-age-threshold"],
      });
      if (flags.once) return;
    }
  },
});

/** A command that chute starts in the background for itself. Nobody sees its output, so a failure goes to the log. */
function helper(name: string, summary: string, work: (actor: Actor, env: NodeJS.ProcessEnv) => Promise<unknown>) {
  return command({
    name,
    summary,
    hidden: true,
    flags: { as: { type: "string", value: "ID", required: true, help: "The agent" }, ...POOL_FLAGS },
    example: `${name} --as reviewer`,
    async run({ flags, env }) {
      const [pool, id] = [requirePool(flags), checkedId(flags.as)];
      await work({ pool, id }, env).catch((error) => logWakeProblem(pool, id, `${name}: ${describeError(error)}`));
    },
  });
}

export const WAKE_COMMANDS = [
  run,
  watchdog,
  helper("cue-pane", "Type cues into an agent's tmux pane", async ({ pool, id }, env) =>
    (await import("./pane-typist.ts")).cuePane(pool, id, env),
  ),
  helper("run-ended", "Mark an agent offline after its runner was killed", async ({ pool, id }) =>
    (await import("./runner.ts")).signOffKilledRunner(pool, id),
  ),
];
