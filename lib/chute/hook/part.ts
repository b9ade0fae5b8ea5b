/** What each event of a session means for its agent's mail. */
import { existsSync } from "node:fs";
import { type App, type Lookout, type News, type Part, URGENCY, type Visit } from "../../agents/part.ts";
import { type Agent, isGone } from "../../agents/record.ts";
import { isInTurn, isPersonsPrompt } from "../../agents/turn.ts";
import { describeError, eachReporting } from "../../base/errors.ts";
import { ageOfFile } from "../../base/files.ts";
import { MINUTE } from "../../base/time.ts";
import { markOffline, presenceKeeper } from "../agents/presence.ts";
import {
  idNamed,
  isLively,
  markSeen,
  PERSON_VENDOR,
  readUsableRegistration,
  registrationPath,
} from "../agents/registration.ts";
import { isWokenByTyping, TMUX_METHOD, wakeLogPath } from "../agents/routes.ts";
import {
  type Actor,
  actorOf,
  isSameMailbox,
  lastAgentOf,
  mailboxesOf,
  mailNotesOf,
  noteMail,
  PART_NAME,
  releasedSessionsIn,
  speaksFor,
} from "../agents/sessions.ts";
import { ensurePaneTypist } from "../agents/writers.ts";
import { shelveClosedAsks } from "../mail/asked.ts";
import { mailWakes } from "../mail/urgency.ts";
import { choiceFromEnv, findPool, findProjectPool } from "../pool/discovery.ts";
import { takePruningTurn } from "../pool/home-pool.ts";
import { hasInbox, inboxDir } from "../pool/pool.ts";
import { abandonmentWakes } from "../tasks/abandonment.ts";
import { noteEffort } from "../tasks/effort.ts";
import { admitToPool, poolFor, publish, startFolderOf } from "./admission.ts";
import { offerAnnouncement, offerGate } from "./announcements.ts";
import { mailSigns, taskNews } from "./task-news.ts";
import { noteWriteAccess } from "./write-access.ts";

/** The agent's own mailbox, enrolled if it has just arrived. Outside a pool it has none. */
async function findMailbox(visit: Visit): Promise<Actor | undefined> {
  const { agent, env } = visit;
  const notes = mailNotesOf(agent);
  if (notes && !visit.hasArrived(PART_NAME) && existsSync(notes.loop_dir)) return actorOf(notes);
  const pool = poolFor(agent, env);
  if (pool) noteMail(visit, await admitToPool(pool, agent, env));
  return pool && mailboxesOf(visit.agent)[0];
}

async function stayRegistered(actor: Actor, { agent, env }: Visit): Promise<void> {
  const { pool, id } = actor;
  if ((ageOfFile(registrationPath(pool, id)) ?? Infinity) < MINUTE && hasInbox(pool, id)) return;
  const registered = readUsableRegistration(pool, id);
  if (registered && hasInbox(pool, id)) markSeen(pool, registered);
  else await publish(actor, agent, env);
}

async function tidy({ pool, id }: Actor, { log }: Visit): Promise<void> {
  shelveClosedAsks(pool, id);
  if (takePruningTurn(pool)) (await import("../upkeep/home-pools.ts")).pruneHomePools(pool, log);
}

function signOff(agent: Agent): void {
  for (const actor of mailboxesOf(agent)) if (speaksFor(agent, actor)) markOffline(actor.pool, actor.id);
}

/** How mail reaches the model: announced by chute alone, or whole under the front door. */
export interface MailStyle {
  news(actor: Actor, visit: Visit): News[];
  /** What wakes an idle agent that is not woken by typing. */
  cue: string;
}

