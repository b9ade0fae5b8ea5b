/** The lasting settings in docs/guide.md, which let each client edit and run commands with no flag and no dialog. */
import { existsSync } from "node:fs";

const SETTINGS = {
  claude: [".claude/settings.json", { permissions: { defaultMode: "acceptEdits", allow: ["Bash"] } }],
  gemini: [".gemini/settings.json", { general: { defaultApprovalMode: "auto_edit" } }],
  copilot: [".copilot/settings.json", { defaultPermissionMode: "allow-all" }],
  pi: [".pi/agent/settings.json", { defaultProvider: "mock", defaultModel: "mock" }],
  qwen: [".qwen/settings.json", { tools: { approvalMode: "yolo" } }],
};

const GEMINI_POLICY = `[[rule]]
toolName = "run_shell_command"
decision = "allow"
priority = 100
allowCommandSubstitution = true
`;

export function leaveUnattended(sandbox, host) {
  const config = "home/.codex/config.toml";
  if (host === "codex") sandbox.write(config, `approval_policy = "never"\n${sandbox.read(config)}`);
  const state = "home/.claude.json";
  if (host === "claude")
    sandbox.write(state, JSON.stringify({ ...sandbox.readJson(state), hasSeenAutoDefaultNudge: true }));
  if (host === "gemini") sandbox.write("home/.gemini/policies/unattended.toml", GEMINI_POLICY);
  if (!SETTINGS[host]) return;
  const [path, added] = [`home/${SETTINGS[host][0]}`, SETTINGS[host][1]];
  const settings = existsSync(sandbox.path(path)) ? sandbox.readJson(path) : {};
  for (const [key, value] of Object.entries(added))
    settings[key] = typeof value === "object" ? { ...settings[key], ...value } : value;
  sandbox.write(path, JSON.stringify(settings));
}

/** The checks in which the doctor foresees a dialog. */
export async function dialogsForeseen(hosts) {
  const { checks } = JSON.parse(await hosts.ok("doctor", "--json"));
  return checks.filter(({ severity }) => severity === "NOTE");
}
