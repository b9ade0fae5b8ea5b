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

export const TARGET_PREFIX = "unix:";
const MAX_PATH_BYTES = 99;
const MAX_REQUEST_BYTES = 4096;

const WAKE_REQUEST = '{"op":"wake","reason":"new_mail"}\n';

/** Our runner watches the inbox, so `wake` and `status` ask for nothing that is not already under way. */
const shutdownSchema = schema((z) => z.object({ op: z.enum(["shutdown"]) }));

export function socketPath(pool: Pool, id: string): string {
  const digest = createHash("sha256").update(`${pool.loopDir}\0${id}`).digest("hex").slice(0, 16);
  const usual = [join(stateDir(pool, id), "runner.sock"), join(tmpdir(), "agentchute-run", `${digest}-${id}.sock`)];
  const short = `/tmp/agentchute-run-${process.getuid?.()}/${digest}.sock`;
  return usual.find((path) => Buffer.byteLength(path) <= MAX_PATH_BYTES) ?? short;
}

function serve(socket: Socket): void {
  let text = "";
  setTimeout(() => socket.destroy(), SECOND).unref();
  socket.on("error", () => {});
  socket.on("data", (chunk) => {
    text += chunk;
    if (text.length > MAX_REQUEST_BYTES) socket.destroy();
    else if (checkJson(text, shutdownSchema).value) process.kill(process.pid, "SIGTERM");
  });
}

/** Listens at `path` for as long as this process lasts, replacing a dead runner's socket. */
export async function listen(path: string): Promise<void> {
  makeDirectory(dirname(path));
  if (lstatSync(dirname(path)).uid !== process.getuid?.()) {
    throw new Failure(`Cannot listen in "${dirname(path)}": it belongs to another user`);
  }
  removeFile(path);
  await new Promise<void>((resolve, reject) => createServer(serve).on("error", reject).listen(path, resolve));
  chmodSync(path, 0o600);
}

/** Connects to the runner at `target` within a second, and with `isPoke` asks for a cue. Gives the problem, if there is one. */
export async function callRunner(target: string, isPoke = false): Promise<string | undefined> {
  if (!target.startsWith(`${TARGET_PREFIX}/`)) return `the wake target is not "${TARGET_PREFIX}" and an absolute path`;
  const socket = connect({ path: target.slice(TARGET_PREFIX.length) });
  const problem = await new Promise<string | undefined>((resolve) => {
    setTimeout(resolve, SECOND, "the runner does not answer").unref();
    socket.on("error", (error) => resolve(`the runner does not answer: ${describeError(error)}`));
    socket.on("connect", () => socket.end(isPoke ? WAKE_REQUEST : "", () => resolve(undefined)));
  });
  socket.destroy();
  return problem;
}
