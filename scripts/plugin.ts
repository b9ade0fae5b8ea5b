/** Lays out watch-hooks as a Claude Code plugin, inside a marketplace that holds only that plugin. */

import { constants, copyFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { shellCommand } from "../lib/base/launch.ts";
import { claude } from "../lib/clients/claude.ts";
import { hookGroups } from "../lib/install/hooks.ts";
import { WATCH_HOOKS_WIRING } from "../lib/watch-hooks/wiring.ts";
import { version } from "../package.json";

const NAME = "watch-hooks";
const DESCRIPTION = "Agent sessions on one repository see, message and avoid each other";
const BINARY = `"$CLAUDE_PLUGIN_ROOT/bin/${NAME}"`;

/** Writes `<outDir>/plugin` around the binary at `<outDir>/watch-hooks`, which must be built already. */
export function writePlugin(outDir: string): void {
  const root = join(outDir, "plugin");
  const write = (path: string, content: string | object) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), typeof content === "string" ? content : `${JSON.stringify(content, null, 2)}\n`);
  };
  rmSync(root, { recursive: true, force: true });

  const owner = { name: "crosstalk" };
  const plugins = [{ name: NAME, description: DESCRIPTION, source: `./${NAME}` }];
  write(".claude-plugin/marketplace.json", { name: "crosstalk", description: DESCRIPTION, owner, plugins });
  write(`${NAME}/.claude-plugin/plugin.json`, { name: NAME, version, description: DESCRIPTION, author: owner });
  const lineOf = (args: string[]) => `[ ! -e ${BINARY} ] || exec ${BINARY} ${shellCommand(args)}`;
  write(`${NAME}/hooks/hooks.json`, { hooks: hookGroups(claude, [NAME], lineOf) });
  // As skills they answer to their plain names. A plugin's commands would need its name in front.
  for (const [name, content] of Object.entries(WATCH_HOOKS_WIRING.commandFiles ?? {}))
    write(`${NAME}/skills/${name}/SKILL.md`, content);
  // Claude Code puts a plugin's bin folder on the PATH of the agent's shell.
  mkdirSync(join(root, NAME, "bin"));
  copyFileSync(join(outDir, NAME), join(root, NAME, "bin", NAME), constants.COPYFILE_FICLONE);
}
