import { expect, test } from "bun:test";
import { trackDisplayModes } from "../../../lib/terminal/pty.ts";
import { createScreen } from "../../../lib/terminal/screen.ts";
import { judgeScreen } from "../../../lib/terminal/typing.ts";
import { seededRandom } from "../../support/random.ts";

const CUE = "[agentchute:run] check inbox";
const RULE = "─".repeat(20);
const faint = (text) => `\x1b[2m${text}\x1b[22m`;

/** Draws `picture`, in which `@` marks the cursor. */
async function verdictOf(picture, columns = 60) {
  const screen = createScreen(columns, 20);
  screen.write(`${picture.replaceAll("\n", "\r\n").replace("@", "\x1b7")}\x1b8`);
  return judgeScreen(await screen.view(), CUE);
}

test.each([
  ["empty", `${RULE}\n❯\u00a0@\n${RULE}\n  ? for shortcuts`],
  ["empty", `${RULE}\n❯ @T${faint('ry "fix the tests"')}\n${RULE}`],
  ["empty", `› @${faint("Ask Codex to do anything")}\n\n  model · folder`],
  ["empty", " > @  Type your message or a path\n\n workspace"],
  ["empty", `❯ 1. An earlier prompt\n\nAn answer (y/n)\n${RULE}\n❯ @\n${RULE}`],
  ["empty", `${RULE}\n\n   @\n >   Type your message`],
  ["draft", `${RULE}\n\n       @\n > half`],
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
])("the verdict is %s for %j", async (verdict, picture) => {
  expect(await verdictOf(picture)).toBe(verdict);
});

test("a cue that wraps in a narrow terminal is still known", async () => {
  expect(await verdictOf(`❯ ${CUE}@`, 16)).toBe("cued");
});

test("any output, at any size, gets a verdict", async () => {
  const random = seededRandom();
  const pieces = [..."❯> a\r\n\x1b[]?;09\x07\t\b@LMT空", "\x1b[2m", "\x1b[3;4H", "\x1b[999999999999", "\x1b[?1049h"];
  for (let round = 0; round < 200; round++) {
    const screen = createScreen(10, 4);
    await screen.write(random.text(60, pieces));
    screen.resize(2 + random.below(12), 1 + random.below(6));
    expect(judgeScreen(await screen.view(), CUE)).toMatch(/^(empty|working|draft|dialog|unknown)$/);
  }
});

test("only the modes that a program leaves on are undone", async () => {
  const modes = trackDisplayModes();
  const screen = createScreen(80, 24, modes.note);
  await screen.write("\x1b[?1049h\x1b[>1u\x1b[?25l\x1b[?1000;2004h\x1b[?1000l");
  expect(modes.undoing()).toBe("\x1b[?2004l\x1b[?25h\x1b[<1u\x1b[?1049l\x1b[m");
  await screen.write(modes.undoing());
  expect(modes.undoing()).toBe("");
});
