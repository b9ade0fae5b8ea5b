/**
 * The desktop notifications for the person, each shown once however many processes notice its cause. `alerts/` has a
 * file for each that was raised, and `alerts/pending/` those that could not be shown, as from inside a sandbox.
 */

import { existsSync, unlinkSync } from "node:fs";
import { areAlertsOff, notifyDesktop } from "../base/desktop.ts";
import { oneLine } from "../base/display.ts";
import { succeeds } from "../base/errors.ts";
import {
  createFile,
  listDirectory,
  makeDirectory,
  readDisposableJson,
  removeIfEmpty,
  removeOld,
} from "../base/files.ts";
import { hashOf } from "../base/hash.ts";
import { schema } from "../base/schema.ts";
import { DAY, MINUTE, SECOND } from "../base/time.ts";
import { homePath } from "./home.ts";
import type { Agent } from "./record.ts";
import { trueStateOf } from "./state.ts";

const DIALOG_PATIENCE_MS = 30 * SECOND;
/** A notification that is later than this would only confuse. */
const PENDING_KEPT_MS = 10 * MINUTE;
const RAISED_KEPT_MS = 7 * DAY;

const alertSchema = schema((z) => z.object({ title: z.string(), text: z.string() }));

/** Tells the person, unless they were told under this `key` before. Never fails. */
export async function alertPerson(key: string, title: string, text: string, env: NodeJS.ProcessEnv): Promise<void> {
  const name = hashOf(key);
  if (areAlertsOff(env) || existsSync(homePath("alerts", name))) return;
  try {
    makeDirectory(homePath("alerts"));
    removeOld(homePath("alerts"), RAISED_KEPT_MS, () => true);
    if (!createFile(homePath("alerts", name), "") || (await notifyDesktop(title, text, env))) return;
    makeDirectory(homePath("alerts", "pending"));
    removeOld(homePath("alerts", "pending"), PENDING_KEPT_MS, () => true);
    createFile(homePath("alerts", "pending", `${name}.json`), JSON.stringify({ title, text: oneLine(text) }));
  } catch {
    // With no record of it, it would be shown again at every look.
  }
}

/** Gives the pending notifications their one further try. */
export async function showPendingAlerts(env: NodeJS.ProcessEnv): Promise<void> {
  const folder = homePath("alerts", "pending");
  if (areAlertsOff(env) || !existsSync(folder)) return;
  removeOld(folder, PENDING_KEPT_MS, () => true);
  for (const name of listDirectory(folder).filter((file) => file.endsWith(".json"))) {
    const alert = readDisposableJson(`${folder}/${name}`, alertSchema);
    const isOurs = succeeds(["ENOENT"], () => unlinkSync(`${folder}/${name}`));
    if (alert && isOurs) await notifyDesktop(alert.title, alert.text, env);
  }
  removeIfEmpty(folder);
}

/** Tells the person if `agent` has waited at a dialog for too long, and its client confirms that it still does. */
export async function alertOfDialog(agent: Agent, env: NodeJS.ProcessEnv): Promise<void> {
  if (areAlertsOff(env)) return;
  const { state, since, isConfirmed } = trueStateOf(agent, env);
  if (state !== "needs-you" || !isConfirmed || Math.abs(Date.now() - since) < DIALOG_PATIENCE_MS) return;
  const { name } = agent;
  await alertPerson(`dialog ${agent.id} ${since}`, `${name} needs you`, `It waits at a dialog in ${agent.root}`, env);
}
