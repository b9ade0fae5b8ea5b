/** Makes one answer of the parts' news, writes it, and only then lets them consume what it held. */

import { requireOutput } from "../base/audience.ts";
import { safeJson, visible } from "../base/display.ts";
import { describeError } from "../base/errors.ts";
import { awaitHandover } from "../base/handover.ts";
import { print } from "../base/output.ts";
import { CONTEXT_BYTES, shapeAnswer } from "../clients/event.ts";
import type { Answer } from "../clients/host.ts";
import { isFirstNotice, noteRecovery, whyUnwritable } from "./disk.ts";
import type { News, Offer, Visit } from "./part.ts";

/** Runs one step of one part. If it fails, the log says why and the other steps still run. */
export async function attempt<T>({ log }: Pick<Visit, "log">, step: () => T | Promise<T>): Promise<T | undefined> {
  try {
    return await step();
  } catch (error) {
    log(describeError(error));
    return undefined;
  }
}

function write({ event, env }: Visit, answer: Answer): void {
  if (!Object.values(answer).some(Boolean)) return;
  requireOutput();
  print(safeJson(shapeAnswer(event, answer)));
  awaitHandover(env);
}

/** Gives what was said, or `undefined` if there was nothing to say. The most urgent news gets room first. */
export async function answer(visit: Visit, news: News[], program: string): Promise<Answer | undefined> {
  const offers: Offer[] = [];
  let hasFailed = false;
  const joined = (field: keyof Answer) =>
    visible(offers.flatMap((offer) => offer[field] || []).join("\n")) || undefined;
  function log(problem: string): void {
    hasFailed = true;
    visit.log(problem);
  }
  try {
    for (const { offer } of news.toSorted((a, b) => b.urgency - a.urgency)) {
      const room = CONTEXT_BYTES - Buffer.byteLength(`${joined("context") ?? ""}${joined("refusal") ?? ""}\n`);
      const made = await attempt({ log }, () => offer(room));
      if (made) offers.push(made);
    }
    const whole = { context: joined("context"), notice: joined("notice"), refusal: joined("refusal") };
    const isSaid = hasFailed || Object.values(whole).some(Boolean);
    // A guard's denial and a slash command's answer need no record.
    const needsRecord = isSaid && !["beforeTool", "slashCommand"].includes(visit.event.moment);
    const trouble = needsRecord && whyUnwritable(visit.agent);
    if (trouble) {
      visit.log(trouble);
      write(visit, {
        notice: isFirstNotice() ? `${program}: news waits until it can be recorded. ${trouble}` : undefined,
      });
      return {};
    }
    write(visit, whole);
    for (const { commit } of offers) await attempt(visit, () => commit?.());
    if (needsRecord) await attempt(visit, noteRecovery);
    return isSaid ? whole : undefined;
  } finally {
    for (const { release } of offers) await attempt(visit, () => release?.());
  }
}
