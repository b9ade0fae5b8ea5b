/** How each real client is set up to run offline with no first-run dialog, and how it is started. */
import { appendFileSync, existsSync } from "node:fs";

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

export const CLIENTS = { claude, codex, gemini };
