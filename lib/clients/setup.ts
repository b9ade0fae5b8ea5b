/** What `install` and `doctor` know of a client. Its file says that in `setup`, a function that no hook calls. */

import { dirname } from "node:path";
import { isWithin } from "../base/checkout.ts";

/**
 * Something of ours in a client's settings: `values` in a list of a JSON or TOML file, a `value` under a key there, or a
 * whole TOML file. A key that the user has set is left alone, unless it holds what we `replace`.
 */
export type Setting =
  | { file: string; list: string[]; values: string[] }
  | { file: string; key: string[]; value: unknown; replace?: string }
  | { file: string; content: string };

/** The content of a settings file, which is empty if there is none. */
export type ReadSettings = (file: string) => Record<string, unknown>;

/** What a client's files hold under a dotted key, the value that has the last word first. */
export type ValuesOf = (key: string) => unknown[];

export interface Snag {
  problem: string;
  fix: string;
}

/** What a client would stop to ask, each with the setting that spares the question. */
export type Dialogs = Partial<Record<"folder" | "hooks" | "mode" | "edits" | "commands", string | false>>;

export interface Setup {
  /**
   * Set if our hooks get files to themselves, `hooksFile` among them: their text, by path from the user's folder. It is
   * given the entries of our command hooks by event, and the start of a JavaScript module (see plugin.ts).
   */
  ownFiles?(hooks: Record<string, object[]>, prelude: string): Record<string, string>;
  /** What lets its sandbox write `folder`, and why that would have no effect under `settings`, with the remedy. */
  grant?(folder: string): Setting;
  whyGrantIgnored?(folder: string, settings: Record<string, unknown>): string | undefined;
  /** What lets command lines that start with `prefixes` run without a prompt, and still inside any sandbox. */
  allow?(prefixes: string[]): Setting[];
  /** What registers an MCP server that heeds the user's `variables`, and what lets its tools run without a prompt. */
  mcpEntry?(server: { name: string; command: string; args: string[]; variables: string[] }): Setting;
  allowMcp?(name: string): Setting;
  /** Why the user's settings let no wake through, and what `install` may set to mend that, with a note for the user. */
  whyNoWake?(): (Snag & { setting?: Setting; note?: string }) | undefined;

  /** Its settings, by path from the user's folder and a project's, and an administrator's. A later file overrides an earlier. */
  files?: { user?: string[]; project?: string[]; managed?: string[] };
  /** The variables that switch hooks off, and the dotted keys that do, each with that value or a test for a list's items. */
  offVariables?: string[];
  offKeys?: Record<string, boolean | ((item: string) => boolean)>;
  /** Any other reason why it runs none of our hooks: anywhere, or in `folder`. */
  whyNoHooks?(): Snag | undefined;
  whyNoHooksIn?(folder: string): Snag | undefined;
  /** What it would ask in the checkout `main`, or in a worktree that `spawn` makes beside it. */
  dialogs?(main: string, valuesOf: ValuesOf): Dialogs;
}

/** Whether the `trustedFolders.json` of Gemini CLI or Qwen Code trusts `folder`. The longest rule that covers it decides. */
export function isTrustedBy(rules: Record<string, unknown>, folder: string): boolean {
  const covers = (path: string) => isWithin(folder, rules[path] === "TRUST_PARENT" ? dirname(path) : path);
  const longestFirst = Object.keys(rules).sort((a, b) => b.length - a.length);
  return /^TRUST_/.test(String(rules[longestFirst.find(covers) ?? ""]));
}
