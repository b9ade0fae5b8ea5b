/** The waits that may follow a message: for its reply, or for everyone to be done. */

import { homePath } from "../agents/home.ts";
import { teamAt, whereIs } from "../agents/place.ts";
import { openWait, type Wait } from "../agents/waits.ts";
import { currentFolder } from "../base/checkout.ts";
import { oneLine, safeJson, visible } from "../base/display.ts";
import { attempt, Failure, Unanswered } from "../base/errors.ts";
import { invocation, shellCommand } from "../base/launch.ts";
import { printReceipt, warn, watchAudience } from "../base/output.ts";
import { openReading } from "./cursor.ts";
import { digestOf, isWorkFor, stateOf } from "./digest.ts";
import { type Draft, EVERYONE, type Message, type MessageLine, readMessages, tailOf } from "./log.ts";
import { activity, readerOf } from "./poll.ts";
import { channelOf, type Member, namesOf, post, readRegistry, requireChannel, type Speaker } from "./registry.ts";
import { agentsSeatedAs, PART_NAME } from "./seats.ts";

function commandLine(...words: string[]): string {
  return `${invocation(process.env, PART_NAME)} ${shellCommand(words)}`;
}

/** A wait of `speaker` for the members `on`. Each goes by its agent's id if it has one, since a ring may leave the channel. */
function waitOn({ log, name }: Speaker, on: string[], what: string, remedy: string): Wait {
  const near = teamAt(whereIs(currentFolder()));
  const idOf = (member: string) =>
    (agentsSeatedAs(log, member)[0] ?? near.find((agent) => agent.name === member))?.id ?? member;
  return { who: idOf(name), name, on: on.map(idOf), what, remedy };
}

function waitForReply(speaker: Speaker, { ch, id, from, to }: Message): Wait {
  const members = channelOf(speaker.log)?.participants.filter(({ status }) => status !== "left") ?? [];
  const asked = (to === EVERYONE ? members.map(({ name }) => name) : [to]).filter((name) => name !== from);
  const flags = [...(to === EVERYONE ? [] : ["--as", to]), "--to", from, "--type", "answer", "--re", id];
  const remedy = `${commandLine("send", ch)} 'TEXT' ${shellCommand(flags)}`;
  return { ...waitOn(speaker, asked, `an answer to ${id}`, remedy), needs_one: true };
}

function markRead({ log, name }: Speaker, line: MessageLine): void {
  const warnOfRepeat = (why: string) => warn(`the reply may be shown again: ${why}`);
  using reading = attempt(warnOfRepeat, () => openReading(log, name));
  attempt(warnOfRepeat, () => reading?.commit([line]));
}

/**
 * Posts a question to each of `to`, and prints the first reply to each.
 *
 * @throws {Unanswered} If the one asked is waiting for the asker.
 */
export async function ask(
  speaker: Speaker,
  draft: Omit<Draft, "from">,
  flags: { to: string[]; repo?: string; timeout?: number; json: boolean },
): Promise<void> {
  const { log, name } = speaker;
  const [confirm, reader] = [watchAudience(), readerOf(log)];
  const { messages, offset } = await post(speaker, { ...draft, type: "question" }, flags);
  const tail = tailOf(log, { from: offset });
  const open = new Map(messages.map((question) => [question.id, { question, wait: openWait() }]));
  try {
    for await (const _ of activity(log, name, { timeoutMs: flags.timeout }, homePath("waits"))) {
      confirm();
      for (const line of tail()) {
        const { re, from, body } = line.message;
        const answered = re && from !== name && open.get(re);
        if (!answered) continue;
        answered.wait[Symbol.dispose]();
        open.delete(re);
        reader.announce();
        const label = messages.length > 1 ? `${oneLine(from)}: ` : "";
        const isShown = printReceipt(flags.json ? safeJson(line.message) : label + visible(body));
        if (isShown) markRead(speaker, line);
        if (open.size === 0) return;
      }
      for (const { question, wait } of open.values()) wait.check(waitForReply(speaker, question));
    }
    throw new Failure("Stopped waiting");
  } catch (error) {
    const unanswered = `${[...open.keys()].join(", ")} ${open.size > 1 ? "are" : "is"} posted, but without a reply yet`;
    if (error instanceof Failure) error.message += `${error instanceof Unanswered ? "\n" : ": "}${unanswered}`;
    throw error;
  } finally {
    for (const { wait } of open.values()) wait[Symbol.dispose]();
  }
}

/**
 * Posts that the speaker is done, reports whom quorum still waits for, and says whether that is nobody. Silence is not completion,
 * so the expired count unless they are ignored.
 *
 * @throws {Unanswered} If it waits and is given more work, or one of those is waiting for it.
 */
export async function finish(speaker: Speaker, flags: { wait: boolean; "ignore-expired": boolean; timeout?: number }) {
  const { log, name } = speaker;
  const posted = await post(speaker, { type: "done", body: "done" });
  const awaited = flags["ignore-expired"] ? ["active"] : ["active", "expired"];
  function look() {
    const { participants } = requireChannel(readRegistry(log.store), log.channel);
    const digest = digestOf(log);
    const members = participants.map((member) => ({ ...member, state: stateOf(member, digest, Date.now()) }));
    return members.filter(({ state }) => awaited.includes(state));
  }
  let missing = look();
  try {
    if (!flags.wait || missing.length === 0) return missing.length === 0;
    using wait = openWait();
    for await (const _ of activity(log, name, { timeoutMs: flags.timeout }, wait.folder)) {
      missing = look();
      if (missing.length === 0) return true;
      const self = missing.find((member) => member.name === name);
      const work =
        self &&
        [...readMessages(log, posted.offset)].findLast(({ message }) => isWorkFor(message, namesOf(self)))?.message;
      if (work) {
        const news = `${oneLine(work.from, 128)} sent you the ${work.type} ${oneLine(work.id, 60)}`;
        const remedy = commandLine("poll", log.channel, "--as", name, "--new");
        throw new Unanswered(`Stopped waiting: ${news}; read it with: ${remedy}`);
      }
      const on = missing.map((member) => member.name);
      wait.check(waitOn(speaker, on, `quorum in ${log.channel}`, commandLine("done", log.channel)));
    }
    return false;
  } finally {
    const names = (members: Member[]) => members.map((member) => oneLine(member.name)).join(" ");
    const expired = missing.filter(({ state }) => state === "expired");
    printReceipt(missing.length > 0 ? `waiting on: ${names(missing)}` : "quorum reached: everyone is done");
    if (expired.length > 0) warn(`expired: ${names(expired)}; --ignore-expired goes on without them`);
  }
}
