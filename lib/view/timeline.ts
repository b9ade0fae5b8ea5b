/** The journal and the channels, as one list in order of time. */

import { journalHistory } from "../agents/history.ts";
import { teamOf } from "../agents/place.ts";
import type { History, Scope } from "../agents/snapshot.ts";
import { describeError } from "../base/errors.ts";
import { channelsHistory } from "./channels.ts";

/** Enough of each source for a screen's worth of the latest. */
export const RECENT_BYTES = 128 * 1024;

/** `scopeNow` is asked at every reading, but must keep to one place. */
export function openTimeline(scopeNow: () => Scope, maxBytes: number): History {
  const sources = [journalHistory(maxBytes), channelsHistory(scopeNow, maxBytes)];
  return {
    paths: () => sources.flatMap((source) => source.paths()),
    read() {
      const { place, report } = scopeNow();
      const entries = sources.flatMap((source) => {
        try {
          return source.read();
        } catch (error) {
          report(describeError(error));
          return [];
        }
      });
      return entries.filter(({ team }) => !place || !team || team === teamOf(place)).sort((a, b) => a.at - b.at);
    },
  };
}
