/** What each key does. */

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { personsName } from "../../agents/names.ts";
import type { Style } from "../../base/display.ts";
import { describeError, Failure } from "../../base/errors.ts";
import { MIB } from "../../base/input.ts";
import { selfCommand, shellCommand } from "../../base/launch.ts";
import { MINUTE } from "../../base/time.ts";
import type { Row } from "../overview.ts";
import { askOfPerson } from "../wording.ts";
import type { Press } from "./console.ts";
import type { Line } from "./line.ts";
import { type Draft, type Loss, lossesIn, type Model, type Page, type Question, selectedIn } from "./model.ts";

const MOST_DIFF_LINES = 5000;
/** With its accents, and the emoji that are joined to it. */
const LAST_CHARACTER = /(?:\P{M}\p{M}*\u200d)*\P{M}\p{M}*$/u;
const DIFF_STYLES: Record<string, Style> = { "+": "green", "-": "red", "@": "cyan" };

interface Controls {
  model: Model;
  env: NodeJS.ProcessEnv;
  quit(): void;
  /** Follows the whole machine, or only the repository again. */
  switchScope(): void;
}

/** An action gives what to tell the person, if anything. */
// biome-ignore lint/suspicious/noConfusingVoidType: most actions have no return statement
type Told = string | void | Promise<string | void>;

interface Binding {
  keys: string[];
  /** How `?` shows the keys, and what they do. Without these it is a spelling of the one before. */
  label?: string;
  help?: string;
  act(controls: Controls): Told;
}

function chosen(model: Model): Row {
  const row = selectedIn(model);
  if (!row) throw new Failure("No agent is here");
  return row;
}

function move({ model }: Controls, by: number): void {
  const { page, overview } = model;
  const at = overview.rows.findIndex(({ id }) => id === selectedIn(model)?.id);
  if (page) page.scroll = Math.max(0, Number.isFinite(by) ? page.scroll + by : by);
  else model.selectedId = overview.rows[Math.max(0, Math.min(overview.rows.length - 1, at + by))]?.id;
}

function selectNextInNeed({ model }: Controls): Told {
  const { rows, attention } = model.overview;
  const needy = [...new Set(attention.flatMap(({ agent }) => rows.filter(({ name }) => name === agent)))];
  if (needy.length === 0) return "No agent needs you";
  const at = model.selectedId ? needy.indexOf(chosen(model)) : -1;
  model.selectedId = needy[(at + 1) % needy.length]?.id;
}

function toggle({ model }: Controls, kind: Exclude<Page["kind"], "diff">): void {
  model.page = model.page?.kind === kind ? undefined : { kind, scroll: kind === "log" ? Infinity : 0 };
}

function compose({ model }: Controls, isTask: boolean, mayAnswer = false): void {
  const to = chosen(model);
  model.question = { kind: "message", to, isTask, text: "", answers: mayAnswer ? askOfPerson(to) : undefined };
}

/** Shows the selected agent's loss, else the first; and from one loss, the next. */
async function showLoss({ model, env }: Controls): Promise<void> {
  const [losses, { page }] = [lossesIn(model), model];
  const shownAt = page?.kind === "diff" ? losses.findIndex(({ loss }) => loss.id === page.loss.id) : undefined;
  const own = losses.find(({ agent }) => agent === selectedIn(model)?.name);
  const loss = (shownAt === undefined ? (own ?? losses[0]) : losses[(shownAt + 1) % losses.length])?.loss;
  if (!loss) throw new Failure("No work has been lost");
  const rows = (await diffOf(loss, env)).trimEnd().split("\n");
  const lines = rows.slice(0, MOST_DIFF_LINES).map((text): Line => [[text, DIFF_STYLES[text[0] ?? ""]]]);
  if (rows.length > MOST_DIFF_LINES) lines.push([[`and ${rows.length - MOST_DIFF_LINES} more lines`, "dim"]]);
  model.page = { kind: "diff", loss, lines, scroll: 0 };
}

async function offerRestore(controls: Controls): Promise<void> {
  const { model } = controls;
  if (model.page?.kind !== "diff") await showLoss(controls);
  if (model.page?.kind === "diff") model.question = { kind: "restore", loss: model.page.loss };
}

function closePage({ model }: Controls): void {
  model.page = undefined;
}

