/**
 * Tells an agent something of our own. A notice waits in `notices/<agent>/` for that agent's next hook. One
 * with a key then moves to `told/`, so that however many processes notice its cause, it is told once.
 */

import { existsSync } from "node:fs";
import { basename, dirname } from "node:path";
import { headWithin } from "../base/display.ts";
import {
  createFile,
  listJson,
  makeDirectory,
  readDisposableJson,
  removeFile,
  removeOld,
  replaceFile,
} from "../base/files.ts";
import { hashOf } from "../base/hash.ts";
import { programName } from "../base/launch.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { DAY } from "../base/time.ts";
import { SESSION_ID } from "../clients/event.ts";
import { homePath } from "./home.ts";
import { LONGEST_NEWS_BYTES, type News, type Part, tag, URGENCY, type Visit } from "./part.ts";
import { isInTurn } from "./turn.ts";

const TOLD_KEPT_MS = 7 * DAY;
const MOST_OPENED = 50;

const noticeSchema = schema((z) =>
  z.object({
    /** A peer's words in it are fenced. */
    text: z.string(),
    urgency: z.optional(z.number()),
    /** Set if it wakes an idle agent: the words that do so, which hold no peer's text. */
    cue: z.optional(z.string()),
    /** It also keeps a turn from ending. */
    holdsTurn: z.optional(z.boolean()),
    /** The subagent that may hear it in its parent's place. */
    subagent: z.optional(z.string()),
    /** What the person is shown beside it. */
    forPerson: z.optional(z.string()),
    key: z.optional(z.string()),
    at: z.number(),
  }),
);

export type Notice = Omit<Parsed<typeof noticeSchema>, "at">;

let lastAt = 0;

export function noticesFolder(id: string): string {
  return homePath("notices", id);
}

const waitingPath = (id: string, key: string) => `${noticesFolder(id)}/${hashOf(key)}.json`;
const toldPath = (id: string, key: string) => `${noticesFolder(id)}/told/${hashOf(key)}`;

export function wasTold(id: string, key: string): boolean {
  return existsSync(toldPath(id, key));
}

/** Leaves `notice` for the agent `id`. Says whether that is news, and not a repeat of its key. */
export function notify(id: string, notice: Notice): boolean {
  const { key } = notice;
  if (!SESSION_ID.test(id) || (key && (existsSync(waitingPath(id, key)) || wasTold(id, key)))) return false;
  lastAt = Math.max(Date.now(), lastAt + 1);
  return createFile(waitingPath(id, key ?? `${Math.random()}`), JSON.stringify({ ...notice, at: lastAt }));
}

/** Notes that the agent `id` knows what `key` stands for. */
export function markTold(id: string, key: string): void {
  removeOld(dirname(toldPath(id, key)), TOLD_KEPT_MS);
  replaceFile(toldPath(id, key), "");
  removeFile(waitingPath(id, key));
}

/** Takes back the notice with `key`, which may then be given anew. Says whether the agent had heard it. */
export function withdrawNotice(id: string, key: string): boolean {
  const isTold = wasTold(id, key);
  if (isTold) removeFile(toldPath(id, key));
  if (existsSync(waitingPath(id, key))) removeFile(waitingPath(id, key));
  return isTold;
}

function listNotices(id: string) {
  const paths = listJson(noticesFolder(id)).slice(0, MOST_OPENED);
  const notices = paths.flatMap((path) => {
    const notice = readDisposableJson(path, noticeSchema);
    return notice ? { ...notice, path } : [];
  });
  return notices.sort((a, b) => a.at - b.at);
}

async function attend(visit: Visit): Promise<News[]> {
  const { agent, event, isSubagent, takesContext } = visit;
  // A session may be closed before its first turn, so what is said only once waits for that.
  const isHeard = takesContext && (event.moment !== "start" || isInTurn(agent));
  const isDue = ({ holdsTurn, subagent }: Notice) =>
    isHeard ||
    (event.moment === "turnEnd" && holdsTurn && !isSubagent) ||
    (event.moment === "afterTool" && event.subagent !== "" && subagent === event.subagent);
  if (!listNotices(agent.id).some(isDue)) return [];
  visit.lock();
  return listNotices(agent.id)
    .filter(isDue)
    .map(({ text, urgency = URGENCY.notice, forPerson, key, path }) => ({
      urgency,
      text: `${tag()} ${headWithin(text, LONGEST_NEWS_BYTES)}`,
      forPerson: forPerson && `${programName()}: ${forPerson}`,
      commit: () => (key ? markTold(agent.id, key) : removeFile(path)),
    }));
}

/** It serves every agent, and comes last, so that what another part leaves during an event is told in that event. */
export const NOTICES_PART: Part = {
  name: "notices",
  attend,
  lookout: ({ id }) => ({
    paths: [noticesFolder(id)],
    // A folder that is missing cannot be watched, only polled.
    keepAlive: () => makeDirectory(noticesFolder(id)),
    wakes: () =>
      listNotices(id).flatMap(({ cue, path, at }) =>
        cue ? { cue: `${tag()} ${cue}`, reasons: [`${basename(path)} ${at}`], isUrgent: true } : [],
      ),
  }),
};
