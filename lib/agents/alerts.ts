/**
 * The notifications for the person, each shown once however many processes notice its cause. `alerts/` has a
 * file for each that was raised, and `alerts/pending/` those that could not be shown, as from inside a sandbox.
 */

import { existsSync, unlinkSync } from "node:fs";
import { areAlertsOff, notifyDesktop, runNotifier } from "../base/desktop.ts";
import { oneLine, safeJson } from "../base/display.ts";
import { succeeds } from "../base/errors.ts";
import { createFile, listJson, readDisposableJson, removeIfEmpty, removeOld } from "../base/files.ts";
import { hashOf } from "../base/hash.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { withoutCredentials } from "../base/secrets.ts";
import { DAY, MINUTE, SECOND } from "../base/time.ts";
import { homePath } from "./home.ts";
import type { Agent } from "./record.ts";
import { trueStateOf } from "./state.ts";
import { describeStop } from "./stop.ts";

const DIALOG_PATIENCE_MS = 30 * SECOND;
/** A notification that is later than this would only confuse. */
const PENDING_KEPT_MS = 10 * MINUTE;
const RAISED_KEPT_MS = 7 * DAY;

/** Runs the person's command in a process group that ends after ten seconds, whether or not we are still there. */
const BOUNDED = '(sleep 10; kill -s KILL 0) & exec /bin/sh -c "$CROSSTALK_NOTIFY"';

const alertSchema = schema((z) => {
  const text = z.string();
  return z.object({ title: text, text, kind: z.optional(text), agent: z.optional(text) });
});
type Alert = Parsed<typeof alertSchema>;

/** Says whether that seems to have worked. */
async function show({ title, text, kind, agent }: Alert, env: NodeJS.ProcessEnv): Promise<boolean> {
  if (!env.CROSSTALK_NOTIFY?.trim()) return notifyDesktop(title, text, env);
  const line = safeJson({ kind, agent: agent ?? null, text: withoutCredentials(`${title}: ${text}`) });
  return (await runNotifier(["/bin/sh", "-c", BOUNDED], env, SECOND, `${line}\n`)) === "shown";
}

/** Tells the person, unless they were told under this `key` before. Its first word is the default `kind`. Never fails. */
export async function alertPerson(
  key: string,
  title: string,
  text: string,
  env: NodeJS.ProcessEnv,
  about: Pick<Alert, "kind" | "agent"> = {},
): Promise<void> {
  const [name, alert] = [hashOf(key), { title, text: oneLine(text, 1000), kind: key.split(" ")[0], ...about }];
  if (areAlertsOff(env) || existsSync(homePath("alerts", name))) return;
  try {
    removeOld(homePath("alerts"), RAISED_KEPT_MS);
    if (!createFile(homePath("alerts", name), "") || (await show(alert, env))) return;
    removeOld(homePath("alerts", "pending"), PENDING_KEPT_MS);
    createFile(homePath("alerts", "pending", `${name}.json`), JSON.stringify(alert));
  } catch {
    // With no record of it, it would be shown again at every look.
  }
}

/** Gives the pending notifications their one further try. */
export async function showPendingAlerts(env: NodeJS.ProcessEnv): Promise<void> {
  const folder = homePath("alerts", "pending");
  if (areAlertsOff(env) || !existsSync(folder)) return;
  removeOld(folder, PENDING_KEPT_MS);
  for (const path of listJson(folder)) {
    const alert = readDisposableJson(path, alertSchema);
    const isOurs = succeeds(["ENOENT"], () => unlinkSync(path));
    if (alert && isOurs) await show(alert, env);
  }
  removeIfEmpty(folder);
}

/** Tells the person if `agent` has waited at a dialog for too long, and its client confirms that it still does. */
export async function alertOfDialog(agent: Agent, env: NodeJS.ProcessEnv): Promise<void> {
  if (areAlertsOff(env)) return;
  const { state, since, isConfirmed } = trueStateOf(agent, env);
  if (state !== "needs-you" || !isConfirmed || Math.abs(Date.now() - since) < DIALOG_PATIENCE_MS) return;
  const { name, root, asking } = agent;
  const text = `It waits at a dialog in ${root}${asking ? `: ${asking}` : ""}`;
  await alertPerson(`dialog ${agent.id} ${since}`, `${name} needs you`, text, env, { agent: name });
}

/** An agent that has stood still `since` some time makes one notification, for its stop and all its tasks together. */
export function standstillKey(id: string, since: number): string {
  return `stalled ${id} ${since}`;
}

export async function alertOfStop({ id, name, stop }: Agent, env: NodeJS.ProcessEnv): Promise<void> {
  const about = { kind: "stopped", agent: name };
  if (stop) await alertPerson(standstillKey(id, stop.at), `${name} is ${describeStop(stop)}`, stop.text, env, about);
}
