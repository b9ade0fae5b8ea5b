import { Failure } from "../../base/errors.ts";
import { shellCommand } from "../../base/shell.ts";
import { readUsableRegistration } from "../agents/registration.ts";
import type { Pool } from "../pool/pool.ts";
import { wrapperNamed, wrapperOfAgent } from "../pool/vendors.ts";

/** What a run may do with nobody there to allow it. For anything more, the user's own settings decide. */
const MAIL_COMMANDS = ["boot", "check", "pending", "tasks", "reply", "defer", "send"].map((name) => `chute ${name}`);

/**
 * The shell line that starts `id` for one unattended run: `command`, or else its vendor's client with a fixed prompt.
 *
 * @throws {Failure} If there is neither.
 */
export function launchCommand(
  pool: Pool | undefined,
  id: string,
  choice: { command?: string; vendor?: string },
): string {
  if (choice.command) return choice.command;
  const vendor = choice.vendor ?? (pool && readUsableRegistration(pool, id)?.vendor);
  const wrapper = wrapperNamed(vendor) ?? wrapperOfAgent(id);
  if (!wrapper?.oneShot)
    throw new Failure(`Cannot tell how to start "${id}": give --command, or --vendor anthropic, openai or google`);
  const prompt =
    `[chute] You are the agent ${id}. Run "chute boot --as ${id} --vendor ${wrapper.vendor}", then "chute check --as ${id}" ` +
    'until no mail is left. Settle each reply that you owe with "chute reply" or "chute defer".';
  return `${wrapper.oneShot} ${shellCommand([prompt, ...(wrapper.allowOnce?.(MAIL_COMMANDS) ?? [])])}`;
}
