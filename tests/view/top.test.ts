import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import stringWidth from "string-width";
import { shellCommand } from "../../lib/base/launch.ts";
import { commandOf } from "../support/sandbox.ts";
import { createTeam } from "../support/team.ts";
import { createTmux } from "../support/tmux.ts";
import { openTop, reportAs } from "./support.ts";

const inTmux = test.skipIf(!Bun.which("tmux"));

inTmux("top follows arrivals, a dialog, mail and a death (needs tmux)", async () => {
  using team = createTeam();
  using tmux = createTmux(team);
  const top = await openTop(tmux, { env: { NO_COLOR: "1" } });
  await top.shows("No agent is at work");
  const agent = await team.join("lead");
  await top.shows(/› lead +claude +● working/);

  for (const [status, shown] of [
    ["idle", "○ idle"],
    ["busy", "● working"],
    ["idle", "○ idle"],
  ]) {
    reportAs(team, agent, status);
    await top.shows(shown);
  }
  await agent.hook("dialog", { tool_name: "Bash" });
  reportAs(team, agent, "waiting");
  await top.shows(/Needs attention.*\n! dialog .*lead waits at a dialog[\s\S]*▲ needs-you/);
  reportAs(team, agent, "busy");
  await top.shows("● working");
  expect(top.screen()).not.toContain("dialog");

  await team.ok("send", "lead", "Red \x1b[31malert\x1b]0;title\x07");
  await top.shows("to lead: Red \\x1b[31malert");
  expect(tmux.run("capture-pane", "-pe", "-t", top.id)).not.toContain("\x1b");
  await agent.kill();
  await top.shows(/× ended[\s\S]*departure lead/);
  expect(await team.ok("inbox", "--as", "lead")).toContain("alert");
});

inTmux("keys list themselves, select, send a message and jump to a pane (needs tmux)", async () => {
  using team = createTeam();
  using tmux = createTmux(team);
  const top = await openTop(tmux);
  const [pane, socket] = tmux
    .run("new-window", "-dP", "-F", "#{pane_id} #{socket_path}", "-t", top.ask("session_id"), "cat")
    .trim()
    .split(" ");
  await team.join("lead");
  const worker = await team.join({ name: "worker", env: { TMUX: `${socket},1,0`, TMUX_PANE: pane } });
  await worker.edit("a.txt");
  await top.shows(/worker .*edited a.txt/);

  top.press("?");
  await top.shows(/m +send it a message[\s\S]*q +quit/);
  top.press("?", "g");
  await top.shows("Cannot go to lead: it is in no tmux pane");
  top.press("Down", "Enter");
  await top.shows(/─ worker in .*\n +edited +a.txt/);
  top.press("Enter", "m");
  top.type("--quit `now`?🙂");
  top.press("BSpace");
  top.paste(" a\nb");
  top.press("Enter");
  await top.shows(/Sent message \w+ to worker/);
  expect(await worker.news()).toMatch(/pat writes:\n.*\n--quit `now`\? a\nb\n/);

  // Outside a message, pasted text presses no key.
  top.paste("q");
  top.press("g");
  await team.until(() => tmux.run("display", "-p", "-t", pane, "#{window_active}").trim() === "1");
});

inTmux("a loss shows its diff, and is restored only on y (needs tmux)", async () => {
  using team = createTeam();
  using tmux = createTmux(team);
  const [owner, vandal] = await team.gather("owner", "vandal");
  await owner.edit("notes.txt", "precious\n");
  const top = await openTop(tmux);
  team.script("sweep", "rm notes.txt");
  await vandal.shell("sweep");
  await top.shows(/! lost-work .*owner lost .*notes.txt/);
  top.press("d");
  await top.shows("+precious");
  top.press("r", "n");
  await top.shows("Nothing was changed");
  expect(existsSync(team.path("repo/notes.txt"))).toBe(false);
  top.press("r", "y");
  await top.shows(/Traffic[\s\S]*restore +pat/);
  expect(team.read("repo/notes.txt")).toBe("precious\n");
  await team.until(() => !top.screen().includes("lost-work"));
});

