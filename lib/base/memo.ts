/** `work`, done once for each key. */
export function memoized<Key, Value>(work: (key: Key) => Value): (key: Key) => Value {
  const known = new Map<Key, [Value]>();
  return (key) => {
    const found = known.get(key) ?? [work(key)];
    known.set(key, found);
    return found[0];
  };
}
