import { parseLine } from "../../base/shell-runs.ts";
import { askBranch, git } from "../git.ts";
import { type GitCall, gitCallOf } from "../git-calls.ts";
import { isKnownCommand } from "./git-kinds.ts";

const MAX_ALIAS_DEPTH = 3;

type Config = Map<string, string>;

function readConfig(root: string, call: GitCall): Config {
  const stored = git(root, ["config", "--list", "-z"]).split("\0");
  const pairs = [...stored.map((entry) => entry.split(/\n(.*)/s)), ...call.config.map((text) => text.split(/=(.*)/s))];
  return new Map(pairs.map(([key = "", value = "true"]) => [key.toLowerCase(), value]));
}

function isOn(value: string | undefined): boolean {
  return value !== undefined && !/^(false|no|off|0|)$/i.test(value);
}

function stashesFirst({ subcommand, args }: GitCall, config: Config, branch: () => string | undefined): boolean {
  const has = (option: RegExp) => args.some(({ text }) => option.test(text));
  if (has(/^--(no-autostash|continue|abort|skip|quit|edit-todo|show-current-patch)$/)) return false;
  if (subcommand === "merge" || subcommand === "rebase") return isOn(config.get(`${subcommand}.autostash`));
  if (subcommand !== "pull") return false;
  const isSetToRebase = () => isOn(config.get(`branch.${branch()?.toLowerCase()}.rebase`) ?? config.get("pull.rebase"));
  const rebases = !has(/^--(no-rebase|rebase=false)$/) && (has(/^(-r|--rebase)/) || isSetToRebase());
  return isOn(config.get("pull.autostash") ?? config.get(rebases ? "rebase.autostash" : "merge.autostash"));
}

function applyConfig(call: GitCall, root: string, config: Config, depth: number): GitCall[] {
  const withOption = (text: string) => [{ ...call, args: [{ text, isGlob: false }, ...call.args] }];
  if (stashesFirst(call, config, () => askBranch(root))) return withOption("--autostash");
  if (call.subcommand === "clean" && !isOn(config.get("clean.requireforce") ?? "true")) return withOption("--force");
  const alias = isKnownCommand(call) ? undefined : config.get(`alias.${call.subcommand.toLowerCase()}`);
  if (!alias || depth >= MAX_ALIAS_DEPTH) return [call];

  // Git runs an alias that starts with `!` as a shell line, from the top of the checkout.
  const [line, cwd] = alias.startsWith("!") ? [alias.slice(1), root] : [`git ${alias}`, call.cwd];
  const calls = parseLine(line, cwd).runs.flatMap((run) => gitCallOf(run) ?? []);
  return calls.flatMap((inner) => {
    const args = inner === calls.at(-1) ? [...inner.args, ...call.args] : inner.args;
    return applyConfig(
      { ...inner, args, isOverridden: call.isOverridden, isAstray: call.isAstray || inner.isAstray },
      root,
      config,
      depth + 1,
    );
  });
}

/** The commands that `call` comes down to in the checkout at `root`, with nothing left to settings. */
export function spellOut(call: GitCall, root: string): GitCall[] {
  return applyConfig(call, root, readConfig(root, call), 0);
}
