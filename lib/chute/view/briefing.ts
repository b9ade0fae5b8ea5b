/** Describes an agent's mail without consuming anything: a short text for its context, or JSON. */

import { counted, fenced, headWithin, oneLine } from "../../base/display.ts";
import type { Registration } from "../agents/registration.ts";
import { type Message, referenceTo, summaryJson } from "../mail/message.ts";
import type { Obligation } from "../mail/owed.ts";
import { blockers, type MailState, peekMessages } from "../mail/state.ts";

/** With lines of bounded length, this keeps the text within every host's cap on a hook's context. */
const MOST_LISTED = 10;
const LINE_BYTES = 380;

interface BriefingOptions {
  showsBodies?: boolean;
  /** Mail older than this is marked stale. */
  staleAfterMs?: number;
}

function isStale({ sentAt }: Message, { staleAfterMs }: BriefingOptions): boolean {
  return Boolean(staleAfterMs) && Date.now() - Date.parse(sentAt) > (staleAfterMs ?? 0);
}

function listing(title: string, lines: string[], total: number): string[] {
  if (lines.length === 0) return [];
  return [fenced(title, lines.join("\n")), ...(total > lines.length ? [`and ${total - lines.length} more`] : [])];
}

/** Counts and next steps, then the first few senders and tasks. Empty if there is nothing to tell. */
export function briefingText(mail: MailState, options: BriefingOptions = {}): string {
  const { id, unread, owed, working, skipped } = mail;
  const line = (head: string, task: string) => headWithin(task ? `${head}: ${oneLine(task, 120)}` : head, LINE_BYTES);
  const shown = options.showsBodies ? unread : unread.slice(0, MOST_LISTED);
  const peeked = peekMessages(id, shown).messages.map((message) => {
    const marks = [message.replyRequired && "reply required", isStale(message, options) && "stale", message.priority];
    const note = marks.flatMap((mark) => (mark ? ` [${oneLine(mark, 20)}]` : [])).join("");
    const head = line(`${message.sentAt} from ${message.from}${note}`, message.task);
    return options.showsBodies ? `${head}\n${message.body.trim().replace(/^/gm, "    ")}` : head;
  });
  const owedLine = (ask: Obligation) =>
    line(`${referenceTo(ask.message_id, ask.original_filename)} from ${ask.from}`, ask.task);
  return [
    ...blockers(mail),
    ...(skipped.length > 0 ? [`${counted(skipped.length, "item")} in the inbox cannot be read as mail`] : []),
    ...listing("unread mail", peeked, unread.length),
    ...listing("replies owed", owed.slice(0, MOST_LISTED).map(owedLine), owed.length),
    ...listing("tasks that you are working on", working.slice(0, 3).map(owedLine), working.length),
  ].join("\n");
}

/** The output of `pending --json`. */
export function briefingJson(mail: MailState, options: BriefingOptions = {}) {
  const { id, needsBoot, owed } = mail;
  const { messages, malformed } = peekMessages(id, mail.unread);
  return {
    count: messages.length,
    malformed_skipped: mail.misnamed.length + malformed,
    replies_pending: owed.length,
    needs_boot: needsBoot || undefined,
    boot_hint: needsBoot ? blockers(mail)[0] : undefined,
    messages: messages.map((message) => ({
      ...summaryJson(message),
      stale: isStale(message, options) || undefined,
      body: (options.showsBodies && message.body) || undefined,
    })),
    pending_replies: owed.length > 0 ? owed : undefined,
  };
}

/** The output of `boot --json`. */
export function bootJson(agent: Registration, mail: MailState, isBlocked: boolean) {
  const { count, messages, malformed_skipped, replies_pending, pending_replies } = briefingJson(mail);
  return {
    agent: agent.id,
    vendor: agent.vendor,
    refreshed: true,
    unread_count: count,
    unread: count > 0 ? messages : undefined,
    replies_pending,
    pending_replies,
    malformed_count: malformed_skipped || undefined,
    host: agent.host || undefined,
    wake_method: agent.wakeMethod || undefined,
    wake_target: agent.wakeTarget || undefined,
    blocked: isBlocked,
    stale_reg: false,
    wake_stale: false,
  };
}
