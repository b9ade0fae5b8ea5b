/** Carries the channels and one repository's mail in one process. */

import { topFolderOf, whereIs } from "../agents/place.ts";
import { currentFolder } from "../base/checkout.ts";
import { printDiagnostic } from "../base/output.ts";
import { slugOf } from "../chute/agents/identity.ts";
import { choiceFromEnv, ensureHomePool, findPool } from "../chute/pool/discovery.ts";
import { chuteLink } from "../chute/relay/mapping.ts";
import { commsLink } from "../comms/relay.ts";
import { checkChannelName, locateStore } from "../comms/store.ts";
import type { RelayOptions } from "../relay/link.ts";
import { runRelay } from "../relay/relay.ts";

export async function relayAll(options: RelayOptions & { pool?: string; channel: string[] }, env: NodeJS.ProcessEnv) {
  const place = whereIs(currentFolder());
  const found = findPool(choiceFromEnv(env));
  const pool = found ?? (place.repository || options.pool ? ensureHomePool(place) : undefined);
  // Clones of one repository are mostly called alike, which saves agreeing on a name.
  const name = options.pool ?? slugOf(topFolderOf(place).replace(/\.git$/, "")) ?? "repository";
  const channels = commsLink(locateStore(env), options.channel.map(checkChannelName));
  const mail = pool && chuteLink(pool, name, env);
  printDiagnostic(
    mail
      ? `Relaying channels, and this repository's mail as the pool "${name}".`
      : "Relaying channels only: mail belongs to a repository, and this is none.",
  );
  await Promise.all([runRelay(channels, options), mail && runRelay(mail, options)]);
}
