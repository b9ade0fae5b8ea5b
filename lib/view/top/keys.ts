/** The state of `top`, and what each key does to it. Whatever changes anything else is a command that the person could have typed. */

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import type { Dated } from "../../agents/journal.ts";
import { personsName } from "../../agents/names.ts";
import type { Style } from "../../base/display.ts";
import { describeError, Failure } from "../../base/errors.ts";
import { MIB } from "../../base/input.ts";
import { selfCommand, shellCommand } from "../../base/launch.ts";
import { MINUTE } from "../../base/time.ts";
import type { Line } from "../line.ts";
import type { Attention, Overview, Row } from "../overview.ts";
import { askOfPerson } from "../panels.ts";
import type { Press } from "./console.ts";

const MOST_DIFF_LINES = 5000;
/** With its accents, and the emoji that are joined to it. */
const LAST_CHARACTER = /(?:\P{M}\p{M}*\u200d)*\P{M}\p{M}*$/u;
const DIFF_STYLES: Record<string, Style> = { "+": "green", "-": "red", "@": "cyan" };

/** A whole screen that scrolls. */
export type Page = { scroll: number; isAtEnd?: boolean } & (
  | { kind: "help" | "agent" | "attention" | "log" }
  | { kind: "diff"; loss: NonNullable<Attention["loss"]>; lines: Line[] }
);

export interface Model {
  overview: Overview;
  traffic: Dated[];
  /** The first thing that the last reading could not read. */
  problem?: string;
  /** The `id` of a row, so that the choice stays with its agent as others come and go. */
  selectedId?: string;
  /** The first row of the table, and how many the table or the page last had room for. */
  offset: number;
  room: number;
  page?: Page;
  /** What the last line asks for: a text that is being typed or, without one, y or n. `submit` gives what to tell the person. */
  prompt?: { lead: string; text?: string; submit(text: string): Promise<string> };
  /** What came of the last key. */
  notice?: { text: string; isFailure: boolean; at: number };
  quit(): void;
  /** Follows the whole machine, or only the repository again. */
  switchScope(): void;
}

export const HELP = `  ↑ ↓  k j    select an agent, or scroll a page
  PgUp PgDn   move by a screen; Home and End go to either end
  Tab         select the next agent that needs you
  Enter       open its details: tasks, files and recent traffic
  m           send it a message, which answers its ask if it has one
  M           write to it, and leave its ask open
  t           give it a task, which it must answer
  g           jump to its tmux pane
  d           show the diff of lost work; again for the next loss
  r           restore that work, once you say y
  !           list all that needs attention, with remedies
  l           show the log
  a           switch between this repository and the whole machine
  ?           list these keys
  Esc         go back
  q           quit`;

const SAME_KEYS: Record<string, string> = { j: "down", k: "up", " ": "pagedown", h: "?", backspace: "escape" };
const PAGE_KEYS: Record<string, "help" | "attention" | "log"> = { "?": "help", "!": "attention", l: "log" };

/** Does what `press` asks for, and gives what to tell the person, if anything. */
export async function act(model: Model, press: Press): Promise<string | undefined> {
  const { prompt, page, room } = model;
  if (press.name === "ctrl-c" && prompt?.text === undefined) return void model.quit();
  if (prompt) return answer(model, prompt, press);
  const key = SAME_KEYS[press.name] ?? press.name;
  const kind = PAGE_KEYS[key];
  const step = { down: 1, up: -1, pagedown: room, pageup: -room, end: Infinity, home: -Infinity }[key];
  if (step) move(model, step);
  else if (kind) model.page = page?.kind === kind ? undefined : { kind, scroll: kind === "log" ? Infinity : 0 };
  else if (key === "enter" && !page) model.page = { kind: "agent", scroll: 0 };
  else if (key === "enter" || key === "escape") model.page = undefined;
  else if (key === "tab") return selectNextInNeed(model);
  else if (key === "m" || key === "M" || key === "t") compose(model, key);
  else if (key === "g") return visit(chosen(model), model.overview.env);
  else if (key === "d") await showLoss(model);
  else if (key === "r") await offerRestore(model);
  else if (key === "a") model.switchScope();
  else if (key === "q") model.quit();
}

async function answer(model: Model, prompt: NonNullable<Model["prompt"]>, press: Press): Promise<string | undefined> {
  const [{ text }, { name }] = [prompt, press];
  if (text === undefined) {
    // A paste presses no key.
    if (!name) return undefined;
    model.prompt = undefined;
    return name.toLowerCase() === "y" ? prompt.submit("") : "Nothing was changed";
  }
  // The text stays until it is stored, so that a failure does not cost the person their words.
  const receipt = name === "enter" && text.trim() !== "" ? await prompt.submit(text) : undefined;
  if (["escape", "enter", "ctrl-c"].includes(name)) model.prompt = undefined;
  else if (name === "backspace") prompt.text = text.replace(LAST_CHARACTER, "");
  else if (name === "ctrl-w") prompt.text = text.trimEnd().replace(/(?<!\S)\S+$/, "");
  else prompt.text = name === "ctrl-u" ? "" : text + press.text;
  return receipt;
}

export function selectedIn({ overview: { rows }, selectedId }: Model): Row | undefined {
  return rows.find(({ id }) => id === selectedId) ?? rows[0];
}

export function lossesIn({ overview }: Model) {
  return overview.attention.flatMap(({ loss, agent }) => (loss ? { ...loss, agent } : []));
}

