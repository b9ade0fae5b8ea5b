/** What `comms hook` does for a session: keeps it alive in its channels, gives it its messages, and wakes it for them. */
import { join } from "node:path";
import { appendLog } from "../files.ts";
import { findClient } from "../hosts/client.ts";
import { type HookEvent, shellLineOf } from "../hosts/event.ts";
import { answerHost, HOOK_LOCK_WAIT_MS, takesContext } from "../hosts/hook.ts";
import { openSession, type Session, updateSession } from "../hosts/session.ts";
import { isFromSubagent } from "../hosts/subagent.ts";
import { trackTurn } from "../hosts/turn.ts";
import { ensureWaiter, type Lookout, wakeWhenIdle } from "../hosts/waiter.ts";
import { deliverUnread, introduction } from "./context.ts";
import { readCursor, unreadIn, withReading } from "./cursor.ts";
import { joinAndSit, type Seat, type Seats, sessionsOf, withSeat } from "./identity.ts";
import { openLog, sizeOf } from "./log.ts";
import { keepAlive } from "./membership.ts";
import type { Store } from "./store.ts";

const CUE = "[comms] A message is addressed to you. It follows as context; if not, run: comms poll CHANNEL --new";
const NEVER_WAKE = ["ack", "done"];

type Opened = { key: string; session: Session<Seats> };

export function hookLogPath(store: Store): string {
  return join(store.root, "comms.log");
}

/** The session of `event`, if it has a seat in any channel or was dispatched into one by its environment. */
async function open(store: Store, event: HookEvent, env: NodeJS.ProcessEnv): Promise<Opened | undefined> {
  const { CATALYST_COMMS_CHANNEL: channel, COMMS_AS: name } = env;
  const known = await openSession(sessionsOf(store), event, env);
  const mayJoin = known
    ? event.moment === "start" && !known.session.own.seats.some((seat) => seat.channel === channel)
    : event.moment !== "end" && !event.payload.agent_id;
  // Codex's daemon hands the first terminal's variables to every session.
  if (!channel || !name || !mayJoin || (await findClient(event.host, env))?.isShared) return known;

  const seat = { ...joinAndSit(store, channel, name, { orch: env.COMMS_ORCH }), isConfirmed: true };
  if (known) changeSeats(store, known.key, (own) => withSeat(own, seat));
  return openSession(sessionsOf(store), event, env, () => ({ seats: [seat] }));
}

function changeSeats(store: Store, key: string, change: (own: Seats) => Seats): void {
  updateSession(sessionsOf(store), key, (session) => session && { ...session, own: change(session.own) });
}

/** A shell command cannot always tell that it runs in a subagent, but the hook that follows it can. */
function dropSubagentSeats(store: Store, { key, session }: Opened, event: HookEvent): void {
  const line = (event.moment === "afterTool" && shellLineOf(event)) || "";
  const isItsOwn = (seat: Seat) => !seat.isConfirmed && line.includes("join");
  if (!session.own.seats.some(isItsOwn)) return;
  changeSeats(store, key, (own) => ({ ...own, seats: own.seats.filter((seat) => !isItsOwn(seat)) }));
}

function tellNews(store: Store, { key, session: { own } }: Opened, event: HookEvent, env: NodeJS.ProcessEnv): void {
  const channels = own.seats.map((seat) => keepAlive(store, seat.channel, seat.name, HOOK_LOCK_WAIT_MS));
  if (!takesContext(event)) return;
  const seats = own.seats.filter((_, at) => channels[at]);
  const hasPeers = channels.some((channel) => (channel?.participants.length ?? 0) > 1);
  const isIntroducing = hasPeers && (own.introducedIn !== event.sessionId || event.payload.source === "compact");

  const report = (damage: string) => appendLog(hookLogPath(store), damage);
  deliverUnread(store, seats, isIntroducing ? [introduction(seats, env)] : [], report, (context) =>
    answerHost(event, { context }),
  );

  if (!isIntroducing && own.seats.every((seat) => seat.isConfirmed && seat.knowsOfEarlier)) return;
  const settle = (seat: Seat) =>
    own.seats.some(({ channel }) => channel === seat.channel)
      ? { ...seat, isConfirmed: true, knowsOfEarlier: true }
      : seat;
  changeSeats(store, key, (latest) => ({
    ...latest,
    seats: latest.seats.map(settle),
    introducedIn: isIntroducing ? event.sessionId : latest.introducedIn,
  }));
}

export async function handleEvent(store: Store, event: HookEvent, env: NodeJS.ProcessEnv): Promise<void> {
  const isSubagent = isFromSubagent(event, store.sessions);
  const opened = await open(store, event, env);
  if (!opened) return;
  trackTurn(sessionsOf(store), opened.key, opened.session, event);
  if (event.moment === "end") return;
  if (isSubagent) {
    for (const { channel, name } of opened.session.own.seats) keepAlive(store, channel, name, HOOK_LOCK_WAIT_MS);
    return dropSubagentSeats(store, opened, event);
  }
  tellNews(store, opened, event, env);
  await ensureWaiter(sessionsOf(store), opened, event, ["wait", opened.key], env);
}

function lookoutFor(store: Store): Lookout<Seats> {
  let seats: Seat[] = [];
  // Unread broadcasts pile up while an agent rests, and need be looked at only once.
  const searchedSizes = new Map<string, number>();
  return {
    paths: [store.logs],
    onFailure: (problem) => appendLog(hookLogPath(store), problem),
    keepAlive({ own }) {
      seats = own.seats.filter(({ channel, name }) => keepAlive(store, channel, name));
    },
    findNews() {
      for (const { channel, name } of seats) {
        const log = openLog(store, channel);
        const size = sizeOf(log);
        if (searchedSizes.get(channel) === size) continue;
        const cursor = readCursor(store, log, name);
        for (const { message, end } of unreadIn(log, cursor, name, [
          Math.max(cursor.hookFrom, cursor.wakeFrom),
          size,
        ])) {
          if (message.to !== name || NEVER_WAKE.includes(message.type)) continue;
          return {
            cue: CUE,
            markWoken: () => withReading(store, log, name, (turn) => Object.assign(turn.cursor, { wakeFrom: end })),
          };
        }
        searchedSizes.set(channel, size);
      }
      return undefined;
    },
  };
}

/** Waits until the session with this `key` is idle and has a message addressed to it by name, then wakes it. */
export function waitForSession(store: Store, key: string, env: NodeJS.ProcessEnv): Promise<number> {
  return wakeWhenIdle(sessionsOf(store), key, lookoutFor(store), env);
}

/** As `waitForSession`, from the background hook that Claude Code starts. */
export async function waitAfterEvent(store: Store, event: HookEvent, env: NodeJS.ProcessEnv): Promise<number> {
  const opened = await open(store, event, env);
  return opened?.session.own.seats.length ? waitForSession(store, opened.key, env) : 0;
}
