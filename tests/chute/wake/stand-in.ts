/**
 * A terminal program that plays an agent and logs what it is sent: `stand-in.ts LOG [dialog|working|chatty]...`.
 * SIGUSR1 opens a dialog that Enter approves and Esc closes. SIGUSR2 starts or ends a turn, which Ctrl-C interrupts.
 */
import { appendFileSync } from "node:fs";

const [log, ...modes] = process.argv.slice(2);
const note = (entry) => appendFileSync(log, `${JSON.stringify(entry)}\n`);
const state = { draft: "", hasDialog: modes.includes("dialog"), isWorking: modes.includes("working"), ticks: 0 };

function draw() {
  const prompt = `${state.isWorking ? "Working (esc to interrupt)" : ""}\r\n❯ ${state.draft}`;
  process.stdout.write(
    `\x1b[H\x1b[Jtick ${state.ticks}\r\n${state.hasDialog ? "Delete everything?\r\n❯ 1. Yes\r\n  2. No" : prompt}`,
  );
}

function take(key) {
  if (state.hasDialog) {
    if (key === "\r") note({ approved: true });
    state.hasDialog = key !== "\r" && key !== "\x1b";
  } else if (key === "\r") {
    note({ submitted: state.draft });
    state.draft = "";
  } else if (key === "\x03") {
    note({ interrupted: true });
    state.isWorking = false;
  } else {
    state.draft = key === "\x15" ? "" : state.draft + key;
  }
}

process.stdin.setRawMode(true);
process.stdout.write("\x1b[?2004h");
process.stdin.on("data", (bytes) => {
  note({ input: String(bytes) });
  for (const key of String(bytes).replaceAll("\x1b[200~", "").replaceAll("\x1b[201~", "")) take(key);
  if (modes.includes("dialog-on-paste") && state.draft && state.ticks++ === 0) state.hasDialog = true;
  draw();
});
process.on("SIGUSR1", () => draw(Object.assign(state, { hasDialog: true })));
process.on("SIGUSR2", () => draw(Object.assign(state, { isWorking: !state.isWorking })));
if (modes.includes("chatty")) setInterval(() => draw(state.ticks++), 50);
note({ pid: process.pid });
draw();
