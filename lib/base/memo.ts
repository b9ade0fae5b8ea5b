/** `work`, done once for each key. */
export function memoized<Key, Value>(work: (key: Key) => Value): (key: Key) => Value {
  const known = new Map<Key, [Value]>();
  return (key) => {
    const found = known.get(key) ?? [work(key)];
    known.set(key, found);
    return found[0];
  };
}

const marked = new Map<string, { mark: string; answer: unknown }>();

/** What `ask` gives. For views and waiters, which ask again and again: it runs only when the `signs` for `question` have changed. */
export function askedUntilChanged<T>(question: string, signs: unknown[], ask: () => T): T {
  const mark = JSON.stringify(signs);
  if (marked.get(question)?.mark !== mark) marked.set(question, { mark, answer: ask() });
  return marked.get(question)?.answer as T;
}

let answers: Map<string, unknown> | undefined;

/** Runs `work`, which only reads and may take one moment's answers for all of its questions. */
export async function atOneMoment<T>(work: () => Promise<T>): Promise<T> {
  answers = new Map();
  return work().finally(() => {
    answers = undefined;
  });
}

/** What `ask` gives. Within `atOneMoment`, each `question` is asked only once. */
export function askedOnce<T>(question: string, ask: () => T): T {
  if (answers && !answers.has(question)) answers.set(question, ask());
  return answers ? (answers.get(question) as T) : ask();
}