export const BINDINGS: Binding[] = [
  {
    keys: ["down", "j", "ctrl-n"],
    label: "↑ ↓  k j",
    help: "select an agent, or scroll a page",
    act: (c) => move(c, 1),
  },
  { keys: ["up", "k", "ctrl-p"], act: (c) => move(c, -1) },
  {
    keys: ["pagedown", " "],
    label: "PgUp PgDn",
    help: "move by a screen; Home and End go to either end",
    act: (c) => move(c, c.model.room),
  },
  { keys: ["pageup"], act: (c) => move(c, -c.model.room) },
  { keys: ["home"], act: (c) => move(c, -Infinity) },
  { keys: ["end"], act: (c) => move(c, Infinity) },
  { keys: ["tab"], label: "Tab", help: "select the next agent that needs you", act: selectNextInNeed },
  {
    keys: ["enter"],
    label: "Enter",
    help: "open its details: tasks, files and recent traffic",
    act: (c) => (c.model.page ? closePage(c) : toggle(c, "agent")),
  },
  {
    keys: ["m"],
    label: "m",
    help: "send it a message, which answers its ask if it has one",
    act: (c) => compose(c, false, true),
  },
  { keys: ["M"], label: "M", help: "write to it, and leave its ask open", act: (c) => compose(c, false) },
  { keys: ["t"], label: "t", help: "give it a task, which it must answer", act: (c) => compose(c, true) },
  { keys: ["g"], label: "g", help: "jump to its tmux pane", act: ({ model, env }) => visit(chosen(model), env) },
  { keys: ["d"], label: "d", help: "show the diff of lost work; again for the next loss", act: showLoss },
  { keys: ["r"], label: "r", help: "restore that work, once you say y", act: offerRestore },
  { keys: ["!"], label: "!", help: "list all that needs attention, with remedies", act: (c) => toggle(c, "attention") },
  { keys: ["l"], label: "l", help: "show the log", act: (c) => toggle(c, "log") },
  {
    keys: ["a"],
    label: "a",
    help: "switch between this repository and the whole machine",
    act: (c) => c.switchScope(),
  },
  { keys: ["?", "h"], label: "?", help: "list these keys", act: (c) => toggle(c, "help") },
  { keys: ["escape", "backspace"], label: "Esc", help: "go back", act: closePage },
  { keys: ["q"], label: "q", help: "quit", act: (c) => c.quit() },
];

function edited(text: string, { name, text: typed }: Press): string {
  if (name === "backspace") return text.replace(LAST_CHARACTER, "");
  if (name === "ctrl-w") return text.trimEnd().replace(/(?<!\S)\S+$/, "");
  return name === "ctrl-u" ? "" : text + typed;
}

async function answerRestore({ model, env }: Controls, loss: Loss, { name }: Press): Promise<string | undefined> {
  if (!name) return undefined;
  model.question = undefined;
  if (name.toLowerCase() !== "y") return "Nothing was changed";
  const report = await restore(loss, env);
  model.page = undefined;
  return report.trim();
}

async function answer(controls: Controls, question: Question, press: Press): Promise<string | undefined> {
  const { model, env } = controls;
  if (question.kind === "restore") return answerRestore(controls, question.loss, press);
  const isSent = press.name === "enter" && question.text.trim() !== "";
  if (!isSent) {
    const isDropped = ["escape", "enter", "ctrl-c"].includes(press.name);
    model.question = isDropped ? undefined : { ...question, text: edited(question.text, press) };
    return undefined;
  }
  // The text stays until it is stored, so that a failure does not cost the person their words.
  const receipt = await sendTo(question, env);
  model.question = undefined;
  return receipt;
}

export function act(controls: Controls, press: Press): Told {
  const { question } = controls.model;
  if (press.name === "ctrl-c" && question?.kind !== "message") return controls.quit();
  if (question) return answer(controls, question, press);
  return BINDINGS.find(({ keys }) => keys.includes(press.name))?.act(controls);
}

// What `top` does for the person. Each action is a command that they could have typed, and gives what to tell them.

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

async function sendTo({ to, text, isTask, answers }: Draft, env: NodeJS.ProcessEnv): Promise<string> {
  const flags = ["--as", answers?.as ?? personsName(env), ...(isTask ? ["--ask"] : [])];
  const words = answers ? ["reply", ...flags, answers.id] : ["send", ...flags, to.name];
  // A chosen name means something only in its own repository.
  const receipt = await run([...selfCommand(), ...words, "-"], env, to.folder ?? to.checkout, text);
  const later = to.state === "ended" ? "; it has ended, and will get it if it comes back" : "";
  if (answers) return `Answered ${answers.id} of ${to.name}${later}`;
  return `Sent ${isTask ? "task" : "message"} ${receipt.split(" ")[0]} to ${to.name}${later}`;
}

function diffOf({ id, checkout }: Loss, env: NodeJS.ProcessEnv): Promise<string> {
  return run([...selfCommand(), "restore", id, "--diff"], env, checkout);
}

export function restore({ id, checkout }: Loss, env: NodeJS.ProcessEnv): Promise<string> {
  return run([...selfCommand(), "restore", id], env, checkout);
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
  const hasSwitched =
    socketOf(env.TMUX) === socket &&
    (await tmux("switch-client", "-t", pane).then(
      () => true,
      () => false,
    ));
  return hasSwitched
    ? `Went to ${name}`
    : `Selected the pane of ${name}. See it with: ${shellCommand(["tmux", "-S", socket, "attach", "-t", pane])}`;
}
