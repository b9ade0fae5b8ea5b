/** The files in `messages/<recipient>/`, which multi-agent-watch also reads and writes. */
import { renameSync, rmdirSync } from "node:fs";
import { basename, join } from "node:path";
import { CorruptFile, describeError, hasCode, ignoring } from "../base/errors.ts";
import { ageOfFile, listDirectory, makeDirectory, readJson, removeFile, replaceJson } from "../base/files.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { SECOND, timestamp } from "../base/time.ts";
import { log, type Settings } from "./settings.ts";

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
export type Message = Parsed<typeof messageSchema>;

export interface Sender {
  /** A session's id, or `user`, `watch:<id>` or `guard`. */
  from: string;
  from_name?: string;
  from_cwd: string;
  /** `false` for what should wait for the recipient's next turn. Default: a session's or a person's message wakes. */
  wakes?: boolean;
}

export const GUARD: Sender = { from: "guard", from_cwd: "" };

let lastPostedAt = 0;

export function inboxPath({ state }: Settings, id = ""): string {
  return join(state, "messages", id);
}

/** Leaves `text` for session `to`. One sender's messages sort in the order sent. */
export function post(settings: Settings, to: string, sender: Sender, text: string): void {
  const now = Math.max(Date.now(), lastPostedAt + 1);
  lastPostedAt = now;
  const epoch = Math.floor(now / SECOND);
  const unique = `${String(now % SECOND).padStart(3, "0")}${Math.random().toString(36).slice(2, 12)}`;
  const name = `${epoch}-${sender.from.slice(0, 8).replace(/\W/g, "_")}-${unique}.json`;
  const store = () => {
    makeDirectory(inboxPath(settings, to));
    replaceJson(join(inboxPath(settings, to), name), { ...sender, text, ts: timestamp(now), ts_epoch: epoch });
    return true;
  };
  // A tidying may remove the empty folder between those two steps.
  if (!ignoring(["ENOENT"], store)) store();
}

/** The paths of the messages that wait under any of `ids`, in reading order. */
export function listMail(settings: Settings, ids: string[]): string[] {
  return ids
    .map((id) => inboxPath(settings, id))
    .flatMap((inbox) =>
      listDirectory(inbox)
        .filter((name) => name.endsWith(".json") && !name.startsWith("."))
        .sort()
        .map((name) => join(inbox, name)),
    );
}

/** The message at `path`. A file that is not one is logged and renamed to `<name>.bad`, so that it holds up no other. */
export function readMessage(settings: Settings, path: string): Message | undefined {
  try {
    return readJson(path, messageSchema);
  } catch (error) {
    if (!(error instanceof CorruptFile || hasCode(error, "EISDIR", "EACCES"))) throw error;
    if ((ageOfFile(path) ?? 0) < UNFINISHED_MS) return undefined;
    renameSync(path, `${path}.bad`);
    log(settings, `set a message aside as .bad: ${describeError(error)}`);
    return undefined;
  }
}

/** Deletes mail that has outlived `MW_INBOX_TTL` in the inbox of any session but the `known` ones. */
export function deleteOldMail(settings: Settings, known: Set<string>): void {
  for (const id of listDirectory(inboxPath(settings)).filter((name) => !known.has(name))) {
    const inbox = inboxPath(settings, id);
    ignoring(["ENOENT", "ENOTDIR", "ENOTEMPTY", "EEXIST", "EISDIR", "EPERM"], () => {
      const paths = listDirectory(inbox).map((name) => join(inbox, name));
      for (const path of paths) if ((ageOfFile(path) ?? 0) > settings.inboxTtlMs) removeFile(path);
      rmdirSync(inbox);
    });
  }
}

/** The names of the waiting messages that should wake their recipient. */
export function wakingMail(ids: string[], settings: Settings): string[] {
  const shouldWake = ({ from, wakes }: Message) => wakes ?? !(from === GUARD.from || from?.startsWith("watch:"));
  return listMail(settings, ids)
    .slice(-50)
    .flatMap((path) => {
      const message = readMessage(settings, path);
      return message && shouldWake(message) ? basename(path) : [];
    });
}
