/** The commands that wire a project to its agents' clients, poll for mail and diagnose a pool. */
import type { Command } from "../../command.ts";

export const SETUP_COMMANDS: Command[] = [];
