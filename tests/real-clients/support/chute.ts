/** A repository in which `chute setup` has run, and models that handle their mail. */
import { until } from "../../support/until.ts";
import { createHosts } from "./hosts.ts";
import { say, shell } from "./steps.ts";

export const IDS = { claude: "claude-code-repo", codex: "codex-repo", gemini: "gemini-cli-repo" };

/** Use with `using`. The pool has one agent to start with, a person called dana. */
export async function createChuteHosts(...setupFlags) {
  const hosts = createHosts();
  hosts.repository();
  async function chute(...args) {
    const { exitCode, stdout, stderr } = await hosts.run("chute", args, { cwd: "repo" });
    if (exitCode !== 0) throw new Error(`chute ${args.join(" ")} failed: ${stdout}${stderr}`);
    return stdout;
  }
  await chute("setup", "--yes", "--no-profile", ...setupFlags);
  await chute("register", "--as", "dana", "--vendor", "human");
  const status = async (id) =>
    JSON.parse(await chute("status", "--json")).agents.find(({ agent_id }) => agent_id === id);

  return Object.assign(hosts, {
    chute,
    status,
    /** The PATH of a shell whose profile has the shims. */
    shimmed: { PATH: `${hosts.home}/.agentchute/bin:${hosts.env.PATH}` },
    send: (to, body, ...flags) => chute("send", "--from", "dana", "--to", to, "--body", body, ...flags),
    /** Waits until the hooks have let the turn of `id` end. Mail sent before that meets the finish gate instead. */
    resting: (id) =>
      until(
        async () => (await status(id))?.phase === "idle",
        () => `${id} to rest`,
      ),
    held(id, reason) {
      let agent = {};
      return until(
        async () => {
          agent = await status(id);
          return agent.wake_held?.includes(reason);
        },
        () => `a hold for "${reason}" in ${JSON.stringify(agent)}`,
      );
    },
  });
}

/** A model that reads its mail when it is told to, and answers each ask. */
export function handleMail({ news }) {
  const ask = /chute reply (?!MESSAGE)([\w.:-]+)/.exec(news)?.[1];
  if (ask) return shell(`chute reply ${ask} --body "The answer is $((6 * 7))"`);
  return /run (?:"|&quot;|\\")chute check|\] check inbox/.test(news) ? shell("chute check") : say("Done.");
}
