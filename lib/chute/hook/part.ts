/** `chute hook`: what each event of a host session means for its agent's mail. */
import { statSync } from "node:fs";
import { type HookEvent, shellLineOf } from "../../hosts/event.ts";
import { answerHost, runHook, takesContext } from "../../hosts/hook.ts";
import type { HostName } from "../../hosts/host.ts";
import { updateSession } from "../../hosts/session.ts";
import { isFromSubagent } from "../../hosts/subagent.ts";
import { isPersonsPrompt, trackTurn } from "../../hosts/turn.ts";
import { MINUTE } from "../../time.ts";
import { markSeen, readUsableRegistration, registeredIds, registrationPath } from "../agents/registration.ts";
import { actorFlags, isWokenByTyping, TMUX_METHOD, wakeLogPath } from "../agents/routes.ts";
import { type Enrolled, type Own, sessionKeyOf, sessionsOf, updateOwn } from "../agents/sessions.ts";
import { listInbox } from "../mail/inbox.ts";
import { readStanding } from "../mail/standing.ts";
import { choiceFromEnv, findPool } from "../pool/discovery.ts";
import type { Pool } from "../pool/pool.ts";
import { hasInbox } from "../pool/pool.ts";
import { enrolSession, publishSession } from "./admission.ts";
import { announcement, introduction, refusal } from "./announcements.ts";
import { whyCannotCheck } from "./write-access.ts";

/** Codex and Gemini CLI would let a hook refuse for ever. */
const MAX_REFUSALS = 3;

interface Occasion extends Enrolled {
  pool: Pool;
  event: HookEvent;
  env: NodeJS.ProcessEnv;
}

/** Saves the values that differ from the record's, so that an event with no news writes nothing. */
function remember({ pool, key, session }: Occasion, values: Partial<Own>): void {
  const next = { ...session.own, ...values };
  if (JSON.stringify(next) !== JSON.stringify(session.own)) updateOwn(pool, key, values);
  session.own = next;
}

