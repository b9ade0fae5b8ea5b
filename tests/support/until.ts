/** Waits until `condition` gives something truthy, and returns it. `describe` says what was awaited, if it never does. */
export async function until(condition, describe = () => String(condition), limitMs = 30_000) {
  const deadline = performance.now() + limitMs;
  for (;;) {
    const result = await condition();
    if (result) return result;
    if (performance.now() > deadline) throw new Error(`Gave up waiting for ${describe()}`);
    await Bun.sleep(10);
  }
}
