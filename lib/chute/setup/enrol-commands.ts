/** The commands that create a pool and bring agents into it. */
import { resolve } from "node:path";
import type { FlagValues } from "../../base/arguments.ts";
import { currentFolder, findCheckout, realPath } from "../../base/checkout.ts";
import { command, JSON_FLAG, PLAN_FLAGS, QUIET_FLAG } from "../../base/command.ts";
import { counted, visible } from "../../base/display.ts";
import { print, printJson, warn } from "../../base/output.ts";
import { timestamp } from "../../base/time.ts";
import type { Consent, Plan } from "../../install/plan.ts";
import { AGENT_FLAGS, requireActor, requireIdentity } from "../agents/identity.ts";
import type { Registration } from "../agents/registration.ts";
import { hookFlag, isStrayHook, printHookContext } from "../hook/original-modes.ts";
import { CONTROL_REPO_FLAG, choiceFromEnv, findPool, requirePool } from "../pool/discovery.ts";
import { versionForNewcomer } from "../pool/generation.ts";

export const ENROL_FLAGS = {
  ...AGENT_FLAGS,
  host: { type: "string", value: "NAME", help: "The machine that the agent runs on; default: this one" },
  "wake-method": { type: "string", value: "NAME", help: "How senders wake the agent: tmux or agentchute-run" },
  "wake-target": { type: "string", help: "The tmux pane, or unix:PATH of the runner's socket" },
  bio: { type: "string", help: "What the agent is for, in a line or two for its peers" },
} as const;

export async function enrolCaller(
  flags: FlagValues<typeof ENROL_FLAGS>,
  env: NodeJS.ProcessEnv,
  { workingRepos = [] as string[], dropsLostPane = false } = {},
) {
  const { enrol } = await import("../agents/enrol.ts");
  const { chooseWake } = await import("../wake/target.ts");
  const { pool, id } = await requireActor(flags, env);
  const { pane, fields } = await chooseWake(pool, id, flags, dropsLostPane, env);
  const agent = enrol(pool, id, {
    vendor: flags.vendor,
    version: versionForNewcomer(pool, env),
    host: flags.host,
    bio: flags.bio,
    workingRepos: workingRepos.length > 0 ? workingRepos.map((path) => resolve(path)) : undefined,
    wake: fields && (() => fields),
  });
  return { pool, agent, pane };
}

/** Carries out the plan that `fill` makes. */
export async function applyPlan(choice: Consent, fill: (plan: Plan) => void): Promise<void> {
  const { carryOut, newPlan } = await import("../../install/plan.ts");
  const plan = newPlan();
  fill(plan);
  carryOut(plan, choice);
}

function describeAgent({ id, vendor, wakeMethod, wakeTarget }: Registration): string {
  return visible(`Registered as ${id} (${vendor})${wakeMethod && `, woken by ${wakeMethod} at ${wakeTarget}`}`);
}

const init = command({
  name: "init",
  summary: "Create a pool in this project, with no hooks",
  flags: {
    namespace: { type: "string", value: "NAME", help: "Keep the pool in .NAME/loop; default: agentchute" },
    ...PLAN_FLAGS,
  },
  example: "init --yes",
  async run({ flags }) {
    const { planInit } = await import("./scaffold.ts");
    const root = findCheckout(currentFolder())?.root ?? currentFolder();
    await applyPlan(flags, (plan) => planInit(plan, root, flags));
  },
});

const preparePool = command({
  name: "prepare-pool",
  summary: "Point other folders at this pool",
  flags: {
    target: { type: "list", value: "DIR", required: true, help: "A folder whose agents are to join" },
    "replace-pointer": { type: "boolean", help: "Replace a pointer to another pool" },
    "update-gitignore": { type: "boolean", help: "Add the pool's ignore rules to a target in git" },
    "control-repo": CONTROL_REPO_FLAG,
    ...PLAN_FLAGS,
  },
  example: "prepare-pool --target ../frontend --yes",
  async run({ flags, env }) {
    const { planTarget } = await import("./scaffold.ts");
    const pool = requirePool({ ...choiceFromEnv(env), ...flags });
    await applyPlan(flags, (plan) => {
      for (const target of new Set(flags.target.map(realPath))) planTarget(plan, pool, target, flags);
    });
  },
});

