/** Where locks are kept. It is apart from their format, so that a hook with no lock to see to loads none of that. */
import { join } from "node:path";
import type { Settings } from "../watch-hooks/settings.ts";

/** Its time changes with every change to any lock. */
export function queueFolder({ own }: Settings): string {
  return join(own, "queue");
}

/** Absent while nobody holds or waits for anything. */
export function ticketsPath(settings: Settings): string {
  return join(queueFolder(settings), "tickets.json");
}

export function lifelineFolder({ own }: Settings): string {
  return join(own, "lifelines");
}
