import { expect, test } from "bun:test";
import { trackDisplayModes } from "../../../lib/terminal/display-modes.ts";
import { judgeScreen } from "../../../lib/terminal/prompt.ts";
import { createScreen, textOf } from "../../../lib/terminal/screen.ts";
import { seededRandom } from "../../support/random.ts";
import { createSandbox } from "../../support/sandbox.ts";
import { createTmux } from "../../support/tmux.ts";
import { until } from "../../support/until.ts";

const CUE = "[agentchute:run] check inbox";
const RULE = "─".repeat(20);
const faint = (text) => `\x1b[2m${text}\x1b[22m`;

/** Draws `picture`, in which `@` marks the cursor. */
function verdictOf(picture, columns = 60) {
  const screen = createScreen(columns, 20);
  screen.write(`${picture.replaceAll("\n", "\r\n").replace("@", "\x1b7")}\x1b8`);
  return judgeScreen(screen, CUE);
}

test.each([
  ["empty", `${RULE}\n❯\u00a0@\n${RULE}\n  ? for shortcuts`],
  ["empty", `${RULE}\n❯ @T${faint('ry "fix the tests"')}\n${RULE}`],
  ["empty", `› @${faint("Ask Codex to do anything")}\n\n  model · folder`],
  ["empty", " > @  Type your message or a path\n\n workspace"],
  ["empty", `❯ 1. An earlier prompt\n\nAn answer (y/n)\n${RULE}\n❯ @\n${RULE}`],
  ["empty", "aider> @"],
  ["working", `${RULE}\n❯ @\n${RULE}\n  esc to interrupt`],
  ["working", " Thinking (esc to cancel, 1s)\n\n * @  Type your message"],
  ["cued", `${RULE}\n❯ ${CUE}@\n${RULE}`],
  ["draft", `❯ delete the old ${CUE}@`],
  ["draft", `❯ ${CUE}@ and more`],
  ["draft", "❯ half@"],
  ["draft", "❯ @half"],
  ["draft", "❯ @h"],
  ["draft", "❯ @\x1b[38;5;2mhalf in colour 2"],
  ["draft", "❯ @\x1b[38;2;2;2;2mhalf in true colour"],
  ["draft", "❯   @"],
  ["draft", `❯ @\n\n  a later line\n${RULE}`],
  ["draft", `❯ a first line\n  @\n${RULE}`],
  ["draft", `${RULE}\n❯ a first line\n  > @\n${RULE}`],
  ["dialog", " Do you want to create x?\n @❯ 1. Yes\n   2. No"],
  ["dialog", "│ Apply this change?\n│ ● 1. Allow once\n╰──────────╯\n@"],
  ["dialog", "Overwrite? [Y/n] @"],
  ["dialog", "Overwrite? (y/N)\n> @"],
  ["unknown", "dev:~$ @"],
  ["unknown", " ! @"],
  ["unknown", "@"],
])("the verdict is %s for %j", (verdict, picture) => {
  expect(verdictOf(picture)).toBe(verdict);
});

test("a cue that wraps in a narrow terminal is still known", () => {
  expect(verdictOf(`❯ ${CUE}@`, 16)).toBe("cued");
});

const PIECES = [
  ...["a", "bc", " ", "é", "\r", "\r\n", "\n", "\x1bM", "\x1b]0;title\x07", "\x1b[2m", "\x1b[m"],
  ...["A", "2B", "3C", "D", "5G", "3;4H", "H", "K", "1K", "2K", "J", "1J", "2X", "P", "S", "4d", "E", "F"].map(
    (code) => `\x1b[${code}`,
  ),
];
const contentOf = ({ rows, cursor }) => ({
  text: rows
    .map((row) => textOf(row).trimEnd())
    .join("\n")
    .trimEnd(),
  ...cursor,
});

test("the screen agrees with tmux on random output", async () => {
  using sandbox = createSandbox();
  using tmux = createTmux(sandbox);
  const random = seededRandom();
  for (let round = 0; round < 25; round++) {
    const output = `${random.text(80, PIECES)}\x1b]0;drawn\x07`;
    const screen = createScreen(80, 8);
    screen.write(output);
    const pane = tmux.open(["sh", "-c", `stty raw; cat ${sandbox.write("output", output)}; sleep 100`], {
      columns: 80,
      rows: 8,
    });
    await until(() => pane.ask("pane_title") === "drawn");
    expect({ output, ...contentOf(screen) }).toEqual({
      output,
      text: pane.screen(),
      x: Number(pane.ask("cursor_x")),
      y: Number(pane.ask("cursor_y")),
    });
    pane.close();
  }
});

test("any output draws the same however it is split, and stays within the screen", () => {
  const random = seededRandom();
  const wild = [...PIECES, ..."\x1b[]?;09:>\\P\x07\t\b@LMTrsu空", "\x1b[999999999999", "\x1b[?1049h", "\x1b[?1049l"];
  for (let round = 0; round < 2000; round++) {
    const output = random.text(60, wild);
    const [whole, split] = [createScreen(10, 4), createScreen(10, 4)];
    whole.write(output);
    for (const character of output) split.write(character);
    expect({ output, ...contentOf(split) }).toEqual({ output, ...contentOf(whole) });
    expect(whole.rows.map((row) => row.length <= 10)).toEqual([true, true, true, true]);
    const [columns, lines] = [2 + random.below(12), 1 + random.below(6)];
    whole.resize(columns, lines);
    whole.write(output);
    expect(whole.rows.map((row) => row.length <= columns)).toEqual(Array(lines).fill(true));
    judgeScreen(whole, CUE);
  }
});

test("only the modes that a program leaves on are undone", () => {
  const modes = trackDisplayModes();
  const screen = createScreen(80, 24, modes.note);
  screen.write("\x1b[?1049h\x1b[>1u\x1b[?25l\x1b[?1000;2004h\x1b[?1000l");
  expect(modes.undoing()).toBe("\x1b[?2004l\x1b[?25h\x1b[<1u\x1b[?1049l\x1b[m");
  screen.write(modes.undoing());
  expect(modes.undoing()).toBe("");
});
