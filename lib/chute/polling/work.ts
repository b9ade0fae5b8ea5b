/** Whether an agent has work, for schedulers to ask before they start a model. */
import { summaryJson } from "../mail/message.ts";
import { peekMessages, type Standing } from "../mail/standing.ts";
import { briefingText } from "../view/briefing.ts";

/** The output of `self-poll --json`. */
export function workJson(standing: Standing) {
  const { id, needsBoot, unread, owed, misnamed } = standing;
  const signs = {
    needs_boot: needsBoot,
    unread: unread.length,
    pending_replies: owed.length,
    working: standing.working.length,
    malformed: misnamed.length,
  };
  const reasons = Object.entries(signs).flatMap(([reason, sign]) => (sign ? reason : []));
  const messages = peekMessages(id, unread).messages.map((message) => ({
    ...summaryJson(message),
    priority: message.priority === "normal" ? undefined : message.priority || undefined,
  }));
  return {
    agent: id,
    should_wake: reasons.length > 0,
    reasons: reasons.length > 0 ? reasons : undefined,
    needs_boot: needsBoot || undefined,
    unread_count: unread.length,
    replies_pending: owed.length,
    malformed_count: misnamed.length || undefined,
    messages: messages.length > 0 ? messages : undefined,
    pending_replies: owed.length > 0 ? owed : undefined,
    recommended_prompt: reasons.length > 0 ? `You are ${id}.\n${briefingText(standing)}` : `${id} has nothing to do.`,
  };
}
