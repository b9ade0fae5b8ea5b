/** Finds the waits that go round in a ring. */
import type { Wait } from "../../session/waits.ts";

/** Those of `waits` that nobody is free to end. */
function stuckAmong(waits: Wait[]): Wait[] {
  const waiting = new Set(waits.map(({ who }) => who));
  const stuck = waits.filter(
    ({ on, needs_one }) => on.some((id) => waiting.has(id)) && (!needs_one || on.every((id) => waiting.has(id))),
  );
  return stuck.length === waits.length ? stuck : stuckAmong(stuck);
}

/** Each ring once, with every wait followed by the one that it waits for. */
export function ringsAmong(waits: Wait[]): Wait[][] {
  const stuck = stuckAmong(waits.filter(({ who, on }) => !on.includes(who)));
  const passed = new Set<string>();
  return stuck.flatMap((first) => {
    const route: Wait[] = [];
    let wait: Wait | undefined = first;
    while (wait && !passed.has(wait.who)) {
      passed.add(wait.who);
      const { on }: Wait = route[route.push(wait) - 1] ?? wait;
      wait = stuck.find(({ who }) => on.includes(who));
    }
    const start = route.findIndex(({ who }) => who === wait?.who);
    return start < 0 ? [] : [route.slice(start)];
  });
}