async function stayRegistered(occasion: Occasion): Promise<void> {
  const { pool, event, env, session } = occasion;
  const { id } = session.own;
  const writtenAt = statSync(registrationPath(pool, id), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (Date.now() - writtenAt < MINUTE && hasInbox(pool, id)) return;
  const agent = readUsableRegistration(pool, id);
  if (agent && hasInbox(pool, id)) markSeen(pool, agent);
  else await publishSession(pool, occasion, event, env);
}

/** Learns from the outcome of a command whether Codex's sandbox lets the agent write the pool. */
function noteWriteAccess(occasion: Occasion): void {
  const { host, moment, payload } = occasion.event;
  if (host !== "codex" || moment !== "afterTool") return;
  if (!/\bchute(\.\w+)?['"]? (check|send|reply|defer)\b/.test(shellLineOf(occasion.event) ?? "")) return;
  const output = String(payload.tool_response);
  const isRefused = /^error: .*\nCodex's sandbox needs/m.test(output);
  if (isRefused || !/^error: /m.test(output)) remember(occasion, { can_write: !isRefused });
}

/** What the model has yet to hear at this event, and the record once it has. */
function findNews({ pool, event, session }: Occasion, own: Own) {
  const isStart = event.moment === "start";
  // A compacted session has lost the introduction, but knows of its mail.
  const isNewContext = isStart && event.payload.source !== "compact";
  const isBriefed = own.is_briefed && (!isStart || event.payload.source === "resume");
  const { unread } = listInbox(pool, own.id);
  const known = new Set(isNewContext ? [] : own.told);
  const fresh = unread.filter(({ filename }) => !known.has(filename));
  const peers = isBriefed ? [] : registeredIds(pool).filter((peer) => peer !== own.id);
  const told = fresh.length > 0 ? unread.map(({ filename }) => filename) : own.told;
  // After a person's `/compact`, as after any other start, no turn is under way to take this to the model.
  const awaits_prompt =
    isNewContext || (isStart && session.phase === "idle" && (own.awaits_prompt || fresh.length > 0));
  return { fresh, peers, after: { is_briefed: isBriefed || peers.length > 0, told, awaits_prompt } };
}

function announce(occasion: Occasion): void {
  const { pool, key, session, event, env } = occasion;
  const glance = findNews(occasion, session.own);
  if (glance.fresh.length + glance.peers.length === 0) {
    remember(occasion, glance.after);
    return;
  }
  // The hooks of parallel tool calls run at once, and only one of them may tell it.
  updateSession(sessionsOf(pool), key, (latest = session) => {
    const { own } = latest;
    const { fresh, peers, after } = findNews(occasion, own);
    const problem = fresh.length > 0 ? whyCannotCheck(pool, event, own, env) : undefined;
    const parts = [
      peers.length > 0 && introduction(own.id, peers, env),
      fresh.length > 0 && announcement(own.id, fresh, !problem),
    ];
    answerHost(event, { context: parts.filter(Boolean).join("\n") });
    return { ...latest, own: { ...own, ...after } };
  });
}

/** Refuses the turn's end while there is something that the agent can and must do first. Says whether it did. */
async function refuseFinish(occasion: Occasion): Promise<boolean> {
  const { pool, event, env, session } = occasion;
  const { id, refusals } = session.own;
  const standing = readStanding(pool, id);
  const { unread, misnamed, owed, ledgerProblem } = standing;
  if (unread.length + misnamed.length + owed.length === 0 && !ledgerProblem) return false;

  const problem = whyCannotCheck(pool, event, session.own, env);
  if (problem || refusals >= MAX_REFUSALS) {
    answerHost(event, { notice: `chute: ${id} stops with mail unread or unanswered${problem ? `. ${problem}` : ""}` });
    return false;
  }
  const { blockers } = await import("../exchange/gate.ts");
  // `check` takes no ask that it cannot record, so the ledger comes first.
  answerHost(event, {
    refusal: refusal(blockers(ledgerProblem ? { ...standing, unread: [], misnamed: [] } : standing)),
  });
  remember(occasion, { refusals: refusals + 1, told: unread.map(({ filename }) => filename) });
  return true;
}

/** Sees that something will wake the session. A runner does so by itself, and Claude Code starts its own waiter. */
async function leaveLookout(occasion: Occasion): Promise<void> {
  const { pool, event, env, session } = occasion;
  const agent = readUsableRegistration(pool, session.own.id);
  if (agent?.wakeMethod === TMUX_METHOD) {
    await (await import("../agents/writers.ts")).ensurePaneTypist(pool, agent.id, env);
  } else if (event.host === "codex" && !isWokenByTyping(agent)) {
    const { ensureWaiter } = await import("../../hosts/waiter.ts");
    await ensureWaiter(sessionsOf(pool), occasion, event, ["cue-codex", ...actorFlags(pool, session.own.id)], env);
  }
}

async function respond(occasion: Occasion): Promise<void> {
  const { pool, key, session, event } = occasion;
  const sessions = sessionsOf(pool);
  const { moment } = event;
  const isSubagent = isFromSubagent(event, sessions.directory);
  if (moment === "end") {
    trackTurn(sessions, key, session, event);
    if (sessionKeyOf(pool, session.own.id) === key)
      (await import("../agents/presence.ts")).markOffline(pool, session.own.id);
    return;
  }
  await stayRegistered(occasion);
  noteWriteAccess(occasion);
  if (moment === "turnEnd" && !isSubagent && (await refuseFinish(occasion))) return;
  if (moment === "turnEnd" || moment === "interrupt" || isPersonsPrompt(session, event))
    remember(occasion, { refusals: 0 });
  trackTurn(sessions, key, session, event);
  if (takesContext(event) && !isSubagent) announce(occasion);
  if (moment === "start" || moment === "turnEnd") await leaveLookout(occasion);
}

/** Serves the event on standard input, or with `isWaiter` waits to wake its session. Outside a pool it does nothing. */
export function serveHook(host: HostName, isWaiter: boolean, env: NodeJS.ProcessEnv): Promise<number> {
  let pool: Pool | undefined;
  return runHook(
    host,
    () => pool && wakeLogPath(pool),
    async (event) => {
      // In Claude Code `cwd` follows the agent's `cd`, and the session must not change pools with it.
      const home = (host === "claude" && env.CLAUDE_PROJECT_DIR) || event.cwd;
      pool = findPool(choiceFromEnv(env), home);
      const enrolled = pool && (await enrolSession(pool, { ...event, cwd: home }, env));
      if (!pool || !enrolled) return 0;
      if (!isWaiter) return respond({ ...enrolled, pool, event, env });
      if (isWokenByTyping(readUsableRegistration(pool, enrolled.session.own.id))) return 0;
      return (await import("../wake/host-waiter.ts")).waitAndWake(pool, enrolled, env);
    },
  );
}
