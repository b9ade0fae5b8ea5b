import { expect, test } from "bun:test";
import stringWidth from "string-width";
import { fenced, oneLine, safeJson, table, visible } from "../../lib/base/display.ts";
import { widthOf } from "../../lib/base/width.ts";
import { painted, wrapped } from "../../lib/view/line.ts";
import { pressDecoder } from "../../lib/view/top/console.ts";
import { createTeam } from "../support/team.ts";

const HIDDEN = /[\p{Cs}\u{e0000}-\u{e007f}\x7f-\x9f]/u;

test("tag characters and lone surrogates are spelled out, and JSON keeps their value", () => {
  const text = "a\u{e0041}b\ud83dc\udc00🙂\x9b";
  expect(visible(text)).toBe("a\\u{e0041}b\\ud83dc\\udc00🙂\\x9b");
  for (const shown of [oneLine(text), fenced(text, text), safeJson(text)]) expect(shown).not.toMatch(HIDDEN);
  expect(JSON.parse(safeJson(text))).toBe(text);
});

test("neither reaches a model from a line that a script wrote", async () => {
  using team = createTeam();
  const agent = await team.join("lead");
  await agent.ok("comms", "join", "build");
  await team.sh(
    `printf '%s\\n' '{"from":"x\\udb40\\udc41","body":"half \\ud83d of it"}' >> home/catalyst/comms/channels/build.jsonl`,
  );
  const context = await agent.news();
  expect(context).toContain("half \\ud83d of it");
  expect(context).not.toMatch(HIDDEN);
});

test("a table's columns line up under wide and combining characters", () => {
  const lines = table(["ab", "漢字", "👩‍👩‍👧", "e\u0301"].map((name) => [name, "|"])).split("\n");
  expect(lines.map((line) => stringWidth(line))).toEqual([7, 7, 7, 7]);
});

test("Bun's measure, and the short cut for narrow text, agree with the library that Node uses", () => {
  const latin = Array.from({ length: 0x2e0 }, (_, code) => String.fromCharCode(0x20 + code));
  const texts = [...latin.filter((one) => /\P{C}/u.test(one)), ..."›…→↑↓─│●○▲한ｱ🙂", "👩‍👩‍👧", "🇯🇵", "❤️", "👍🏽"];
  expect(texts.filter((text) => widthOf(text) !== stringWidth(text))).toEqual([]);
});

test("no line is wider than its screen, and wrapping loses nothing", () => {
  const text = "漢字 é 👩‍👩‍👧 long-word-without-a-break 🙂🙂🙂";
  for (let columns = 2; columns < 50; columns++) {
    const line = painted([[text], ["\x1b[2J"], [text, "bold"]], columns, (_, part) => part);
    expect(stringWidth(line)).toBeLessThanOrEqual(columns);
    const rows = wrapped(text, columns);
    expect(rows.join("")).toBe(text);
    expect(Math.max(...rows.map((row) => stringWidth(row)))).toBeLessThanOrEqual(columns);
  }
});

test("keys are the same wherever their bytes are split, and a paste presses none", () => {
  const input = "\x1b[A\x1bOBé\x1b[6~\x1b[1;5C\x1b[200~q\r\x03\x1b[201~\r\x03\x1b";
  for (let cut = 1; cut < input.length; cut++) {
    const presses = [input.slice(0, cut), input.slice(cut), ""].flatMap(pressDecoder());
    expect(presses.map(({ name }) => name).join()).toBe("up,down,é,pagedown,unknown,,,enter,ctrl-c,escape");
    expect(presses.map(({ text }) => text).join("")).toBe("éq\n");
  }
});
