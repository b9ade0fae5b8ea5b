/** One Redis stream, through Bun's client. Each entry has the fields `origin` (a relay's id) and `data` (JSON). */
import { readFileSync } from "node:fs";
import { Failure } from "../errors.ts";
import { SECOND } from "../time.ts";

const READ_COUNT = 200;
const BLOCK_MS = 5 * SECOND;
/** A peer that vanishes without closing the connection is noticed only by its silence. */
const SILENCE_MS = 30 * SECOND;

export interface Server {
  /** The address without its credentials, which is all that may be shown or stored. */
  label: string;
  connect(key: string): Promise<Stream>;
}

export interface StreamEntry {
  id: string;
  origin: string;
  data: string;
}

export interface Stream {
  /** Adds all of `items` in order, or none. */
  append(origin: string, items: unknown[]): Promise<void>;
  /** The next entries after `id`. With `shouldWait`, an empty answer takes a few seconds. */
  readAfter(id: string, shouldWait: boolean): Promise<StreamEntry[]>;
  /** Trims old entries, then counts. The `epoch` changes when the server loses its data. */
  survey(retentionMs: number): Promise<{ epoch: string; added: number; trimmed: number; firstId: string }>;
  close(): void;
}

async function send<Reply>(client: Bun.RedisClient, name: string, ...args: (string | number)[]): Promise<Reply> {
  // Closing rejects whatever is pending.
  const timer = setTimeout(() => client.close(), SILENCE_MS);
  return client.send(name, args.map(String)).finally(() => clearTimeout(timer));
}

function streamOf(key: string, reader: Bun.RedisClient, writer: Bun.RedisClient): Stream {
  return {
    async append(origin, items) {
      // In a transaction, so that an entry which the server refuses cannot be overtaken by the next.
      const replies = await Promise.all([
        send(writer, "MULTI"),
        ...items.map((item) => send(writer, "XADD", key, "*", "origin", origin, "data", JSON.stringify(item))),
        send(writer, "EXEC"),
      ]);
      const refusal = [replies.at(-1)].flat().find((reply) => typeof reply !== "string");
      if (refusal !== undefined) throw new Failure(`Cannot add to the stream "${key}": ${refusal}`);
    },

    async readAfter(id, shouldWait) {
      type Reply = Record<string, [id: string, fields: string[]][]> | null;
      const block = shouldWait ? ["BLOCK", BLOCK_MS] : [];
      const reply = await send<Reply>(reader, "XREAD", "COUNT", READ_COUNT, ...block, "STREAMS", key, id);
      return (reply?.[key] ?? []).map(([id, [, origin = "", , data = ""]]) => ({ id, origin, data }));
    },

    async survey(retentionMs) {
      const candidate = crypto.randomUUID();
      const epoch = (await send<string | null>(reader, "SET", `${key}:epoch`, candidate, "NX", "GET")) ?? candidate;
      if (!(await send(reader, "EXISTS", key))) return { epoch, added: 0, trimmed: 0, firstId: "0" };
      // Entry ids carry the server's time, so the cut is made by its clock and not by ours.
      const [seconds] = await send<string[]>(reader, "TIME");
      await send(reader, "XTRIM", key, "MINID", Math.max(0, Math.floor(Number(seconds) * SECOND - retentionMs)));
      type Info = {
        length: number;
        "entries-added": number;
        "first-entry": [string] | null;
        "last-generated-id": string;
      };
      const info = await send<Info>(reader, "XINFO", "STREAM", key);
      const added = info["entries-added"];
      return {
        epoch,
        added,
        trimmed: added - info.length,
        firstId: info["first-entry"]?.[0] ?? info["last-generated-id"],
      };
    },

    close() {
      reader.close();
      writer.close();
    },
  };
}

/** @throws {Failure} If `url` is not a server's, without repeating it: it may hold a password. */
export function serverAt(url: string, caPath: string | undefined): Server {
  if (typeof Bun === "undefined") throw new Failure("Cannot relay under Node: run this with Bun, or use the binary");
  const address = URL.parse(url);
  if (
    !address?.hostname ||
    !/^rediss?:$/.test(address.protocol) ||
    !/^(\/\d*)?$/.test(address.pathname) ||
    address.hash ||
    address.search
  ) {
    throw new Failure(
      "Cannot use that URL: expected redis://[USER:PASSWORD@]HOST[:PORT][/DB] or rediss://…, with the password percent-encoded",
    );
  }
  if (caPath && address.protocol !== "rediss:") throw new Failure("Cannot use --ca without a rediss:// URL");
  const tls = caPath ? { ca: readFileSync(caPath, "utf8") } : undefined;

  return {
    label: `${address.protocol}//${address.host}${address.pathname}`,
    async connect(key) {
      // The client's own reconnection gives up after a while, and would hide a server that came back empty.
      const options = { autoReconnect: false, enableOfflineQueue: false, connectionTimeout: 10 * SECOND, tls };
      // A blocked read holds up all else on its connection, so writes have their own.
      const [reader, writer] = [new Bun.RedisClient(url, options), new Bun.RedisClient(url, options)];
      const stream = streamOf(key, reader, writer);
      try {
        await Promise.all([reader.connect(), writer.connect()]);
        return stream;
      } catch (error) {
        stream.close();
        throw error;
      }
    },
  };
}