inTmux("fifty agents and wide characters fit at any size (needs tmux)", async () => {
  using team = createTeam();
  using tmux = createTmux(team);
  const [first, wide] = [await team.join("first"), await team.join({ name: "wide", cwd: team.worktree("漢字🙂") })];
  await Promise.all([first.ok("summary", "START"), wide.ok("summary", `START ${"漢".repeat(100)}`)]);
  for (let number = 3; number <= 50; number++) {
    const copy = {
      ...first.record(),
      id: `s${number}`,
      session_id: `s${number}`,
      name: `agent-${number}`,
      started_at: Date.now() + number,
      root: "/~",
      notes: {},
      doing: undefined,
    };
    team.write(`${team.own}/agents/recent/s${number}.json`, JSON.stringify(copy));
  }
  const top = await openTop(tmux);
  await top.shows(/1-\d+ of 50[\s\S]*Traffic/);
  const rows = top
    .screen()
    .split("\n")
    .filter((line) => /working.*START/.test(line));
  const starts = rows.map((line) => stringWidth(line.slice(0, line.indexOf("START"))));
  expect(starts).toEqual([starts[0], starts[0]]);
  expect(rows[1]).toMatch(/漢字🙂.*漢…$/);

  top.press("End");
  await top.shows("› agent-50");
  for (const [columns, height] of [
    [140, 50],
    [30, 8],
    [2, 2],
    [80, 24],
  ]) {
    tmux.run("resize-window", "-t", top.id, "-x", `${columns}`, "-y", `${height}`);
    if (columns === 2) continue;
    await top.shows(/─{3}.*\n[\s\S]*› agent-50/);
    await team.until(() => {
      const lines = top.screen().split("\n");
      return (
        lines.length === height &&
        lines.at(-1).includes("q quit") &&
        lines.some((line) => /^─.{1,}─$/.test(line) && line.length === columns)
      );
    }, top.screen);
  }
});

inTmux.each(["q", "C-c", "SIGTERM", "SIGHUP"])("after %s the terminal is as it was (needs tmux)", async (way) => {
  using team = createTeam();
  using tmux = createTmux(team);
  const top = shellCommand(["sh", "-c", 'echo $$ > pid; exec "$@"', "sh", ...commandOf("crosstalk"), "top"]);
  const pane = tmux.open([
    "sh",
    "-c",
    `before=$(stty -g); echo earlier; ${top}; echo "exit $?"; [ "$(stty -g)" = "$before" ] && echo same; cat`,
  ]);
  await pane.shows("q quit");
  expect(pane.ask("alternate_on")).toBe("1");
  if (way.startsWith("SIG")) process.kill(Number(team.read("pid")), way);
  else pane.press(way);
  await pane.shows(/^earlier\nexit 0\nsame$/);
  expect(["alternate_on", "cursor_flag", "wrap_flag"].map(pane.ask)).toEqual(["0", "1", "1"]);
});

inTmux("a question is shown whole at 80x24, and m answers it (needs tmux)", async () => {
  using team = createTeam();
  using tmux = createTmux(team);
  const [lead] = await team.gather("lead", "a", "b", "c");
  await lead.ok("send", "user", `${"There is much to weigh here. ".repeat(20)}Shall we drop the old API?`, "--ask");
  await lead.ok("send", "a", "Said only once");
  const top = await openTop(tmux);
  await top.shows(/asks you +There is[\s\S]*old API\?[\s\S]*m answer/);
  top.press("m");
  top.type("Yes");
  await top.shows("Answer to lead: Yes");
  top.press("Enter");
  await top.shows(/Answered \w+ of lead/);
  expect(await team.ok("tasks")).toBe("No open tasks.");
  await top.shows(/Traffic[\s\S]*answers lead: Yes/);
  expect(top.screen().match(/Said only once/g)).toHaveLength(1);
});

inTmux("Tab, the pages, a task and the whole machine are each a key away (needs tmux)", async () => {
  using team = createTeam();
  using tmux = createTmux(team);
  const [, stuck] = await team.gather("lead", "stuck");
  await team.join({ name: "far", cwd: team.repository("other") });
  await stuck.hook("dialog", { tool_name: "Bash" });
  const top = await openTop(tmux);

  top.press("Tab");
  await top.shows("› stuck");
  top.press("!");
  await top.shows(/! dialog [\s\S]*\n +Answer it in its terminal[\s\S]*Esc back/);
  top.press("l");
  await top.shows(/─ Log .*\n.*arrival +lead/);
  top.press("Escape");
  await top.shows("─ Agents");
  top.press("k", "t");
  top.type("Fix the wrong");
  top.press("C-w");
  top.type("parser");
  top.press("Enter");
  await top.shows(/Sent task \w+ to lead/);
  expect(await team.ok("tasks")).toContain("Fix the parser");

  expect(top.screen()).not.toContain("far");
  top.press("a");
  await top.shows(/this machine[\s\S]*far +claude/);
});
