import { expect, test } from "bun:test";
import { parseCommandLine } from "../../lib/base/command.ts";
import { FENCE_BYTES, fenced, headWithin, oneLine, safeJson, visible } from "../../lib/base/display.ts";
import { Failure } from "../../lib/base/errors.ts";
import { shellCommand } from "../../lib/base/launch.ts";
import { parseDuration, pastTime } from "../../lib/base/time.ts";
import { seededRandom } from "../support/random.ts";

const GRAMMAR = {
  args: { target: { help: "" }, text: { help: "", optional: true, verbatim: true } },
  flags: {
    to: { type: "string", help: "", env: "TO" },
    ask: { type: "boolean", help: "" },
    limit: { type: "integer", help: "", min: 0 },
    repo: { type: "list", help: "" },
  },
};
const parse = (line, env = {}) => parseCommandLine(GRAMMAR, line.split(" "), env);

test.each([
  ["t -to bob", { to: "bob" }],
  ["t --to=a=b --to --last", { to: "--last" }],
  ["t x -ask", { ask: true }],
  ["t x --ask=false --limit 3", { ask: false, limit: 3 }],
  ["t --repo a,b -repo=c", { repo: ["a,b", "c"] }],
])("flags in %j", (line, flags) => {
  expect(parse(line).flags).toMatchObject(flags);
});

test("a variable stands in for a flag that is not given", () => {
  expect([parse("t", { TO: "env" }).flags.to, parse("t --to flag", { TO: "env" }).flags.to]).toEqual(["env", "flag"]);
});

test.each([
  ["t x --limt 3", 'did you mean "--limit"'],
  ["t x --to", "Missing a value"],
  ["t x y", 'Unexpected argument "y"'],
  ["t x --ask=maybe", "true or false"],
  ["t x --limit -1", "at least 0"],
  ["t x --constructor", "Unknown flag"],
])("%j is refused", (line, message) => {
  expect(() => parse(line)).toThrow(message);
});

test("any command line parses or is refused with a Failure", () => {
  const random = seededRandom();
  const word = () =>
    random.pick(["--to", "-ask", "--limit", "--", "-", "--repo=", "3", random.text(4), `--${random.text(3)}`]);
  for (let round = 0; round < 3000; round++) {
    const words = Array.from({ length: random.below(6) }, word);
    try {
      expect(parseCommandLine(GRAMMAR, words, {})).toBeTruthy();
    } catch (error) {
      expect(error).toBeInstanceOf(Failure);
    }
  }
});

test("durations add up their parts, and anything else is none", () => {
  const random = seededRandom();
  for (let round = 0; round < 2000; round++) {
    const [hours, minutes, millis] = [random.below(99), random.below(99), random.below(999)];
    expect(parseDuration(`${hours}h${minutes}M ${millis}ms`)).toBe(hours * 3_600_000 + minutes * 60_000 + millis);
    expect(parseDuration(random.text(8, [..."0123456789.smhd -e"])) ?? 0).toBeWithin(0, Number.MAX_SAFE_INTEGER);
  }
  expect([parseDuration("1.5"), parseDuration("2", "d")]).toEqual([1500, 172_800_000]);
  for (const junk of ["", "m", "5x", "-5s", "1.2.3", "5m5", "1e3", "9".repeat(100_000)])
    expect(parseDuration(junk)).toBeUndefined();
});

test("no peer's text gets a control code out, or closes its fence", () => {
  const random = seededRandom();
  for (let round = 0; round < 2000; round++) {
    const text = random.text(30) + String.fromCharCode(random.below(0xa0)) + random.text(300);
    const block = fenced(text, text);
    expect(visible(text) + oneLine(text) + safeJson(text) + block).not.toMatch(/[^\P{Cc}\n\t]/u);
    expect(JSON.parse(safeJson(text))).toBe(text);
    expect(oneLine(text)).not.toContain("\n");
    expect(block.indexOf(block.split("\n").at(-1))).toBe(block.lastIndexOf("\n") + 1);
    expect(Buffer.byteLength(block) - Buffer.byteLength(visible(text))).toBeLessThanOrEqual(FENCE_BYTES);
    const head = headWithin(text, 20);
    expect([text.startsWith(head), head.isWellFormed(), Buffer.byteLength(head) <= 20]).toEqual([true, true, true]);
  }
});

test("any words survive a real shell", () => {
  const random = seededRandom();
  const words = Array.from({ length: 300 }, () => random.text(12));
  const { stdout } = Bun.spawnSync(["sh", "-c", shellCommand(["printf", "%s\\0", ...words])], { env: {} });
  expect(stdout.toString().split("\0").slice(0, -1)).toEqual(words);
});

test("a past time is read however it is typed, and a day that does not exist is refused", () => {
  const local = new Date(2020, 0, 31, 9, 5).getTime();
  for (const typed of ["2020-01-31 09:05", "2020-01-31t9:05", " 2020-01-31T09:05:00 ", new Date(local).toISOString()])
    expect(pastTime(typed, "--at")).toBe(local);
  expect(pastTime("2020-01-31", "--since")).toBe(new Date(2020, 0, 31).getTime());
  expect(new Date(pastTime("9:05", "--since")).toTimeString()).toStartWith("09:05:00");
  expect(new Date(pastTime("Yesterday", "--at")).toTimeString()).toStartWith("00:00:00");
  expect(Date.now() - pastTime("2h ago", "--at")).toBeWithin(7_200_000, 7_260_000);
  for (const typed of ["2020-02-30", "noon", ""]) expect(() => pastTime(typed, "--at")).toThrow("for --at");
});
