/**
 * `installed.json`: what `install` added to the user's files beside hooks, so that `uninstall` takes out nothing that the
 * user had already. It lies with the shims, outside the folder that sandboxed agents can write.
 */

import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { FRONT_DOOR } from "../agents/home.ts";
import { readDisposableJson } from "../base/files.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { type Plan, planEdit } from "../install/plan.ts";

const installedSchema = schema((z) => {
  const [text, texts] = [z.string(), z.array(z.string())];
  const setting = z.union([
    z.object({ file: text, list: texts, values: texts }),
    z.object({ file: text, key: texts, value: z.unknown(), replace: z.optional(text) }),
    z.object({ file: text, content: text }),
  ]);
  return z.object({
    v: z.literal(1),
    hosts: z.record(text, z.array(setting)),
    /** Where each client kept its settings. A user with two accounts installs twice, under different variables. */
    user_folders: z._default(z.record(text, texts), {}),
    profiles: texts,
    /** The folders that were made for our files. */
    folders: z._default(texts, []),
  });
});
export type Installed = Parsed<typeof installedSchema>;

export function dataPath(name: string, env: NodeJS.ProcessEnv): string {
  return resolve(env.XDG_DATA_HOME || join(homedir(), ".local", "share"), FRONT_DOOR, name);
}

export function shimFolder(env: NodeJS.ProcessEnv): string {
  return dataPath("bin", env);
}

export function readInstalled(env: NodeJS.ProcessEnv): Installed {
  const stored = readDisposableJson(dataPath("installed.json", env), installedSchema);
  return stored ?? { v: 1, hosts: {}, user_folders: {}, profiles: [], folders: [] };
}

export function planInstalled(plan: Plan, installed: Installed, env: NodeJS.ProcessEnv): void {
  const text = Object.keys(installed.hosts).length > 0 ? `${JSON.stringify(installed, null, 2)}\n` : undefined;
  planEdit(plan, dataPath("installed.json", env), () => text, { mode: 0o600, ownsFolder: true });
}
