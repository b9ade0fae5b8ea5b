import { join } from "node:path";
import { OWN_VERSION } from "./dialect.ts";
import { readPlainFile } from "./plain-file.ts";
import { type Pool, PROTOCOL_FILE } from "./pool.ts";

/**
 * The `v` for a new agent. One for which `AGENTCHUTE_BIN` has chute stand in behind the hooks of 0.3.5 is still told to
 * read with that release, which would set the newer names aside.
 */
export function versionForNewcomer({ controlRepo }: Pool, env: NodeJS.ProcessEnv): string {
  if (!env.AGENTCHUTE_BIN || env.AGENTCHUTE_SERVE_TOKEN) return OWN_VERSION;
  const isLaterPool = readPlainFile(join(controlRepo, PROTOCOL_FILE))?.value?.includes("<!-- agentchute-spec");
  return isLaterPool ? OWN_VERSION : "";
}
