import type * as z from "zod/mini";
import { quickHashOf } from "./hash.ts";

type Zod = typeof import("./zod.ts");

/** A zod schema that is built on first use: loading zod and building one cost time that most commands need not pay. */
export type Schema<T> = (() => z.ZodMiniType<T>) & { source?: () => unknown };

/** The type that a schema accepts. */
export type Parsed<S> = S extends () => z.ZodMiniType<infer T> ? T : never;

export function schema<S extends z.ZodMiniType>(build: (z: Zod) => S): () => S {
  let built: S | undefined;
  return Object.assign(() => (built ??= build(require("./zod.ts"))), { source: build });
}

/** Larger data costs more to remember than to check. */
const LONGEST_REMEMBERED = 8000;

/** What each text that has passed a schema came out as, in JSON. With this, what has not changed builds no schema. */
let passed: Map<string, string> | undefined;
const ids = new Map<Schema<unknown>, number>();

/** From now on, checks go by `known`, and add to it. What they use moves to its end. */
export function rememberChecksIn(known: Map<string, string> | undefined): void {
  passed = known;
}

function keyOf(text: string | undefined, shape: Schema<unknown>): string | undefined {
  if (!passed || !shape.source || !text || text.length > LONGEST_REMEMBERED) return undefined;
  if (!ids.has(shape)) ids.set(shape, quickHashOf(String(shape.source)));
  return `${ids.get(shape)} ${text}`;
}

/** Notes that `json`, which has been made of a value of that `shape`, needs no check. */
export function vouchFor(json: string, shape: Schema<unknown>): void {
  const key = keyOf(json, shape);
  if (key) passed?.set(key, json);
}

function recalling<T>(text: string | undefined, shape: Schema<T>, work: () => Checked<T>): Checked<T> {
  const key = keyOf(text, shape);
  if (!key || !passed) return work();
  const known = passed.get(key);
  const checked = known ? { value: JSON.parse(known) as T } : work();
  passed.delete(key);
  if (checked.value !== undefined) passed.set(key, known ?? JSON.stringify(checked.value));
  return checked;
}

export type Checked<T> = { value: T; problem?: undefined } | { value?: undefined; problem: string };

function validate<T>(data: unknown, shape: Schema<T>): Checked<T> {
  const result = shape().safeParse(data);
  if (result.success) return { value: result.data };
  const [issue] = result.error.issues;
  const expected = issue?.code === "invalid_type" ? ` (expected ${issue.expected})` : "";
  return {
    problem: `${issue?.path.length ? `"${issue.path.join(".")}"` : "its content"} is missing or invalid${expected}`,
  };
}

/** `data` if it has the `shape`, or else a phrase that names the first field at fault. */
export function check<T>(data: unknown, shape: Schema<T>): Checked<T> {
  return recalling(passed && JSON.stringify(data), shape, () => validate(data, shape));
}

/** As `check`, for JSON text. */
export function checkJson<T>(text: string, shape: Schema<T>): Checked<T> {
  try {
    return recalling(text, shape, () => validate(JSON.parse(text), shape));
  } catch (error) {
    if (error instanceof SyntaxError) return { problem: `it is not valid JSON (${error.message})` };
    throw error;
  }
}
