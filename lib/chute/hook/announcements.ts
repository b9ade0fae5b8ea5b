/** What `chute hook` tells the model. */
import { counted, fenced, oneLine } from "../../display.ts";
import { invocation } from "../../executables.ts";
import type { InboxEntry } from "../mail/inbox.ts";
import { peekMessages } from "../mail/standing.ts";

const PEERS_NAMED = 8;
const MESSAGES_NAMED = 8;

/** How to use chute, said once to an agent that has `peers`. */
export function introduction(id: string, peers: string[], env: NodeJS.ProcessEnv): string {
  const others = peers.length > PEERS_NAMED ? ` and ${peers.length - PEERS_NAMED} more` : "";
  const typed = invocation("chute", env);
  return [
    `[chute] You are "${id}" and can exchange mail with other agents: ${peers.slice(0, PEERS_NAMED).join(", ")}${others}.`,
    'Read: chute check. Write: chute send --to ID --task "SUBJECT" --body "TEXT", with --ask if you need an answer.',
    'Settle an ask before you finish: chute reply MESSAGE --body "TEXT", or chute defer MESSAGE --reason "WHY".',
    "You are told of new mail, so do not poll. See who is here: chute status.",
    ...(typed === "chute" ? [] : [`"chute" is not on PATH; type this for it: ${typed}`]),
  ].join("\n");
}

/** The senders and subjects of `fresh` mail, never a body. `canCheck` is false if the agent may be unable to write the pool. */
export function announcement(id: string, fresh: InboxEntry[], canCheck: boolean): string {
  const lines = peekMessages(id, fresh.slice(0, MESSAGES_NAMED)).messages.map(
    ({ from, task, replyRequired }) =>
      `${from}${replyRequired ? " asks" : ""}: ${oneLine(task, 120) || "(no subject)"}`,
  );
  const otherwise = canCheck ? "" : ' If that is refused, "chute pending --show-body" shows it.';
  const headline = `[chute] ${counted(fresh.length, "new message")}: run "chute check".${otherwise}`;
  return lines.length > 0 ? `${headline}\n${fenced("senders and subjects", lines.join("\n"))}` : headline;
}

export function refusal(reasons: string[]): string {
  return ["[chute] Before you finish:", ...reasons].join("\n- ");
}
