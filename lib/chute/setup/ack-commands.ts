import { command, JSON_FLAG } from "../../base/command.ts";
import { counted, safeJson } from "../../base/display.ts";
import { describeError, Failure } from "../../base/errors.ts";
import { MIB, readUpTo } from "../../base/input.ts";
import { print, printDiagnostic, printJson, warn } from "../../base/output.ts";
import { AGENT_FLAGS, requireActor } from "../agents/identity.ts";
import { hookFlag, isStrayHook } from "../hook/original-modes.ts";
import { ENROL_FLAGS, enrolCaller } from "./enrol-commands.ts";

const GATE_EXITS = { 0: "Clear to finish", 1: "Failed", 2: "Not clear, with the reasons on stderr" };

const loadAcknowledgement = () => import("../mail/acknowledgement.ts");
const loadGate = () => import("../exchange/gate.ts");

const ack = command({
  name: "ack",
  summary: "Archive the mail that agentchute 1.6.1 has shown you, then say whether you may finish",
  flags: { quiet: { type: "boolean", help: "Print nothing, and exit 0" }, json: JSON_FLAG, ...AGENT_FLAGS },
  exits: GATE_EXITS,
  example: "ack",
  async run({ flags, env }) {
    if (isStrayHook(flags.quiet, flags)) return 0;
    const [{ acknowledge, latchOwner }, { judge, refusalOf }] = [await loadAcknowledgement(), await loadGate()];
    const actor = await requireActor(flags, env);
    if (latchOwner(actor, env) === "own")
      throw new Failure('Cannot ack in a guarded session: its "turn-end" hook does');
    const acked = acknowledge(actor);
    if (flags.quiet) return 0;
    const verdict = await judge(actor, "finish", false, env);
    const { blocked, reasons } = verdict;
    if (flags.json)
      printJson({ agent: actor.id, count: acked.length, acked, gate_clear: !blocked, block_reasons: reasons });
    else print(`Acknowledged ${counted(acked.length, "message")}.`);
    if (blocked) printDiagnostic(refusalOf(verdict) ?? "");
    return blocked ? 2 : 0;
  },
});

const turnEnd = command({
  name: "turn-end",
  summary: "Refresh the registration, acknowledge mail, and apply the finish gate, as one hook",
  flags: { ...ENROL_FLAGS, json: JSON_FLAG, "codex-hook": hookFlag("Codex", "Stop") },
  exits: GATE_EXITS,
  example: "turn-end --json",
  async run({ flags, env }) {
    const isCodex = flags["codex-hook"] === "Stop";
    if (isStrayHook(isCodex || (flags.json && !flags.as), flags)) return 0;
    const [{ acknowledge, clearLatch, latchOwner }, gate] = [await loadAcknowledgement(), await loadGate()];
    const actor = await requireActor(flags, env);
    await enrolCaller(flags, env, { dropsLostPane: true }).catch((error) => warn(describeError(error)));
    // What another session was shown must be shown again.
    const latch = latchOwner(actor, env);
    const archived = latch === "other" ? [] : acknowledge(actor);
    if (latch === "own") clearLatch(actor);

    const verdict = await gate.judge(actor, "finish", false, env, gate.USUAL_REPLY_MS);
    const reason = gate.refusalOf(verdict);
    if (isCodex) return reason ? print(safeJson({ decision: "block", reason })) : 0;
    if (flags.json) printJson({ ...verdict, archived: archived.length > 0 ? archived : undefined });
    else verdict.warnings?.forEach(warn);
    if (reason) printDiagnostic(reason);
    else if (!flags.json) print("Clear to finish.");
    return reason ? 2 : 0;
  },
});

const guard = command({
  name: "guard",
  summary: "Deny a tool call that could lose mail that agentchute 1.6.1 has shown and not yet archived",
  flags: {
    "pre-tool-use": { type: "boolean", help: "Required: the event on standard input comes before a tool call" },
    "codex-hook": hookFlag("Codex", "PreToolUse"),
    "gemini-hook": hookFlag("Gemini CLI", "BeforeTool"),
    ...AGENT_FLAGS,
  },
  example: "guard --pre-tool-use",
  async run({ flags, env }) {
    if (!flags["pre-tool-use"]) throw new Failure("Missing --pre-tool-use");
    // Only a session under "agentchute serve" can be guarded, and no failure here may stop a tool.
    const actor = env.AGENTCHUTE_SERVE_TOKEN && (await requireActor(flags, env).catch(() => undefined));
    if (!actor) return;
    const { isGuardedCall, latchOwner } = await loadAcknowledgement();
    if (latchOwner(actor, env) !== "own" || !isGuardedCall(readUpTo(0, 64 * MIB)?.toString() ?? "")) return;
    const reason = "That command must wait for the end of this turn, which archives the mail that you were shown";
    const denial = { hookEventName: "PreToolUse", permissionDecision: "deny", permissionDecisionReason: reason };
    print(safeJson(flags["gemini-hook"] ? { decision: "block", reason } : { hookSpecificOutput: denial }));
  },
});

export const ACK_COMMANDS = [ack, turnEnd, guard];
