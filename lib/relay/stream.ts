/** One Redis stream, through Bun's client. Each entry has the fields `origin` (a relay's id) and `data` (JSON). */
import { readFileSync } from "node:fs";
import { describeError, Failure } from "../base/errors.ts";
import { SECOND } from "../base/time.ts";

const READ_COUNT = 200;
const BLOCK_MS = 5 * SECOND;
/** A peer that vanishes without closing the connection is noticed only by its silence. */
const SILENCE_MS = 30 * SECOND;

export interface StreamEntry {
  id: string;
  origin: string;
  data: string;
}

export type Stream = ReturnType<typeof streamOf>;

async function send<Reply>(client: Bun.RedisClient, name: string, ...args: (string | number)[]): Promise<Reply> {
  // Closing rejects whatever is pending.
  const timer = setTimeout(() => client.close(), SILENCE_MS);
  return client.send(name, args.map(String)).finally(() => clearTimeout(timer));
}

/** `undefined` for the refusal of a server that is over its `maxmemory`. */
function unlessFull(error: unknown): undefined {
  if (!/\bOOM\b/.test(describeError(error))) throw error;
}

function streamOf(key: string, url: string, tls: { ca: string } | undefined) {
  // The client's own reconnection gives up after a while, and would hide a server that came back empty.
  const options = { autoReconnect: false, enableOfflineQueue: false, connectionTimeout: 10 * SECOND, tls };
  // A blocked read holds up all else on its connection, so writes have their own.
  const [reader, writer] = [new Bun.RedisClient(url, options), new Bun.RedisClient(url, options)];

  /** The value whose loss shows that the server's data is gone. A full server can still be asked for it. */
  async function epochOf(client: Bun.RedisClient): Promise<string> {
    const made = send(client, "SET", `${key}:epoch`, crypto.randomUUID(), "NX").catch(unlessFull);
    return (await Promise.all([made, send<string | null>(client, "GET", `${key}:epoch`)]))[1] ?? "";
  }

  return {
    connect: () => Promise.all([reader.connect(), writer.connect()]),

    /**
     * Adds all of `items` in order, or none. Says whether the server had room.
     *
     * @throws {Failure} If the stream is no longer as it was `seen`, since these would overtake what must be sent again.
     */
    async append(origin: string, items: unknown[], seen: { epoch: string; position: number }): Promise<boolean> {
      const [epoch, exists] = await Promise.all([epochOf(writer), send(writer, "EXISTS", key)]);
      if (epoch !== seen.epoch || (seen.position > 0 && !exists)) throw new Failure("the server has lost its data");
      // In a transaction, so that an entry which the server refuses cannot be overtaken by the next.
      const replies = await Promise.allSettled([
        send(writer, "MULTI"),
        ...items.map((item) => send(writer, "XADD", key, "*", "origin", origin, "data", JSON.stringify(item))),
        send(writer, "EXEC"),
      ]);
      const outcomes = replies.map((reply) => (reply.status === "fulfilled" ? reply.value : reply.reason));
      const refusal = outcomes.flat().find((outcome) => typeof outcome !== "string");
      if (refusal !== undefined)
        unlessFull(new Failure(`Cannot add to the stream "${key}": ${describeError(refusal)}`));
      return refusal === undefined;
    },

    /** The next entries after `id`. With `shouldWait`, an empty answer takes a few seconds. */
    async readAfter(id: string, shouldWait: boolean): Promise<StreamEntry[]> {
      type Reply = Record<string, [id: string, fields: string[]][]> | null;
      const block = shouldWait ? ["BLOCK", BLOCK_MS] : [];
      const reply = await send<Reply>(reader, "XREAD", "COUNT", READ_COUNT, ...block, "STREAMS", key, id);
      return (reply?.[key] ?? []).map(([id, [, origin = "", , data = ""]]) => ({ id, origin, data }));
    },

    /** Trims old entries, then counts. The `epoch` changes when the server loses its data. */
    async survey(retentionMs: number) {
      const epoch = await epochOf(reader);
      if (!(await send(reader, "EXISTS", key))) return { epoch, added: 0, trimmed: 0, firstId: "0" };
      // Entry ids carry the server's time, so the cut is made by its clock and not by ours.
      const [seconds] = await send<string[]>(reader, "TIME");
      await send(reader, "XTRIM", key, "MINID", Math.max(0, Math.floor(Number(seconds) * SECOND - retentionMs)));
      const info = await send<Record<string, unknown>>(reader, "XINFO", "STREAM", key);
      const added = Number(info["entries-added"]);
      const [firstId] = [info["first-entry"] ?? info["last-generated-id"]].flat();
      return { epoch, added, trimmed: added - Number(info.length), firstId: String(firstId) };
    },

    close() {
      reader.close();
      writer.close();
    },
  };
}

/**
 * The stream `key` at `url`. The `label` is the address without its credentials, which is all that may be shown or stored.
 *
 * @throws {Failure} If `url` is not a server's, without repeating it: it may hold a password.
 */
export function serverAt(url: string, caPath: string | undefined, key: string) {
  if (typeof Bun === "undefined") throw new Failure("Cannot relay under Node: run this with Bun, or use the binary");
  const address = URL.parse(url);
  const label = `${address?.protocol}//${address?.host}${address?.pathname}`;
  if (!address?.hostname || !/^rediss?:\/\/[^/]+(\/\d*)?$/.test(label + address.search + address.hash)) {
    throw new Failure(
      "Cannot use that URL: expected redis://[USER:PASSWORD@]HOST[:PORT][/DB] or rediss://…, with the password percent-encoded",
    );
  }
  if (caPath && address.protocol !== "rediss:") throw new Failure("Cannot use --ca without a rediss:// URL");
  const tls = caPath ? { ca: readFileSync(caPath, "utf8") } : undefined;
  return { label, open: () => streamOf(key, url, tls) };
}
