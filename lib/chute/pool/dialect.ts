/**
 * The one place where agentchute's two protocols meet. v1 (0.3.5) and v2.5 (1.6.1) name their files differently, refer
 * to a message differently, and each quarantines the other's mail. We read both, and write what the recipient declares.
 */

import { join } from "node:path";
import { parseInstant } from "../../base/time.ts";
import { ID_PATTERN, type Pool, PROTOCOL_FILE, readPlainFile } from "./pool.ts";

/** The `v` of a new registration of ours. */
export const OWN_VERSION = "3";

/** A UTC time to the microsecond, such as `20300131T090000000001Z`. Stamps sort as text. */
export type Stamp = string;

export interface MessageName {
  filename: string;
  from: string;
  /** Empty for a name that carries a sequence number instead. */
  stamp: Stamp;
}

const V1_NAME = new RegExp(
  `^(\\d{4}-\\d\\d-\\d\\dT\\d\\d-\\d\\d-\\d\\d-\\d{6}Z)_from-(${ID_PATTERN})_msg-[0-9a-f]{4}\\.md$`,
);
const V2_NAME = new RegExp(`^(\\d{8}T\\d{12}Z)_from-(${ID_PATTERN})_r[0-9a-f]{32}\\.md$`);
const SEQUENCE_NAME = new RegExp(`^()from-(${ID_PATTERN})_seq-\\d{20}\\.md$`);
const STAMP = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)(\d{6})Z$/;

/** `stamp` in RFC 3339, with all six decimals. */
export function timeOfStamp(stamp: Stamp): string {
  return stamp.replace(STAMP, "$1-$2-$3T$4:$5:$6.$7Z");
}

/** Microseconds since the epoch, or `undefined` if `text` is not the stamp of a real time. */
export function microsOfStamp(text: string): bigint | undefined {
  const second = STAMP.test(text) ? parseInstant(`${timeOfStamp(text).slice(0, 19)}Z`) : undefined;
  return second === undefined ? undefined : BigInt(second) * 1000n + BigInt(text.slice(15, 21));
}

export function stampOfMicros(micros: bigint): Stamp {
  const second = new Date(Number(micros / 1000n)).toISOString().slice(0, 19).replace(/[-:]/g, "");
  return `${second}${String(micros % 1_000_000n).padStart(6, "0")}Z`;
}

/** What `filename` says, or `undefined` if it names a message in neither dialect. */
export function parseName(filename: string): MessageName | undefined {
  const [, time = "", from] = V2_NAME.exec(filename) ?? V1_NAME.exec(filename) ?? SEQUENCE_NAME.exec(filename) ?? [];
  const stamp = time.replaceAll("-", "");
  return from && (stamp === "" || microsOfStamp(stamp) !== undefined) ? { filename, from, stamp } : undefined;
}

/** Oldest first. Sequence numbers are from before stamps were used. */
export function compareNames(a: MessageName, b: MessageName): number {
  const [left, right] = a.stamp === b.stamp ? [a.filename, b.filename] : [a.stamp, b.stamp];
  return left < right ? -1 : Number(left > right);
}

/** A fresh name that a recipient can read, going by the `v` of its registration. */
export function newName(recipientVersion: string | undefined, from: string, stamp: Stamp): MessageName {
  // The stamp makes a name unique, and starting the secure generator would cost a twentieth of a send.
  const random = (bytes: number) =>
    Buffer.from(Array.from({ length: bytes }, () => Math.random() * 256)).toString("hex");
  const filename =
    Number(recipientVersion) >= Number(OWN_VERSION)
      ? `${stamp}_from-${from}_r${random(16)}.md`
      : `${timeOfStamp(stamp).replace(/[:.]/g, "-")}_from-${from}_msg-${random(2)}.md`;
  return { filename, from, stamp };
}

/** Whether the file is in the dialect of 0.3.5. */
export function isFirstGeneration({ filename }: MessageName): boolean {
  return V1_NAME.test(filename);
}

/** What a reply must quote: in v1 the `declared` id, or else the time; in v2.5 the reference, whatever is declared. */
export function messageIdOf({ filename, from, stamp }: MessageName, to: string, declared = ""): string {
  if (V1_NAME.test(filename)) return declared || timeOfStamp(stamp);
  return `to-${to}_${stamp ? `from-${from}_${stamp}_${filename.slice(-36, -3)}` : filename.slice(0, -3)}`;
}

/** The stamp within an id that `messageIdOf` made. */
export function stampOfId(messageId: string): Stamp | undefined {
  return /(?:^|_)(\d{8}T\d{12}Z)(?:_r|$)/.exec(messageId.replace(/[-:.]/g, ""))?.[1];
}

/** The sender that a badly formed `filename` seems to name. */
export function guessSender(filename: string): string | undefined {
  return new RegExp(`(?:^|_)from-(${ID_PATTERN})_(?:msg-|r|seq-)`).exec(filename.toLowerCase())?.[1];
}

/**
 * The `v` for a new agent. One for which `AGENTCHUTE_BIN` has chute stand in behind the hooks of 0.3.5 is still told to
 * read with that release, which would set the newer names aside.
 */
export function versionForNewcomer({ controlRepo }: Pool, env: NodeJS.ProcessEnv): string {
  if (!env.AGENTCHUTE_BIN || env.AGENTCHUTE_SERVE_TOKEN) return OWN_VERSION;
  const isLaterPool = readPlainFile(join(controlRepo, PROTOCOL_FILE))?.value?.includes("<!-- agentchute-spec");
  return isLaterPool ? OWN_VERSION : "";
}
