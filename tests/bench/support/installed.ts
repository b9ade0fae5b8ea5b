/** Runs hooks as a client would: by the shell lines in its settings. */
const isSilent = ({ exitCode, stdout }) => exitCode === 0 && stdout === "";

/** The blocking hooks that Claude Code would run for `agent` at `moment`, as commands for `timeInTurn`. */
export function installedHooks(team, agent, moment, fields = {}, check = isSilent) {
  const stdin = agent.payload(moment, fields);
  const groups = team.readJson("home/.claude/settings.json").hooks[JSON.parse(stdin).hook_event_name] ?? [];
  const hooks = groups
    .filter(({ matcher = "" }) => new RegExp(`^(${matcher || ".*"})$`).test(fields.tool_name ?? ""))
    .flatMap((group) => group.hooks);
  return hooks
    .filter(({ asyncRewake }) => !asyncRewake)
    .map(({ command }) => ({
      words: ["/bin/sh", "-c", command],
      cwd: agent.cwd,
      env: { ...team.env, ...agent.shellEnv() },
      stdin,
      check,
    }));
}

/** The floor as a hook: started by a shell, as a client starts every hook. */
export function emptyHook({ words: [path] }) {
  return { words: ["/bin/sh", "-c", `exec ${path}`] };
}