async function attend(visit: Visit, style: MailStyle): Promise<News[]> {
  const { agent, event, env } = visit;
  const { moment } = event;
  if (moment === "end") signOff(agent);
  eachReporting([visit], noteEffort, visit.log);
  if (moment === "end" || (moment === "beforeTool" && !visit.hasArrived(PART_NAME))) return [];
  const actor = await findMailbox(visit);
  if (!actor) return [];
  await stayRegistered(actor, visit);
  noteWriteAccess(visit);
  // A turn that has been let go, however that came about, leaves the next one all its refusals.
  if (!isInTurn(agent) || moment === "interrupt" || isPersonsPrompt(agent, event)) noteMail(visit, { refusals: 0 });
  const isBetweenTurns = moment === "start" || moment === "turnEnd";
  if (isBetweenTurns) await tidy(actor, visit).catch((error) => visit.log(describeError(error)));
  if (isBetweenTurns && readUsableRegistration(actor.pool, actor.id)?.wakeMethod === TMUX_METHOD) {
    await ensurePaneTypist(actor.pool, actor.id, env);
  }
  if (!visit.takesContext && (moment !== "turnEnd" || visit.isAside)) return [];
  return [...eachReporting([visit], taskNews, visit.log).flat(), ...style.news(actor, visit)];
}

const keepers = new Map<string, () => void>();

function lookout(agent: Agent, env: NodeJS.ProcessEnv, style: MailStyle): Lookout | undefined {
  const mailboxes = mailboxesOf(agent);
  const [own] = mailboxes;
  // The waiter may start before the hook that enrols the session.
  if (!own) return poolFor(agent, env) && { paths: [], wakes: () => [] };
  const inbox = inboxDir(own.pool, own.id);
  const isTyped = () => isWokenByTyping(readUsableRegistration(own.pool, own.id));
  return {
    paths: mailboxes.map(({ pool, id }) => inboxDir(pool, id)),
    keepAlive() {
      if (!keepers.has(inbox)) keepers.set(inbox, presenceKeeper(own.pool, own.id));
      keepers.get(inbox)?.();
    },
    wakes: () => [...(isTyped() ? [] : mailWakes(agent, style.cue)), ...abandonmentWakes(agent)],
    onDeath: () => signOff(agent),
  };
}

function knowsName(name: string, agent: Agent, isNow: boolean, env: NodeJS.ProcessEnv): boolean {
  const pool = findPool(choiceFromEnv(env), startFolderOf(agent, env));
  const known = pool && readUsableRegistration(pool, idNamed(pool, name));
  if (!pool || !known || !isNow) return known !== undefined;
  // Just after a `/clear`, its own inbox still points at its earlier session.
  const actor = { pool, id: known.id };
  if (mailboxesOf(agent).some((own) => isSameMailbox(own, actor)) && speaksFor(agent, actor)) return false;
  const holder = lastAgentOf(actor);
  // The session layer knows of the agents that have names.
  if (holder) return holder.id !== agent.id && !holder.name && !isGone(holder);
  return known.vendor === PERSON_VENDOR || isLively(known);
}

export function mailPart(style: MailStyle): Part {
  return {
    name: PART_NAME,
    hooks: [],
    isGate: true,
    attend: (visit) => attend(visit, style),
    lookout: (agent, env) => lookout(agent, env, style),
    released({ host, cwd }, env) {
      const pool = findProjectPool(choiceFromEnv(env), startFolderOf({ host: host.name, cwd }, env));
      return pool ? releasedSessionsIn(pool) : [];
    },
    signs: mailSigns,
    knowsName,
    addressesOf: (agent) => mailboxesOf(agent).map(({ id }) => id),
  };
}

const ANNOUNCED: MailStyle = {
  news: (actor, visit) => [
    { urgency: URGENCY.mail, offer: () => (visit.takesContext ? offerAnnouncement : offerGate)(actor, visit) },
  ],
  cue: '[chute] You have new mail: run "chute check".',
};

export const CHUTE: App = {
  name: PART_NAME,
  parts: [mailPart(ANNOUNCED)],
  logPath(env, cwd) {
    const pool = findPool(choiceFromEnv(env), cwd);
    return pool && wakeLogPath(pool);
  },
};
