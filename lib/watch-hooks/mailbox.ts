/** The files in `messages/<recipient>/`, which multi-agent-watch also reads and writes. */

import { renameSync, rmdirSync } from "node:fs";
import { basename, join } from "node:path";
import { homePath, logProblem } from "../agents/home.ts";
import { LONGEST_NEWS_BYTES, type News, tag, URGENCY, type Visit, type Wake } from "../agents/part.ts";
import { type Agent, agentOfSession, findAgent, isGone, listAgents, sessionIdsOf } from "../agents/record.ts";
import { FENCE_BYTES, fenced, headWithin, visible } from "../base/display.ts";
import { CorruptFile, describeError, hasCode, ignoring } from "../base/errors.ts";
import {
  ageOfFile,
  listDirectory,
  listJson,
  readDisposableJson,
  readJson,
  removeFile,
  replaceJson,
} from "../base/files.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { SECOND, timestamp } from "../base/time.ts";
import { KNOWN_HOSTS } from "../clients/all.ts";
import { logPath, statePath } from "./settings.ts";

/** A script that writes a message in place gets this long to finish it. */
const UNFINISHED_MS = 10 * SECOND;

const messageSchema = schema((z) => {
  const text = z.nullish(z.string());
  return z.object({
    text: z.string(),
    from: text,
    from_name: text,
    from_cwd: text,
    ts: text,
    wakes: z.optional(z.unknown()),
  });
});
type Note = Parsed<typeof messageSchema>;

interface Sender {
  /** A session's id, or `user` or `watch:<id>`. */
  from: string;
  from_name?: string;
  from_cwd: string;
  /** `false` for what should wait for the recipient's next turn. Default: a session's or a person's message wakes. */
  wakes?: boolean;
}

let lastPostedAt = 0;

export function inboxPath(id = ""): string {
  return statePath("messages", id);
}

/** Leaves `text` for session `to`. One sender's messages sort in the order sent. */
export function leaveMessage(to: string, sender: Sender, text: string): void {
  const now = Math.max(Date.now(), lastPostedAt + 1);
  lastPostedAt = now;
  const epoch = Math.floor(now / SECOND);
  const unique = `${String(now % SECOND).padStart(3, "0")}${Math.random().toString(36).slice(2, 12)}`;
  const name = `${epoch}-${sender.from.slice(0, 8).replace(/\W/g, "_")}-${unique}.json`;
  replaceJson(join(inboxPath(to), name), { ...sender, text, ts: timestamp(now), ts_epoch: epoch });
}

/** The paths of the messages that wait under any of `ids`, in reading order. */
export function listMail(ids: string[]): string[] {
  return ids.flatMap((id) => listJson(inboxPath(id)).sort());
}

/** The message at `path`. A file that is not one is logged and renamed to `<name>.bad`, so that it holds up no other. */
function readNote(path: string): Note | undefined {
  try {
    return readJson(path, messageSchema);
  } catch (error) {
    if (!(error instanceof CorruptFile || hasCode(error, "EISDIR", "EACCES"))) throw error;
    if ((ageOfFile(path) ?? 0) < UNFINISHED_MS) return undefined;
    renameSync(path, `${path}.bad`);
    logProblem(`set a message aside as .bad: ${describeError(error)}`, logPath);
    return undefined;
  }
}

/** Deletes mail that has outlived `ttlMs` in the inbox of any session that has been gone for as long. */
export function deleteOldMail(present: string[], ttlMs: number): void {
  function isKept(id: string): boolean {
    const [agent] = KNOWN_HOSTS.flatMap(({ name }) => agentOfSession(name, id, findAgent) ?? []);
    return present.includes(id) || (agent !== undefined && (!isGone(agent) || Date.now() - agent.phase_at < ttlMs));
  }
  for (const id of listDirectory(inboxPath()).filter((name) => !isKept(name))) {
    const inbox = inboxPath(id);
    ignoring(["ENOENT", "ENOTDIR", "ENOTEMPTY", "EEXIST", "EISDIR", "EPERM"], () => {
      const paths = listDirectory(inbox).map((name) => join(inbox, name));
      for (const path of paths) if ((ageOfFile(path) ?? 0) > ttlMs) removeFile(path);
      rmdirSync(inbox);
    });
  }
}

/** The waiting messages that should wake their recipient. */
export function wakesOf(agent: Agent): Wake[] {
  const latest = listMail(sessionIdsOf(agent)).slice(-50);
  return latest.flatMap((path) => {
    const note = readNote(path);
    if (!note || !(note.wakes ?? !note.from?.startsWith("watch:"))) return [];
    const peer = listAgents().find(({ session_id }) => session_id === note.from)?.id;
    const cue = `${tag()} A message for you follows as context.`;
    return { cue, reasons: [basename(path)], peer, isPersons: note.from === "user" };
  });
}

const progressSchema = schema((z) =>
  z.object({
    /** How many characters of each half-delivered message have been shown. */
    shown: z.record(z.string(), z.number()),
    /** Messages that were being written out. If they are still here, that hook died. */
    attempted: z.array(z.string()),
  }),
);
/** More than this could not fit one answer, so no more are opened. */
const MOST_OPENED = 100;

function sourceOf({ from, from_name, from_cwd, ts }: Note): string {
  const when = ts ? ` at ${ts}` : "";
  if (from?.startsWith("watch:")) return `notice about a session that you watch${when}`;
  return `message from ${from_name ?? from?.slice(0, 8) ?? "unknown"}${when}${from_cwd ? ` in ${from_cwd}` : ""}`;
}

/** The waiting mail of the visiting agent. A long message goes in parts, and nothing is deleted before it is written out. */
export function mailNews(visit: Visit): News[] {
  if (listMail(sessionIdsOf(visit.agent)).length === 0) return [];
  visit.lock();
  const paths = listMail(sessionIdsOf(visit.agent));
  const progressPath = homePath("deliveries", `${visit.agent.id}.json`);
  const before = readDisposableJson(progressPath, progressSchema) ?? { shown: {}, attempted: [] };
  const names = new Set(paths.map((path) => basename(path)));
  const shown = new Map(Object.entries(before.shown).filter(([name]) => names.has(name)));
  const attempted = new Set(before.attempted.filter((name) => names.has(name)));
  function save(): boolean {
    if (shown.size + attempted.size === 0) removeFile(progressPath);
    else replaceJson(progressPath, { shown: Object.fromEntries(shown), attempted: [...attempted] });
    return true;
  }

  const news: News[] = [];
  for (const path of paths.slice(0, MOST_OPENED)) {
    const [name, message] = [basename(path), readNote(path)];
    if (!message) continue;
    const [text, start] = [visible(message.text), shown.get(name) ?? 0];
    const part = headWithin(text.slice(start), LONGEST_NEWS_BYTES - FENCE_BYTES);
    const end = start + part.length;
    const notes = [
      attempted.has(name) && "possibly shown before",
      part.length < text.length && `characters ${start + 1}-${end} of ${text.length}`,
    ].filter(Boolean);
    news.push({
      urgency: URGENCY.mail,
      isCut: end < text.length,
      text: fenced(`${notes.length > 0 ? `(${notes.join("; ")}) ` : ""}${sourceOf(message)}`, part),
      take: () => attempted.add(name) && save(),
      commit() {
        if (end === text.length) removeFile(path);
        if (end === text.length) shown.delete(name);
        else shown.set(name, end);
        attempted.delete(name);
        save();
      },
    });
    if (end < text.length) break;
  }
  return news;
}
