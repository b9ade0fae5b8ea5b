/** A repository with a private tmux server, and stand-ins for the clients that `spawn` starts. */
import { existsSync } from "node:fs";
import { createTeam } from "../support/team.ts";
import { createTmux } from "../support/tmux.ts";

/** It notes how it was started in `runs/NAME`, obeys the file `mode`, joins through the hook, and stays. */
const standIn = (host, dir) => `
case "$1" in --help) exit ;; esac
id=$(date +%s)-$$; last=
for word; do case "$last" in --resume | --session) id=$word ;; esac; last=$word; done
run=${dir}/runs/\${CROSSTALK_NAME:-$id}; mkdir -p "$run"
printf '%s\\n' "$@" >"$run/args"; env >"$run/env"; pwd >"$run/cwd"
case $(cat ${dir}/mode 2>/dev/null) in
  crash) echo "Unknown model"; exit 2 ;;
  forgetful) id=new-$$ ;;
  dialog) echo "Do you trust this folder?"; read -r answer ;;
esac
export CLAUDE_PID=$$ CROSSTALK_PI_PID=$$
for event in SessionStart UserPromptSubmit; do
  printf '{"session_id":"%s","cwd":"%s","hook_event_name":"%s","source":"startup","prompt":"[crosstalk]"}' "$id" "$PWD" $event |
    crosstalk hook --host ${host} >>"$run/heard"
done
touch "$run/ready"
exec sleep 600`;

/** Use with `using`. */
export function createCrew({ clients = ["claude"], ...options } = {}) {
  const team = createTeam(options);
  const [tmux, dispose] = [createTmux(team), team[Symbol.dispose]];
  for (const host of clients) team.script(host, standIn(host, team.dir));
  return Object.assign(team, {
    tmux,
    /** How the stand-in with this name, or else session id, was started, and what its first turn heard. */
    async started(name) {
      await team.until(() => existsSync(team.path("runs", name, "ready")));
      const [args, env, cwd, heard] = ["args", "env", "cwd", "heard"].map((file) => team.read(`runs/${name}/${file}`));
      return { args: args.trimEnd().split("\n"), env, cwd: cwd.trim(), heard };
    },
    json: async (...words) => JSON.parse(await team.ok(...words, "--json")),
    agents: async () => (await team.json("status")).agents,
    branches: () => team.git("repo", "branch", "--format=%(refname:short)").trim().split("\n"),
    windows: async () => (await team.sh("tmux list-windows -a -F '#W'")).stdout.split("\n").filter(Boolean),
    /** Plays the hooks and the shell of the spawned agent `name`, beside its stand-in. */
    async inside(name) {
      const { env, cwd } = await team.started(name);
      const id = (await team.sh(`grep -l '"name":"${name}"' ${team.own}/agents/recent/*`)).stdout.match(
        /([^/]+)\.json/,
      )[1];
      const pid = team.readJson(`${team.own}/agents/recent/${id}.json`).client.split(".")[0];
      return team.agent({ id, cwd, env: { CLAUDE_PID: pid, TMUX: /^TMUX=(.*)/m.exec(env)[1] } });
    },
    [Symbol.dispose]() {
      tmux[Symbol.dispose]();
      dispose();
    },
  });
}
