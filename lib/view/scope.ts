import { labelOf } from "../agents/names.ts";
import { type Place, teamOf, whereIs } from "../agents/place.ts";
import { listAgents } from "../agents/record.ts";
import type { Scope } from "../agents/snapshot.ts";
import { trueStateOf } from "../agents/state.ts";
import { currentFolder } from "../base/checkout.ts";
import { HOUR } from "../base/time.ts";

const ENDED_SHOWN_MS = HOUR;

/** The repository that we are in, or `undefined` for the whole machine. */
export function placeToShow(isAll: boolean): Place | undefined {
  const place = isAll ? undefined : whereIs(currentFolder());
  return place?.repository ? place : undefined;
}

export function scopeOf(place: Place | undefined, env: NodeJS.ProcessEnv, report: Scope["report"]): Scope {
  const agents = listAgents();
  const isHere = (agent: Place) => !place || teamOf(agent) === teamOf(place);
  const here = agents.filter(isHere).map((agent) => {
    const { id, host: client, root, cwd } = agent;
    return { id, name: labelOf(agent), client, checkout: root || cwd, agent, ...trueStateOf(agent, env) };
  });
  // A role that has passed to another session is shown once.
  const worthShowing = here.filter(
    (one, at) =>
      one.state !== "ended" ||
      (Math.abs(Date.now() - one.since) < ENDED_SHOWN_MS &&
        !here.some(
          ({ name, agent, state }, otherAt) =>
            name === one.name && teamOf(agent) === teamOf(one.agent) && (state !== "ended" || otherAt > at),
        )),
  );
  const shown = new Map(worthShowing.map((one) => [one.id, one]));
  return { env, place, shown, elsewhere: agents.filter((agent) => !isHere(agent)), report };
}
