/** Where the files of a comms store are, and which names may become part of their paths. */
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { Failure } from "../base/errors.ts";
import { hashOf } from "../base/hash.ts";
import { MAX_NAME_BYTES } from "../base/input.ts";

export type Store = ReturnType<typeof locateStore>;

export function locateStore(env: NodeJS.ProcessEnv) {
  const catalyst = resolve(env.CATALYST_DIR || join(homedir(), "catalyst"));
  const root = resolve(env.CATALYST_COMMS_DIR || join(catalyst, "comms"));
  return {
    root,
    registry: join(root, "channels.json"),
    logs: join(root, "channels"),
    cursors: join(root, "cursors"),
    joins: join(root, "joins"),
    relay: join(root, "relay"),
    // Catalyst's event log is outside the store.
    events: join(catalyst, "events"),
  };
}

export function isName(text: string): boolean {
  return Buffer.byteLength(text) <= MAX_NAME_BYTES && /^\P{Cc}+$/u.test(text);
}

export function isChannelName(text: string): boolean {
  return isName(text) && !/[/\\]|^\.\.?$/.test(text);
}

/** Returns a member's `name`, which is free text on one line. */
export function checkName(name: string): string {
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) {
    throw new Failure(`Cannot use the name "${name.slice(0, 40)}…": it is over the limit of ${MAX_NAME_BYTES} bytes`);
  }
  if (!isName(name)) throw new Failure(`Cannot use the name "${name}": it must be one line of text`);
  return name;
}

/** As `checkName`, for a channel, whose name is also its file's. */
export function checkChannelName(channel: string): string {
  if (isChannelName(checkName(channel))) return channel;
  throw new Failure(`Cannot use "${channel}" as a channel: it would be a path; choose a name without slashes`);
}

export function cursorFolder(store: Store, channel: string): string {
  return join(store.cursors, checkChannelName(channel));
}

/** Names that differ only in case must not share a file, as they would on macOS. */
export function cursorPath(store: Store, channel: string, name: string): string {
  const stem = /^\w[\w.-]*$/.test(name) ? name : `~${Buffer.from(name).toString("base64url")}`;
  return join(cursorFolder(store, channel), `${stem}${/[A-Z]/.test(stem) ? `~${hashOf(name)}` : ""}.json`);
}
