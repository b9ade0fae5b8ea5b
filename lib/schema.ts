import type * as z from "zod/mini";

/** A zod schema that is built on first use, since building one costs start-up time that most commands need not pay. */
export type Schema<T> = () => z.ZodMiniType<T>;

/** The type that a schema accepts. */
export type Parsed<S> = S extends () => z.ZodMiniType<infer T> ? T : never;

export function schema<S extends z.ZodMiniType>(build: () => S): () => S {
  let built: S | undefined;
  return () => (built ??= build());
}

export type Checked<T> = { value: T; problem?: undefined } | { value?: undefined; problem: string };

/** `data` if it has the `shape`, or else a phrase that names the first field at fault. */
export function check<T>(data: unknown, shape: Schema<T>): Checked<T> {
  const result = shape().safeParse(data);
  if (result.success) return { value: result.data };
  const [issue] = result.error.issues;
  const expected = issue?.code === "invalid_type" ? ` (expected ${issue.expected})` : "";
  return {
    problem: `${issue?.path.length ? `"${issue.path.join(".")}"` : "its content"} is missing or invalid${expected}`,
  };
}

/** As `check`, for JSON text. */
export function checkJson<T>(text: string, shape: Schema<T>): Checked<T> {
  try {
    return check(JSON.parse(text), shape);
  } catch (error) {
    if (error instanceof SyntaxError) return { problem: `it is not valid JSON (${error.message})` };
    throw error;
  }
}
