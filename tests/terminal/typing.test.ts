import { expect, test } from "bun:test";
import { createScreen } from "../../lib/terminal/screen.ts";
import { typeCue } from "../../lib/terminal/typing.ts";

test("Enter waits until a slow client has shown the paste", async () => {
  const screen = createScreen(80, 5);
  await screen.write("❯ ");
  const seen = [];
  const terminal = {
    look: () => ({ view: screen.view, stillMs: Infinity, untouchedMs: Infinity }),
    paste: (text) => setTimeout(() => seen.push("shown") && screen.write(text), 900),
    press: (key) => seen.push(key) && screen.write("\r\x1b[K❯ "),
  };
  const cueing = { cue: "[crosstalk] Mail", policy: "after-idle", idleGraceMs: 0, busyGraceMs: 0 } as const;
  expect(await typeCue(terminal, cueing, { reported: "resting", waitedMs: 0, onEnter() {} })).toBeUndefined();
  expect(seen).toEqual(["shown", "Enter"]);
});
