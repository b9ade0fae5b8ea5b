/** All that `top` shows, which its keys change. */

import type { Dated } from "../../agents/journal.ts";
import type { Overview, Row } from "../overview.ts";
import type { Attention } from "../scope.ts";
import type { Line } from "./line.ts";

export type Loss = NonNullable<Attention["loss"]>;

/** A whole screen that scrolls. */
export type Page = { scroll: number; isAtEnd?: boolean } & (
  | { kind: "help" | "agent" | "attention" | "log" }
  | { kind: "diff"; loss: Loss; lines: Line[] }
);

/** A message that is being typed. `answers` is the ask that it closes. */
export type Draft = { kind: "message"; to: Row; isTask: boolean; text: string; answers?: { id: string; as: string } };

/** What the last line asks for. */
export type Question = Draft | { kind: "restore"; loss: Loss };

export interface Model {
  overview: Overview;
  traffic: Dated[];
  /** The `id` of a row, so that the choice stays with its agent as others come and go. */
  selectedId?: string;
  /** The first row of the table, and how many the table or the page last had room for. */
  offset: number;
  room: number;
  page?: Page;
  question?: Question;
  /** What came of the last key. */
  notice?: { text: string; isFailure: boolean };
}

export function selectedIn({ overview: { rows }, selectedId }: Model): Row | undefined {
  return rows.find(({ id }) => id === selectedId) ?? rows[0];
}

export function lossesIn({ overview }: Model): (Attention & { loss: Loss })[] {
  return overview.attention.flatMap((item) => (item.loss ? { ...item, loss: item.loss } : []));
}
