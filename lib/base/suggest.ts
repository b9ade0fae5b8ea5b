/** The number of insertions, deletions, replacements and swaps of neighbours between two words. */
function editDistance(from: string, to: string): number {
  let twoBack: number[] = [];
  let previous = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let row = 1; row <= from.length; row++) {
    const current = [row];
    for (let column = 1; column <= to.length; column++) {
      const isSwap = from[row - 1] === to[column - 2] && from[row - 2] === to[column - 1];
      current[column] = Math.min(
        (previous[column] ?? 0) + 1,
        (current[column - 1] ?? 0) + 1,
        (previous[column - 1] ?? 0) + (from[row - 1] === to[column - 1] ? 0 : 1),
        isSwap ? (twoBack[column - 2] ?? Infinity) + 1 : Infinity,
      );
    }
    [twoBack, previous] = [previous, current];
  }
  return previous[to.length] ?? 0;
}

/** `; did you mean "x"?` for the name in `known` that `typed` is a likely slip for, or nothing. */
export function didYouMean(typed: string, known: Iterable<string>): string {
  const word = typed.slice(0, 200).toLowerCase();
  const tolerance = Math.max(1, Math.round(word.replace(/^-+/, "").length / 3));
  const [nearest] = [...known]
    .map((name) => ({ name, distance: editDistance(word, name.toLowerCase()) }))
    .filter(({ name, distance }) => distance <= tolerance || (word.length > 2 && name.toLowerCase().startsWith(word)))
    .sort((a, b) => a.distance - b.distance);
  return nearest ? `; did you mean "${nearest.name}"?` : "";
}
