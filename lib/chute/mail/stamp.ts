/** `state/<id>/send.floor`: the last stamp that a sender used, which keeps its mail in order when the clock steps back. */

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { isPresent, readText, replaceFile } from "../../base/files.ts";
import { microsOfStamp, type Stamp, stampOfMicros } from "../pool/dialect.ts";
import { type Pool, stateDir, withStateLock } from "../pool/pool.ts";
import { listInbox } from "./inbox.ts";

/** Past this a stamp would need a fifth digit for its year, so a floor there can only be damage. */
const LATEST_FLOOR = "9999";

function floorPath(pool: Pool, id: string): string {
  return join(stateDir(pool, id), "send.floor");
}

export function hasIssuedStamps(pool: Pool, id: string): boolean {
  return isPresent(floorPath(pool, id));
}

function lastUnreadStamp(pool: Pool, from: string, to: string): Stamp {
  return listInbox(pool, to).unread.findLast((entry) => entry.from === from)?.stamp ?? "";
}

/** A stamp later than any that `from` has used. If the floor was lost, it is rebuilt from what `to` has yet to read. */
export function nextStamp(pool: Pool, from: string, to: string): Stamp {
  const path = floorPath(pool, from);
  return withStateLock(pool, from, "send", (lock) => {
    const stored = readText(path) ?? "";
    const last = /"last_issued":\s*"(\w+)"/.exec(stored)?.[1] ?? lastUnreadStamp(pool, from, to);
    const floor = (last < LATEST_FLOOR && microsOfStamp(last)) || 0n;
    // The wall clock has only milliseconds, so the last three digits come from the monotonic one.
    const now = BigInt(Date.now()) * 1000n + ((process.hrtime.bigint() / 1000n) % 1000n);
    const stamp = stampOfMicros(now > floor ? now : floor + 1n);
    const text = `${JSON.stringify({ v: 1, last_issued: stamp }, null, 2)}\n`;
    // One short write cannot be torn by a kill, and a rename over the old file would make ext4 flush the new one.
    const isInPlace = text.length === Buffer.byteLength(stored);
    if (isInPlace) lock.confirm();
    if (isInPlace) writeFileSync(path, text, { flag: "r+" });
    else replaceFile(path, text, { lock });
    return stamp;
  });
}
