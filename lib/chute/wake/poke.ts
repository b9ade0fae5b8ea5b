/** Tells an agent on this host that it has mail, by the route that its registration names. */
import { connect } from "node:net";
import { Failure } from "../../errors.ts";
import { SECOND } from "../../time.ts";
import type { Pool } from "../pool.ts";
import { isOnThisHost, type Registration } from "../registration.ts";

function pokeRunner(path: string): Promise<void> {
  return new Promise((resolve, reject) => {
    const socket = connect(path, () => socket.end('{"op":"wake","reason":"new_mail"}\n', resolve));
    socket.on("error", reject).setTimeout(SECOND, () => socket.destroy(new Failure("the runner did not answer")));
  });
}

/** @throws {Error} If the wake was tried and failed. */
export async function poke(
  _pool: Pool,
  recipient: Registration,
  _env: NodeJS.ProcessEnv,
): Promise<{ isAttempted: boolean; result: string }> {
  const { wakeMethod, wakeTarget } = recipient;
  if (!isOnThisHost(recipient)) return { isAttempted: false, result: "skipped (recipient is on another host)" };
  if (wakeMethod !== "agentchute-run" || !wakeTarget.startsWith("unix:")) {
    throw new Failure(`no way to wake "${wakeTarget}" by "${wakeMethod}"`);
  }
  await pokeRunner(wakeTarget.slice("unix:".length));
  return { isAttempted: true, result: "ok" };
}
