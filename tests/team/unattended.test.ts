/** What the doctor says would stop an agent that nobody watches. tests/real-clients has the settings that it accepts at work. */
import { expect, test } from "bun:test";
import { createTeam } from "../support/team.ts";

async function checkOf(team, host, cwd = "repo") {
  const { exitCode, stdout } = await team.run("crosstalk", ["doctor", "--json"], { cwd });
  expect(exitCode).toBe(0);
  return JSON.parse(stdout).checks.find(({ name }) => name === `${host}_unattended`);
}

const [FOLDER, HOOKS, MODE, EDIT, COMMAND] = ["this repository", "our hooks", "default mode", "an edit", "a command"];
const SHELL_RULE = '[[rule]]\ntoolName = "run_shell_command"\ndecision = "allow"\nallowCommandSubstitution = true\n';

/** For each client: files that are written in turn, each with what it would then ask about. REPO is the checkout. */
const STEPS = {
  claude: [
    ["repo/.claude/settings.json", '{"permissions": {"allow": ["Bash(ls:*)"]}}', [FOLDER, EDIT, COMMAND]],
    ["home/.claude.json", '{"projects": {"REPO": {"hasTrustDialogAccepted": true}}}', [EDIT, COMMAND]],
    ["repo/.claude/settings.json", '{"permissions": {"allow": ["Bash"], "defaultMode": "acceptEdits"}}', []],
    ["repo/.claude/settings.local.json", '{"permissions": {"defaultMode": "plan"}}', [EDIT]],
  ],
  codex: [
    ["repo/.codex/config.toml", 'sandbox_mode = "read-only"', [FOLDER, HOOKS, EDIT, COMMAND]],
    ["repo/.codex/config.toml", 'approval_policy = "never"', [FOLDER, HOOKS]],
  ],
  gemini: [
    ["home/.gemini/policies/some.toml", `${SHELL_RULE}commandPrefix = "git"`, [FOLDER, EDIT, COMMAND]],
    ["home/.gemini/policies/all.toml", SHELL_RULE, [FOLDER, EDIT]],
    ["home/.gemini/trustedFolders.json", '{"REPO": "TRUST_FOLDER"}', [EDIT]],
    ["repo/.gemini/settings.json", '{"general": {"defaultApprovalMode": "auto_edit"}}', []],
  ],
  copilot: [
    ["home/.copilot/config.json", '{"trustedFolders": ["REPO-other"]}', [FOLDER, EDIT, COMMAND]],
    ["home/.copilot/config.json", '// Its own\n{"trustedFolders": ["REPO"]}', [EDIT, COMMAND]],
    ["home/.copilot/settings.json", '{"defaultPermissionMode": "allow-all"}', []],
  ],
  opencode: [
    ["repo/opencode.json", "{}", []],
    ["home/.config/opencode/opencode.jsonc", '{"permission": "ask"}', [EDIT, COMMAND]],
    ["repo/opencode.json", '{"permission": {"edit": "allow", "bash": {"git *": "allow"}}}', [COMMAND]],
  ],
  pi: [
    ["home/.pi/agent/trust.json", "{}", []],
    ["repo/.pi/settings.json", "{}", [FOLDER]],
    ["home/.pi/agent/trust.json", '{"REPO": true}', []],
  ],
  qwen: [
    ["repo/.qwen/settings.json", '{"tools": {"approvalMode": "auto-edit"}}', [COMMAND]],
    ["repo/.qwen/settings.json", '{"security": {"folderTrust": {"enabled": true}}}', [FOLDER, EDIT, COMMAND]],
    ["home/.qwen/trustedFolders.json", '{"REPO": "TRUST_FOLDER"}', [FOLDER, EDIT, COMMAND]],
    ["home/.qwen/trustedFolders.json", '{"REPO": "TRUST_PARENT"}', [EDIT, COMMAND]],
  ],
};

test.each(Object.entries(STEPS))(
  "the doctor notes what %s would ask, and fails for none of it",
  async (host, steps) => {
    using team = createTeam();
    await team.ok("install", "--yes", "--host", host);
    for (const [path, text, asked] of steps) {
      team.write(path, text.replaceAll("REPO", team.repo));
      const { severity, message, fix } = await checkOf(team, host);
      const named = [FOLDER, HOOKS, MODE, EDIT, COMMAND].filter((words) => message.includes(words));
      expect([severity, named, Boolean(fix)], text).toEqual([asked[0] ? "NOTE" : "OK", asked, asked.length > 0]);
    }
  },
);

test("it notes that Claude Code offers its auto mode, once, to a user who has set another", async () => {
  using team = createTeam();
  team.write("home/.claude/settings.json", '{"permissions": {"defaultMode": "acceptEdits"}}');
  await team.ok("install", "--yes", "--host", "claude");
  expect((await checkOf(team, "claude")).message).toContain(MODE);
  team.write("home/.claude.json", '{"hasSeenAutoDefaultNudge": true}');
  expect((await checkOf(team, "claude")).message).not.toContain(MODE);
});

test("in a worktree it names the main checkout, and a file that it cannot read fails nothing", async () => {
  using team = createTeam();
  await team.ok("install", "--yes", "--host", "claude");
  team.git("repo", "worktree", "add", "-q", "../feature");
  expect((await checkOf(team, "claude", "feature")).fix).toContain(`"${team.repo}".hasTrustDialogAccepted`);
  team.write("home/.claude.json", "{ half");
  expect(await checkOf(team, "claude")).toMatchObject({
    severity: "SKIP",
    message: expect.stringContaining(".claude.json"),
  });
});
