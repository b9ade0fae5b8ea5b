/** The ways in which each client can be told to run none of our hooks. */

import { dirname, join } from "node:path";
import { findCheckout, isWithin } from "../base/checkout.ts";
import { platform } from "../base/platform.ts";
import { programsOfHook } from "../clients/all.ts";
import type { Host } from "../clients/host.ts";
import { blocker, type Finding, warning } from "./finding.ts";
import { parseSettings, valueIn } from "./settings.ts";

interface Switches {
  /** Its settings in the user's folder and in a project's, and then an administrator's. A later file overrides an earlier. */
  user?: string[];
  project?: string[];
  managed?: string[];
  /** Dotted keys, each with the value that switches hooks off, or a test for that. */
  keys?: Record<string, boolean | ((value: unknown) => boolean)>;
  variables?: string[];
}

const SETTINGS = ["settings.json", "settings.local.json"];
const listsOne = (isOurs: (item: string) => boolean) => (list: unknown) => [list].flat().map(String).some(isOurs);

const SWITCHES: Record<string, Switches> = {
  claude: {
    project: SETTINGS,
    managed: [join(platform.managedFolder("claude-code", "ClaudeCode"), "managed-settings.json")],
    keys: { disableAllHooks: true, allowManagedHooksOnly: true },
    variables: ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"],
  },
  codex: {
    user: ["config.toml"],
    project: ["config.toml"],
    managed: ["/etc/codex/managed_config.toml", "/etc/codex/requirements.toml"],
    keys: { "features.hooks": false, "features.codex_hooks": false, allow_managed_hooks_only: true },
  },
  gemini: {
    managed: [join(platform.managedFolder("gemini-cli", "GeminiCli"), "settings.json")],
    keys: { "hooksConfig.enabled": false, "hooksConfig.disabled": listsOne((line) => programsOfHook(line).length > 0) },
    variables: ["GEMINI_RESTRICTED_MODE"],
  },
  copilot: {
    user: [],
    project: ["../.claude", "copilot"].flatMap((folder) => SETTINGS.map((name) => join(folder, name))),
    keys: { disableAllHooks: true },
  },
  opencode: { variables: ["OPENCODE_PURE"] },
  pi: { project: [], keys: { extensions: listsOne((pattern) => /^[-!].*crosstalk/.test(pattern)) } },
  qwen: { keys: { disableAllHooks: true }, variables: ["QWEN_CODE_SIMPLE", "QWEN_CODE_SAFE_MODE"] },
};

/** Gemini CLI goes by the longest rule that covers `folder`, and runs not even the user's hooks without trust. */
function whyGeminiDistrusts(host: Host, folder: string, env: NodeJS.ProcessEnv): Finding | undefined {
  const settings = parseSettings(join(host.userFolder(env), "settings.json"));
  const rules = parseSettings(env.GEMINI_CLI_TRUSTED_FOLDERS_PATH || join(host.userFolder(env), "trustedFolders.json"));
  const [, level = "DO_NOT_TRUST"] =
    Object.entries(rules)
      .sort(([a], [b]) => b.length - a.length)
      .find(([path, kind]) => isWithin(folder, kind === "TRUST_PARENT" ? dirname(path) : path)) ?? [];
  const isTrusted = level !== "DO_NOT_TRUST" || valueIn(settings, ["security", "folderTrust", "enabled"]) === false;
  if (env.GEMINI_CLI_TRUST_WORKSPACE ? env.GEMINI_CLI_TRUST_WORKSPACE === "true" : isTrusted) return undefined;
  return warning(
    `${host.title} does not trust ${folder}, and runs no hooks there`,
    "start it there, and trust the folder",
  );
}

/** Codex notes under each hook's place whether the user has switched it off in `/hooks`. */
function whyCodexSkips(host: Host, env: NodeJS.ProcessEnv): Finding | undefined {
  const [config = "", file = ""] = ["config.toml", host.hooksFile].map((name) => join(host.userFolder(env), name));
  for (const [place, state] of Object.entries(Object(valueIn(parseSettings(config), ["hooks", "state"])))) {
    const [event = "", group = "", index = ""] = place.slice(file.length + 1).split(":");
    if (!place.startsWith(`${file}:`) || Object(state).enabled !== false) continue;
    const name = event.replace(/(?:^|_)(.)/g, (_, letter) => letter.toUpperCase());
    const line = valueIn(parseSettings(file), ["hooks", name, group, "hooks", index, "command"]);
    if (programsOfHook(String(line)).length > 0)
      return blocker(`${config} switches off our hook for ${name}`, `switch it on under /hooks in ${host.title}`);
  }
  return undefined;
}

/** Why `host` would not run our hooks if it were started in `folder`, or without one, wherever it were started. */
export function whyHooksOff(host: Host, folder: string | undefined, env: NodeJS.ProcessEnv): Finding | undefined {
  const usual = ["settings.json"];
  const { user = usual, project = usual, managed = [], keys = {}, variables = [] } = SWITCHES[host.name] ?? {};
  const variable = variables.find((name) => /^(1|true|yes|on)$/i.test(env[name] ?? ""));
  if (variable) return blocker(`${variable} turns our hooks off in this shell`, `unset ${variable}`);

  const roots = folder ? [findCheckout(folder)?.root ?? folder, folder] : [];
  const files = [
    ...user.map((name) => join(host.userFolder(env), name)),
    ...roots.flatMap((root) => project.map((name) => join(root, host.projectFolder, name))),
    ...managed,
  ];
  for (const [key, off] of Object.entries(keys)) {
    // Only an administrator can allow none but their own.
    const set = (/managed/i.test(key) ? managed : files).map((file) => ({
      file,
      value: valueIn(parseSettings(file), key.split(".")),
    }));
    // Lists are merged, and not overridden.
    const found = set.findLast(({ value }) => (typeof off === "function" ? off(value) : value !== undefined));
    if (found && (typeof off === "function" || found.value === off))
      return blocker(`"${key}" in ${found.file} turns our hooks off`, "take that out");
  }
  if (host.name === "codex") return whyCodexSkips(host, env);
  return host.name === "gemini" && folder ? whyGeminiDistrusts(host, folder, env) : undefined;
}
