/** How each real client is set up to run offline with no first-run dialog, and how it is started. */
import { appendFileSync, existsSync, mkdirSync } from "node:fs";
import { parseJsonText } from "../../../lib/install/json-text.ts";
import { SCRATCH } from "./isolation.ts";

const KEY = "made-up-key";

function mergeJson(sandbox, path, change) {
  const current = existsSync(sandbox.path(path)) ? sandbox.readJson(path) : {};
  sandbox.write(path, JSON.stringify({ ...current, ...change(current) }, null, 2));
}

/** Adds a table to Codex's configuration, unless it is there. */
export function addCodexTable(sandbox, header, line) {
  const path = sandbox.path("home/.codex/config.toml");
  if (!sandbox.read(path).includes(`[${header}]`)) appendFileSync(path, `\n[${header}]\n${line}\n`);
}

const claude = {
  configure: (sandbox) =>
    mergeJson(sandbox, "home/.claude.json", () => ({
      hasCompletedOnboarding: true,
      customApiKeyResponses: { approved: [KEY] },
    })),
  trustFolder: (sandbox, folder) =>
    mergeJson(sandbox, "home/.claude.json", ({ projects }) => ({
      projects: { ...projects, [folder]: { ...projects?.[folder], hasTrustDialogAccepted: true } },
    })),
  env: (url) => ({
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_API_KEY: KEY,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    DISABLE_TELEMETRY: "1",
    DISABLE_ERROR_REPORTING: "1",
    DISABLE_AUTOUPDATER: "1",
  }),
  headless: (prompt) => ["-p", prompt, ...claude.interactive({})],
  interactive: ({ asks }) =>
    asks ? ["--permission-mode", "manual"] : ["--allowedTools", "Bash", "--permission-mode", "acceptEdits"],
  ready: /^❯/m,
};

const codex = {
  configure: (sandbox, url) =>
    sandbox.write(
      "home/.codex/config.toml",
      `model = "gpt-6.3-astra"
model_provider = "mock"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[features]
daemon_updates = false
remote_plugin = false
apps = false

[model_providers.mock]
name = "mock"
base_url = "${url}/v1"
wire_api = "responses"
env_key = "MOCK_API_KEY"
`,
    ),
  trustFolder: (sandbox, folder) =>
    addCodexTable(sandbox, `projects.${JSON.stringify(folder)}`, 'trust_level = "trusted"'),
  env: () => ({ MOCK_API_KEY: KEY }),
  headless: (prompt) => ["exec", prompt],
  interactive: ({ asks, daemon }) => [
    ...(daemon ? [] : ["--no-daemon"]),
    ...(asks ? ["-s", "read-only", "-a", "on-request"] : []),
  ],
  ready: /^›[\s\S]*gpt-6/im,
};

const gemini = {
  configure: (sandbox) =>
    mergeJson(sandbox, "home/.gemini/settings.json", () => ({
      security: { auth: { selectedType: "gemini-api-key" } },
      model: { name: "gemini-2.5-pro" },
      privacy: { usageStatisticsEnabled: false },
      telemetry: { enabled: false },
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
    })),
  trustFolder: (sandbox, folder) =>
    mergeJson(sandbox, "home/.gemini/trustedFolders.json", () => ({ [folder]: "TRUST_FOLDER" })),
  env: (url) => ({ GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: KEY }),
  headless: (prompt) => [...gemini.interactive({}), "-p", prompt],
  interactive: ({ asks }) => (asks ? [] : ["--approval-mode", "yolo"]),
  ready: /Type your message/,
};

const copilot = {
  configure: (sandbox) => mergeJson(sandbox, "home/.copilot/settings.json", () => ({ banner: "never" })),
  trustFolder(sandbox, folder) {
    const path = "home/.copilot/config.json";
    // It heads the file with comments when it rewrites it.
    const config = existsSync(sandbox.path(path)) ? parseJsonText(sandbox.read(path)) : {};
    sandbox.write(path, JSON.stringify({ ...config, trustedFolders: [config.trustedFolders ?? [], folder].flat() }));
  },
  env: (url) => ({
    COPILOT_PROVIDER_BASE_URL: `${url}/v1`,
    COPILOT_PROVIDER_API_KEY: KEY,
    COPILOT_MODEL: "gpt-4.1",
    COPILOT_OFFLINE: "true",
    // It takes seconds to unpack itself, so one run's tests share the result.
    XDG_CACHE_HOME: `${SCRATCH}/copilot-cache`,
  }),
  headless: (prompt) => ["--allow-all-tools", "-p", prompt],
  interactive: ({ asks }) => (asks ? [] : ["--allow-all-tools"]),
  ready: /\/ commands/,
};

const opencode = {
  configure(sandbox) {
    const options = { baseURL: "{env:MOCK_URL}", apiKey: KEY };
    mergeJson(sandbox, "home/.config/opencode/opencode.json", () => ({
      $schema: "https://opencode.ai/config.json",
      provider: { mock: { npm: "@ai-sdk/openai-compatible", options, models: { mock: {} } } },
      model: "mock/mock",
      autoupdate: false,
    }));
    // Otherwise it waits for the registry before it loads a plugin.
    const packages = { "": { dependencies: { "@opencode-ai/plugin": "*" } } };
    sandbox.write("home/.config/opencode/package-lock.json", JSON.stringify({ packages }));
    mkdirSync(sandbox.path("home/.config/opencode/node_modules"));
  },
  trustFolder() {},
  env: (url) => ({ MOCK_URL: `${url}/v1`, OPENCODE_DISABLE_MODELS_FETCH: "1" }),
  headless: (prompt) => ["run", prompt],
  interactive: () => [],
  ready: /Ask anything[\s\S]*mock/,
};

const pi = {
  needsNewerNode: true,
  configure() {},
  /** The URL can only stand in a file, which it reads as it starts. */
  trustFolder: (sandbox, _, url) =>
    mergeJson(sandbox, "home/.pi/agent/models.json", () => ({
      providers: { mock: { baseUrl: `${url}/v1`, apiKey: KEY, api: "openai-completions", models: [{ id: "mock" }] } },
    })),
  env: () => ({ PI_OFFLINE: "1" }),
  headless: (prompt) => [...pi.interactive(), "-p", prompt],
  interactive: () => ["--provider", "mock", "--model", "mock"],
  ready: /escape interrupt[\s\S]*mock/,
};

const qwen = {
  needsNewerNode: true,
  configure: (sandbox) =>
    mergeJson(sandbox, "home/.qwen/settings.json", () => ({
      security: { auth: { selectedType: "openai" } },
      privacy: { usageStatisticsEnabled: false },
      general: { enableAutoUpdate: false },
      ui: { enableFollowupSuggestions: false },
      memory: { enableManagedAutoMemory: false },
    })),
  trustFolder() {},
  env: (url) => ({ OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: KEY, OPENAI_MODEL: "mock" }),
  headless: (prompt) => ["--yolo", prompt],
  interactive: ({ asks }) => ["--approval-mode", asks ? "default" : "yolo"],
  ready: /Type your message/,
};

export const CLIENTS = { claude, codex, gemini, copilot, opencode, pi, qwen };
