/** A runner's socket, both ends. A connection carries one JSON object, and a bare connect asks whether it lives. */
import { createHash } from "node:crypto";
import { chmodSync, lstatSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { describeError, Failure } from "../../base/errors.ts";
import { makeDirectory, removeFile } from "../../base/files.ts";
import { checkJson, schema } from "../../base/schema.ts";
import { SECOND } from "../../base/time.ts";
import { type Pool, stateDir } from "../pool/pool.ts";

const TARGET_PREFIX = "unix:";
const MAX_PATH_BYTES = 99;
const MAX_REQUEST_BYTES = 4096;

export const WAKE_REQUEST = '{"op":"wake","reason":"new_mail"}\n';

const requestSchema = schema((z) => z.object({ op: z.enum(["wake", "status", "shutdown"]) }));
type RunnerRequest = "wake" | "status" | "shutdown";

export function socketPath(pool: Pool, id: string): string {
  const digest = createHash("sha256").update(`${pool.loopDir}\0${id}`).digest("hex").slice(0, 16);
  const usual = [join(stateDir(pool, id), "runner.sock"), join(tmpdir(), "agentchute-run", `${digest}-${id}.sock`)];
  const short = `/tmp/agentchute-run-${process.getuid?.()}/${digest}.sock`;
  return usual.find((path) => Buffer.byteLength(path) <= MAX_PATH_BYTES) ?? short;
}

export function targetOf(path: string): string {
  return TARGET_PREFIX + path;
}

function readRequest(socket: Socket, onRequest: (request: RunnerRequest) => void): void {
  let text = "";
  setTimeout(() => socket.destroy(), SECOND).unref();
  socket.on("error", () => {});
  socket.on("data", (chunk) => {
    text += chunk;
    const request = text.length <= MAX_REQUEST_BYTES ? checkJson(text, requestSchema).value : undefined;
    if (request || text.length > MAX_REQUEST_BYTES) socket.destroy();
    if (request) onRequest(request.op);
  });
}

/** Listens at `path`, replacing a dead runner's socket, and gives the function that stops. */
export async function listen(path: string, onRequest: (request: RunnerRequest) => void): Promise<() => void> {
  makeDirectory(dirname(path));
  if (lstatSync(dirname(path)).uid !== process.getuid?.()) {
    throw new Failure(`Cannot listen in "${dirname(path)}": it belongs to another user`);
  }
  removeFile(path);
  const server = createServer((socket) => readRequest(socket, onRequest));
  await new Promise<void>((resolve, reject) => server.on("error", reject).listen(path, resolve));
  chmodSync(path, 0o600);
  return () => {
    server.close();
    removeFile(path);
  };
}

/** Connects to the runner at `target` and writes `request`, within a second. Gives the problem, if there is one. */
export async function callRunner(target: string, request = ""): Promise<string | undefined> {
  if (!target.startsWith(`${TARGET_PREFIX}/`)) return `the wake target is not "${TARGET_PREFIX}" and an absolute path`;
  const socket = connect({ path: target.slice(TARGET_PREFIX.length) });
  const problem = await new Promise<string | undefined>((resolve) => {
    setTimeout(resolve, SECOND, "the runner does not answer").unref();
    socket.on("error", (error) => resolve(`the runner does not answer: ${describeError(error)}`));
    socket.on("connect", () => socket.end(request, () => resolve(undefined)));
  });
  socket.destroy();
  return problem;
}
