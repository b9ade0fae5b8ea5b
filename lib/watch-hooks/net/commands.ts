import type { Command } from "../../command.ts";

export const NET_COMMANDS: Command[] = [];