const register = command({
  name: "register",
  summary: "Publish an agent's registration and create its inbox",
  flags: {
    ...ENROL_FLAGS,
    "working-repo": { type: "list", value: "DIR", help: "A repository that the agent works in" },
    announce: { type: "boolean", help: "Introduce the agent to every peer" },
  },
  example: "register --as reviewer --vendor openai --bio 'Reviews diffs'",
  async run({ flags, env }) {
    const { pool, agent } = await enrolCaller(flags, env, { workingRepos: flags["working-repo"] });
    print(describeAgent(agent));
    if (!flags.announce) return;
    const { announce } = await import("../exchange/announce.ts");
    const { told, problems } = await announce(pool, agent, env);
    problems.forEach(warn);
    print(`Announced to ${counted(told, "peer")}`);
  },
});

const boot = command({
  name: "boot",
  summary: "Register at the start of a session, and list what waits",
  flags: {
    ...ENROL_FLAGS,
    quiet: QUIET_FLAG,
    json: JSON_FLAG,
    "context-only": { type: "boolean", help: "Answer as a hook in plain text, with exit 0" },
    "codex-hook": hookFlag("Codex", "SessionStart"),
  },
  exits: { 0: "Nothing waits", 1: "Failed", 2: "There is unread mail, or a reply is owed" },
  example: "boot --as reviewer --vendor openai",
  async run({ flags, env }) {
    const isCodexHook = flags["codex-hook"] === "SessionStart";
    const isHook = isCodexHook || flags["context-only"];
    if (isStrayHook(isHook, flags)) return 0;
    const { pool, agent } = await enrolCaller(flags, env);
    const { readStanding, requireLedger } = await import("../mail/standing.ts");
    const { bootJson, briefingText } = await import("../view/briefing.ts");
    const standing = readStanding(pool, agent.id);
    const isBlocked = standing.unread.length + standing.owed.length > 0;
    const text = () => `${describeAgent(agent)}\n${briefingText(standing) || "No unread mail, and no reply owed."}`;

    if (!isHook) requireLedger(standing);
    if (isCodexHook) printHookContext("SessionStart", text());
    else if (flags.json && !isHook) printJson(bootJson(agent, standing, isBlocked));
    else if (isHook || isBlocked || !flags.quiet) print(text());
    return isBlocked && !isHook ? 2 : 0;
  },
});

const selfCheck = command({
  name: "self-check",
  summary: "Refresh an agent's registration without looking at its mail",
  flags: { ...ENROL_FLAGS, quiet: QUIET_FLAG, json: JSON_FLAG },
  example: "self-check --as reviewer --quiet",
  async run({ flags, env }) {
    if (isStrayHook(flags.quiet, flags)) return;
    const { agent, pane } = await enrolCaller(flags, env, { dropsLostPane: true });
    if (!flags.json) return flags.quiet ? undefined : print(describeAgent(agent));
    printJson({
      agent: agent.id,
      vendor: agent.vendor,
      host: agent.host || undefined,
      wake_method: agent.wakeMethod,
      wake_target: agent.wakeTarget,
      last_seen: timestamp(agent.lastSeen),
      tmux_pane: env.TMUX_PANE || undefined,
      tmux_pane_reachable: pane !== undefined,
      // agentchute counts here the peers that it deleted after a failed probe. We delete none.
      peer_wake_stale_count: 0,
    });
  },
});

const identity = command({
  name: "identity",
  aliases: ["default-id"],
  summary: "Print the id that other commands would act as",
  flags: { ...AGENT_FLAGS, wrapper: { type: "string", value: "NAME", help: "The same as --vendor" } },
  example: "identity --vendor anthropic",
  async run({ flags, env }) {
    print(
      visible(await requireIdentity(findPool(flags), { as: flags.as, vendor: flags.vendor ?? flags.wrapper }, env)),
    );
  },
});

export const ENROLMENT_COMMANDS = [init, preparePool, register, boot, selfCheck, identity];
