/** What a guard knows of the tool call before it, and of those whose work may be at stake. */

import { notify } from "../../agents/notices.ts";
import type { Visit } from "../../agents/part.ts";
import type { Place } from "../../agents/place.ts";
import { type Agent, liveAgent, readAgent } from "../../agents/record.ts";
import { branchOf } from "../../base/checkout.ts";
import { fenced, oneLine } from "../../base/display.ts";
import { invocation } from "../../base/launch.ts";
import { memoized } from "../../base/memo.ts";
import { hostNamed } from "../../clients/all.ts";
import type { HookEvent } from "../../clients/host.ts";
import { guardMode, workNotesOf } from "../notes.ts";
import { isBehind } from "../versions/look.ts";
import { peek } from "../versions/observe.ts";
import { type Author, type Present, readPresent, type Work } from "../versions/present.ts";

/** Someone whose work or claim stands in the way: a live agent, a person, or another subagent of the caller's. */
export interface Holder {
  id: string;
  name: string;
  agent?: Agent;
}

export interface GuardedCall {
  event: HookEvent;
  agent: Agent;
  mode: ReturnType<typeof guardMode>;
  /** Whether what only running the call would tell counts against it. */
  isStrict: boolean;
  /** The agent `id`, if that is live and is not the one that acts. */
  sibling(id: string): Holder | undefined;
  /** As `sibling`, and to a subagent also another of its session that is still running. */
  holderOf(author: Author): Holder | undefined;
  /** The checkout as it is now. */
  presentAt(place: Place): Present;
  /** Whether the checkout may have a holder's work. It costs no look at git. */
  mayHoldWork(place: Place): boolean;
  /** The files that `isWanted` picks and that are uncommitted now. */
  workAt(place: Place, isWanted: (work: Work) => boolean): Work[];
  describe(holder: Holder): string;
  /** The command line that sends `holder` a message. */
  reach(holder: Holder): string;
  tell(holder: Pick<Holder, "id">, text: string): void;
}

function describeHolder({ id, name, agent }: Holder): string {
  if (!agent)
    return `${oneLine(name)}: ${id.startsWith("subagent ") ? "of your own session, and still running" : "a person"}`;
  const branch = agent.git_dir && branchOf(agent.git_dir);
  const facts = [hostNamed(agent.host).title, `in ${oneLine(agent.cwd)}`, branch && `branch ${oneLine(branch)}`].filter(
    Boolean,
  );
  return `${name} (${agent.session_id.slice(0, 8)}): ${facts.join(", ")}${agent.doing ? `\n  doing: ${oneLine(agent.doing, 280)}` : ""}`;
}

/** `looked` are the checkouts that have just been looked at, and `mailer` is the program whose `send` reaches an agent. */
export function guardedCallOf(visit: Visit, looked: Present[], mailer: string): GuardedCall {
  const { agent, event, env } = visit;
  const sibling = memoized((id: string): Holder | undefined => {
    const other = id === agent.id ? undefined : liveAgent(id);
    return other && { id, name: other.name, agent: other };
  });
  const subagentNamed = memoized((name: string): Holder => ({ id: name, name }));
  const presents = new Map(looked.map((present) => [present.place.root, present]));
  const guarded: GuardedCall = {
    event,
    agent,
    mode: guardMode(env),
    isStrict: guardMode(env) === "block",
    sibling,
    holderOf({ agent: id, subagent }) {
      if (id !== agent.id) return sibling(id);
      const isPeer =
        subagent &&
        event.subagent &&
        subagent !== event.subagent &&
        workNotesOf(visit.agent).subagents.includes(subagent);
      return isPeer ? subagentNamed(`subagent ${subagent}`) : undefined;
    },
    presentAt(place) {
      const present = presents.get(place.root) ?? peek(place).present;
      presents.set(place.root, present);
      return present;
    },
    mayHoldWork(place) {
      const present = presents.get(place.root) ?? readPresent(place);
      return isBehind(present) || present.files.some(({ authors }) => authors.some(guarded.holderOf));
    },
    workAt(place, isWanted) {
      const known = presents.get(place.root) ?? readPresent(place);
      const mayHave = guarded.mayHoldWork(place) && (isBehind(known) || known.files.some(isWanted));
      return mayHave ? guarded.presentAt(place).files.filter(isWanted) : [];
    },
    describe: describeHolder,
    reach: ({ id, name, agent: other }) =>
      other
        ? `${invocation(env, mailer)} send ${name} 'TEXT'`
        : id.startsWith("subagent ")
          ? "tell the agent that started you both"
          : "ask your user",
    tell: ({ id }, text) =>
      void (readAgent(id) && notify(id, { text: `A notice about a sibling:\n${fenced("the guard", text)}` })),
  };
  return guarded;
}
