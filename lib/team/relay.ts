/** Carries the channels and one repository's mail in one process. */

import { basename } from "node:path";
import { teamOf, whereIs } from "../agents/place.ts";
import { currentFolder } from "../base/checkout.ts";
import { printDiagnostic } from "../base/output.ts";
import { choiceFromEnv, ensureHomePool, findPool } from "../chute/pool/discovery.ts";
import { chuteLink } from "../chute/relay/mapping.ts";
import { commsLink } from "../comms/relay.ts";
import { checkChannelName, locateStore } from "../comms/store.ts";
import type { RelayOptions } from "../relay/link.ts";
import { runRelay } from "../relay/relay.ts";

/** Clones of one repository are mostly called alike, which saves agreeing on a name. */
function usualPoolName(repository: string): string {
  const folder = basename(repository.replace(/\/\.(git|bare)$|\.git$/, ""));
  return (
    folder
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join("-") ?? "repository"
  );
}

export async function relayAll(options: RelayOptions & { pool?: string; channel: string[] }, env: NodeJS.ProcessEnv) {
  const place = whereIs(currentFolder());
  const found = findPool(choiceFromEnv(env));
  const pool = found ?? (place.repository || options.pool ? ensureHomePool(place) : undefined);
  const name = options.pool ?? usualPoolName(teamOf(place));
  const channels = commsLink(locateStore(env), options.channel.map(checkChannelName));
  const mail = pool && chuteLink(pool, name, env);
  printDiagnostic(
    mail
      ? `Relaying channels, and this repository's mail as the pool "${name}".`
      : "Relaying channels only: mail belongs to a repository, and this is none.",
  );
  await Promise.all([runRelay(channels, options), mail && runRelay(mail, options)]);
}
