/** The commands that post and then wait for others: `ask` and `done --wait`. */

import { openWait, type Wait } from "../agents/waits.ts";
import { oneLine } from "../base/display.ts";
import { Failure, Unanswered } from "../base/errors.ts";
import { changes, type FollowOptions, stopSignal } from "../base/follow.ts";
import { invocation, shellCommand, shellWord } from "../base/launch.ts";
import { awaited, digester, isWorkFor, namesOf } from "./digest.ts";
import { type Log, type MessageLine, tailOf } from "./log.ts";
import { EVERYONE, type Message } from "./message.ts";
import { findChannel, findMember, keepAlive, type Posted, readRegistry, requireChannel } from "./registry.ts";
import { PART_NAME, waiterNamed } from "./seats.ts";
import type { Store } from "./store.ts";

/** A member that waits in a channel. */
interface Waiter {
  store: Store;
  log: Log;
  name: string;
  timeoutMs: number | undefined;
}

/** Yields whenever the channel may have changed, by default until a signal or the parent's death. Waiting keeps `name` alive. */
export async function* activity(
  store: Store,
  channel: string,
  name: string | undefined,
  options: FollowOptions,
  alsoWatched: string[] = [],
): AsyncGenerator<void> {
  const stop = options.stop ?? stopSignal({ withParent: true });
  for await (const _ of changes([store.logs, store.root, ...alsoWatched], { ...options, stop })) {
    yield;
    if (name) keepAlive(store, channel, name);
  }
}

function commandLine(...words: string[]): string {
  return `${invocation(process.env, PART_NAME)} ${shellCommand(words)}`;
}

function answerLine({ ch, id, from, to }: Message): string {
  const as = to === EVERYONE ? "" : ` --as ${shellWord(to)}`;
  return `${commandLine("send", ch)} 'TEXT'${as} ${shellCommand(["--to", from, "--type", "answer", "--re", id])}`;
}

/** What a wait for the reply to `question` declares. */
function waitFor({ store, name }: Waiter, question: Message): Wait {
  const { ch, to } = question;
  const members = to === EVERYONE ? (findChannel(readRegistry(store), ch)?.participants ?? []) : [];
  const others = members.filter((member) => member.name !== name && member.status !== "left");
  const on = [...others.map((member) => member.name), ...(to === EVERYONE || to === name ? [] : [to])];
  return {
    who: waiterNamed(store, ch, name),
    name,
    on: on.map((other) => waiterNamed(store, ch, other)),
    needs_one: true,
    what: `an answer to ${question.id}`,
    remedy: answerLine(question),
  };
}

/**
 * Yields the first reply to each of the `posted` questions. `confirm` throws once nobody would read them.
 *
 * @throws {Unanswered} If the one asked is waiting for the asker.
 */
export async function* repliesTo(waiter: Waiter, posted: Posted, confirm: () => void): AsyncGenerator<MessageLine> {
  const { store, log, name, timeoutMs } = waiter;
  const tail = tailOf(log, { from: posted.offset });
  const open = new Map(posted.messages.map((question) => [question.id, { question, wait: openWait() }]));
  const unanswered = () =>
    `${[...open.keys()].join(", ")} ${open.size > 1 ? "are" : "is"} posted, but without a reply yet`;
  const folders = [...open.values()].slice(0, 1).map(({ wait }) => wait.folder);
  try {
    for await (const _ of activity(store, log.channel, name, { timeoutMs }, folders)) {
      confirm();
      for (const line of tail()) {
        const { re, from } = line.message;
        const answered = re && from !== name && open.get(re);
        if (!answered) continue;
        answered.wait[Symbol.dispose]();
        open.delete(re);
        yield line;
        if (open.size === 0) return;
      }
      for (const { question, wait } of open.values()) wait.check(waitFor(waiter, question));
    }
    throw new Failure("Stopped waiting");
  } catch (error) {
    if (error instanceof Failure) error.message += `${error instanceof Unanswered ? "\n" : ": "}${unanswered()}`;
    throw error;
  } finally {
    for (const { wait } of open.values()) wait[Symbol.dispose]();
  }
}

/**
 * Yields those that quorum waits for: at once, and then with `isWaiting` at each change until there are none.
 *
 * @throws {Unanswered} If the waiter is given more work, or one of those is waiting for it.
 */
export async function* awaitQuorum(waiter: Waiter, isWaiting: boolean, ignoresExpired: boolean) {
  const { store, log, name, timeoutMs } = waiter;
  const { channel } = log;
  const digest = digester(log);
  let work: Message | undefined;
  function look() {
    const entry = requireChannel(readRegistry(store), channel);
    const self = findMember(entry, name);
    const totals = digest((message) => {
      if (self && isWorkFor(message, namesOf(self))) work = message;
    });
    return awaited(entry, totals, Date.now()).filter(({ isExpired }) => !(isExpired && ignoresExpired));
  }
  let missing = look();
  yield missing;
  if (!isWaiting || missing.length === 0) return;

  using wait = openWait();
  for await (const _ of activity(store, channel, name, { timeoutMs }, [wait.folder])) {
    missing = look();
    yield missing;
    if (missing.length === 0) return;
    if (work && missing.some((member) => member.name === name)) {
      const news = `${oneLine(work.from, 128)} sent you the ${work.type} ${oneLine(work.id, 60)}`;
      throw new Unanswered(
        `Stopped waiting: ${news}; read it with: ${commandLine("poll", channel, "--as", name, "--new")}`,
      );
    }
    const on = missing.map((member) => waiterNamed(store, channel, member.name));
    wait.check({
      who: waiterNamed(store, channel, name),
      name,
      on,
      what: `quorum in ${channel}`,
      remedy: commandLine("done", channel),
    });
  }
}
