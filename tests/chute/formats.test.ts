import { expect, test } from "bun:test";
import { parseInstant } from "../../lib/base/time.ts";
import {
  compareNames,
  messageIdOf,
  microsOfStamp,
  newName,
  parseName,
  stampOfId,
  stampOfMicros,
} from "../../lib/chute/pool/dialect.ts";
import { formatDocument, parseDocument } from "../../lib/chute/pool/frontmatter.ts";
import { seededRandom } from "../support/random.ts";

test("any header and body survive being written and read", () => {
  const random = seededRandom();
  const text = () => random.pick([random.text(), random.text(3), "null", "~", "\u2028", "\\n", "\0"]);
  for (let round = 0; round < 3000; round++) {
    const fields = new Map([0, 1, 2].map((key) => [`k${key}`, random.below(4) ? text() : [text(), text()]]));
    const body = `${random.text().replaceAll("\r", "")}.`;
    const document = parseDocument(formatDocument(fields, body), { nullIsEmpty: true });
    expect(document.value).toEqual({ fields, body: `\n${body}\n` });
  }
});

test.each([
  ["a:b", "b"],
  ["a: b: c # d", "b: c # d"],
  ["a: [x, y]", "[x, y]"],
  ["a: null", "null"],
  ["a: 'x y'", "x y"],
  ['a: "\\u00e9\\t\\q"', "é\t\\q"],
  ["a:\n- x\n  - y", ["x", "y"]],
  ["a: 1\na: 2", undefined],
  ["a:\n  b: 1", undefined],
  ["a: |\n  text", undefined],
])("the header %j gives %j", (header, value) => {
  expect(parseDocument(` --- \n${header}\n---`).value?.fields.get("a")).toEqual(value);
});

test("no text crashes or stalls the header parser", () => {
  const random = seededRandom();
  const pieces = ["---\n", "\n", "a:", "- ", " ", '"', "\\", "\\U0011ffff", "\\x", "'", "\r", "b"];
  const huge = ["\n", " ", "\n ", "-", "a:\n", '"\\'].map((piece) => `---\n${piece.repeat(500_000)}`);
  for (const text of [...Array.from({ length: 5000 }, () => `---\n${random.text(20, pieces)}`), ...huge]) {
    const { value, problem } = parseDocument(text);
    expect(Boolean(value)).toBe(!problem);
  }
});

test("names in both dialects read back, sort by time, and lead from their id to their stamp", () => {
  const random = seededRandom();
  for (let round = 0; round < 2000; round++) {
    const micros = BigInt(random.below(4e9)) * 1_000_000n + BigInt(random.pick([0, 999_999, random.below(1e6)]));
    const from = `a${random.text(8, ["-", "from", "msg", "r", "1"])}`;
    const [earlier, later] = [micros, micros + 1n].map((at) =>
      newName(random.pick(["", "3"]), from, stampOfMicros(at)),
    );
    expect(parseName(earlier.filename)).toEqual(earlier);
    expect(microsOfStamp(earlier.stamp)).toBe(micros);
    expect(compareNames(earlier, later)).toBe(-1);
    expect(stampOfId(messageIdOf(earlier, from))).toBe(earlier.stamp);

    const at = random.below(earlier.filename.length);
    const damaged = earlier.filename.slice(0, at) + random.pick(["/", "\n", "é", " "]) + earlier.filename.slice(at);
    expect(parseName(damaged)).toBeUndefined();
  }
});

test("times are read with any offset, and never guessed at", () => {
  for (const text of ["2030-01-31T09:00:00Z", "2030-01-31 11:00:00.000000000+02:00", "2030-01-31t04:00-0500"])
    expect(parseInstant(text)).toBe(Date.UTC(2030, 0, 31, 9));
  for (const text of ["2030-01-31T09:00:00", "2030-02-30T09:00:00Z", "01/02/2030", ""])
    expect(parseInstant(text)).toBeUndefined();
});
