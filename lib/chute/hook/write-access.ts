/** Whether an agent's own commands can write the pool. Hooks run outside Codex's sandbox, so they cannot simply try. */
import { accessSync, constants } from "node:fs";
import { foldersUpFrom, realPath } from "../../checkout.ts";
import { isRefusal } from "../../errors.ts";
import { isWritableRoot } from "../../hosts/codex-roots.ts";
import type { HookEvent } from "../../hosts/event.ts";
import type { Own } from "../agents/sessions.ts";
import { inboxDir, type Pool } from "../pool/pool.ts";

/** Why `chute check` would fail in the session of `event`, with the remedy. What has been seen outranks the settings. */
export function whyCannotCheck(pool: Pool, event: HookEvent, own: Own, env: NodeJS.ProcessEnv): string | undefined {
  try {
    accessSync(inboxDir(pool, own.id), constants.W_OK);
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return `"${inboxDir(pool, own.id)}" cannot be written; check its owner and mode`;
  }
  if (event.host !== "codex" || own.can_write) return undefined;
  const open = [event.cwd, "/tmp", env.TMPDIR || "/tmp"].map(realPath);
  const isOpen = (folder: string) => open.includes(realPath(folder)) || isWritableRoot(folder, env);
  if (own.can_write === undefined && foldersUpFrom(pool.loopDir).some(isOpen)) return undefined;
  return `Codex's sandbox cannot write "${pool.loopDir}"; run "chute setup --writable-root" and restart Codex`;
}
