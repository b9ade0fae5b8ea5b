/** What the view shows of channels: calls for attention that have no answer, and the traffic. */

import type { Dated } from "../agents/journal.ts";
import { personsName } from "../agents/names.ts";
import type { Agent } from "../agents/record.ts";
import { oneLine } from "../base/display.ts";
import { eachReporting } from "../base/errors.ts";
import { listDirectory } from "../base/files.ts";
import { invocation, shellWord } from "../base/launch.ts";
import { statusOf } from "../comms/digest.ts";
import { openLog, sizeOf, tailOf } from "../comms/log.ts";
import { EVERYONE, type Message } from "../comms/message.ts";
import { newChannel } from "../comms/registry.ts";
import { PART_NAME, seatsOf } from "../comms/seats.ts";
import { isChannelName, locateStore, type Store } from "../comms/store.ts";
import { type Attention, emptySnapshot, type History, type Scope, type Snapshot } from "./scope.ts";

/** A channel spans repositories, so it is left out only where all the agents in it work elsewhere. */
function channelsIn(store: Store, { shown, elsewhere }: Scope): string[] {
  const names = listDirectory(store.logs).flatMap((name) => /^(.+)\.jsonl$/.exec(name)?.[1] ?? []);
  if (names.length === 0 || elsewhere.length === 0) return names.filter(isChannelName);
  const channelsOf = (agents: Agent[]) =>
    new Set(agents.flatMap((agent) => seatsOf(store, agent).map(({ channel }) => channel)));
  const [ours, theirs] = [channelsOf([...shown.values()].map(({ agent }) => agent)), channelsOf(elsewhere)];
  return names.filter((name) => isChannelName(name) && (ours.has(name) || !theirs.has(name)));
}

function attentionIn(store: Store, channel: string, env: NodeJS.ProcessEnv): Attention[] {
  const { unanswered } = statusOf(newChannel(channel), openLog(store, channel), [], Date.now());
  const send = () => `${invocation(env, PART_NAME)} send ${shellWord(oneLine(channel))} 'TEXT'`;
  return unanswered.map(({ id, from, body, ts }) => ({
    kind: "channel",
    agent: from,
    text: `${from} calls for attention in ${channel}: ${oneLine(body)}`,
    remedy: `Answer with: ${send()} --as ${personsName(env)} --re ${shellWord(oneLine(id))}`,
    since: Date.parse(ts) || Date.now(),
  }));
}

export function channelsSnapshot(scope: Scope): Snapshot {
  const store = locateStore(scope.env);
  const attention = eachReporting(
    channelsIn(store, scope),
    (name) => attentionIn(store, name, scope.env),
    scope.report,
  );
  return { ...emptySnapshot([store.logs]), attention: attention.flat() };
}

function happeningOf({ from, to, ch, type, body, ts }: Message): Dated[] {
  const heading = `${to === EVERYONE ? "" : `to ${to} `}in ${ch}${type === "info" ? "" : ` (${type})`}`;
  const at = Date.parse(ts);
  return Number.isNaN(at)
    ? []
    : [{ at, kind: "message", agent: from, text: oneLine(`${heading}: ${oneLine(body, 300)}`, 300), whole: body }];
}

/** The messages of each channel, from at most `maxBytes` before its end. They are read where they are, since any script may add one. */
export function channelsHistory(scopeNow: () => Scope, maxBytes: number): History {
  const store = locateStore(scopeNow().env);
  const tails = new Map<string, ReturnType<typeof tailOf>>();
  function newIn(channel: string): Dated[] {
    const log = openLog(store, channel);
    // The piece of a line at the start passes for damage, which nobody is told of.
    const tail = tails.get(channel) ?? tailOf(log, { from: Math.max(0, sizeOf(log) - maxBytes) });
    tails.set(channel, tail);
    return [...tail()].flatMap(({ message }) => happeningOf(message));
  }
  return {
    paths: () => [store.logs],
    read() {
      const scope = scopeNow();
      return eachReporting(channelsIn(store, scope), newIn, scope.report).flat();
    },
  };
}