function chosen(model: Model): Row {
  const row = selectedIn(model);
  if (!row) throw new Failure("No agent is here");
  return row;
}

function move(model: Model, by: number): void {
  const { page, overview } = model;
  const at = overview.rows.findIndex(({ id }) => id === selectedIn(model)?.id);
  if (page) page.scroll = Math.max(0, Number.isFinite(by) ? page.scroll + by : by);
  else model.selectedId = overview.rows[Math.max(0, Math.min(overview.rows.length - 1, at + by))]?.id;
}

function selectNextInNeed(model: Model): string | undefined {
  const { rows, attention } = model.overview;
  const needy = [...new Set(attention.flatMap(({ agent }) => rows.filter(({ name }) => name === agent)))];
  if (needy.length === 0) return "No agent needs you";
  const at = model.selectedId ? needy.indexOf(chosen(model)) : -1;
  model.selectedId = needy[(at + 1) % needy.length]?.id;
}

function compose(model: Model, key: "m" | "M" | "t"): void {
  const [to, { env }] = [chosen(model), model.overview];
  const ask = key === "m" ? askOfPerson(to) : undefined;
  const words = ask
    ? ["reply", "--as", ask.as, ask.id]
    : ["send", "--as", personsName(env), ...(key === "t" ? ["--ask"] : []), to.name];
  async function submit(text: string): Promise<string> {
    // A chosen name means something only in its own repository.
    const [id] = (await run([...selfCommand(), ...words, "-"], env, to.folder ?? to.checkout, text)).split(" ");
    const done = ask ? `Answered ${ask.id} of` : `Sent ${key === "t" ? "task" : "message"} ${id} to`;
    return `${done} ${to.name}${to.state === "ended" ? "; it has ended, and will get it if it comes back" : ""}`;
  }
  model.prompt = {
    lead: `${ask ? "Answer to" : key === "t" ? "Task for" : "Message to"} ${to.name}: `,
    text: "",
    submit,
  };
}

/** Shows the selected agent's loss, else the first; and from one loss, the next. */
async function showLoss(model: Model) {
  const [losses, { page, overview }] = [lossesIn(model), model];
  const shownAt = page?.kind === "diff" ? losses.findIndex(({ id }) => id === page.loss.id) : undefined;
  const own = losses.find(({ agent }) => agent === selectedIn(model)?.name);
  const loss = shownAt === undefined ? (own ?? losses[0]) : losses[(shownAt + 1) % losses.length];
  if (!loss) throw new Failure("No work has been lost");
  const diff = await run([...selfCommand(), "restore", loss.id, "--diff"], overview.env, loss.checkout);
  const rows = diff.trimEnd().split("\n");
  const lines = rows.slice(0, MOST_DIFF_LINES).map((text): Line => [[text, DIFF_STYLES[text[0] ?? ""]]]);
  if (rows.length > MOST_DIFF_LINES) lines.push([[`and ${rows.length - MOST_DIFF_LINES} more lines`, "dim"]]);
  model.page = { kind: "diff", loss, lines, scroll: 0 };
  return loss;
}

async function offerRestore(model: Model): Promise<void> {
  const { id, path, checkout } = model.page?.kind === "diff" ? model.page.loss : await showLoss(model);
  async function submit(): Promise<string> {
    const report = await run([...selfCommand(), "restore", id], model.overview.env, checkout);
    model.page = undefined;
    return report.trim();
  }
  model.prompt = { lead: `Restore ${path}? `, submit };
}

/** @throws {Failure} With what the program said, if it fails. */
function run([file = "", ...args]: string[], env: NodeJS.ProcessEnv, folder = "", input = ""): Promise<string> {
  const options = { env, cwd: existsSync(folder) ? folder : undefined, timeout: MINUTE, maxBuffer: 16 * MIB };
  return new Promise((resolve, reject) => {
    const { stdin } = execFile(file, args, options, (error, stdout, stderr) =>
      error ? reject(new Failure(stderr.replace(/^error: /, "").trim() || describeError(error))) : resolve(stdout),
    );
    stdin?.on("error", () => {}).end(input);
  });
}

/** Makes the agent's pane the one that its tmux session shows, and takes our own tmux client there. */
async function visit({ name, state, agent, machine }: Row, env: NodeJS.ProcessEnv): Promise<string> {
  const socketOf = (variable = "") => variable.replace(/,\d+,-?\d+$/, "");
  const [socket, pane = ""] = [socketOf(agent?.tmux), agent?.pane];
  if (state === "ended") throw new Failure(`Cannot go to ${name}: it has ended`);
  if (machine) throw new Failure(`Cannot go to ${name}: it is on ${machine}`);
  // An agent can write its own record, so the pane must be no more than an id.
  if (!socket.startsWith("/") || !/^%\d+$/.test(pane))
    throw new Failure(`Cannot go to ${name}: it is in no tmux pane that we know of`);
  const tmux = (...words: string[]) => run(["tmux", "-S", socket, ...words], env);
  await tmux("select-window", "-t", pane, ";", "select-pane", "-t", pane);
  if (socketOf(env.TMUX) === socket && (await tmux("switch-client", "-t", pane).catch(() => undefined)) !== undefined)
    return `Went to ${name}`;
  return `Selected the pane of ${name}. See it with: ${shellCommand(["tmux", "-S", socket, "attach", "-t", pane])}`;
}
