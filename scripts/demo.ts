/** Plays two agents through the built binary in a scratch home. Only their clients are stood in for. */
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { painter } from "../lib/base/display.ts";
import { ROOT } from "./toolchain.ts";

const home = realpathSync(mkdtempSync(join(tmpdir(), "crosstalk-demo-")));
const repository = join(home, "shop");
const env = {
  HOME: home,
  USER: "you",
  PATH: `${resolve(ROOT, process.env.CROSSTALK_BIN_DIR ?? "dist")}:${process.env.PATH}`,
  MW_QUIET: "1",
  MW_CLAUDE_BIN: "false",
};
const paint = painter(process.env);

function heading(text: string): void {
  console.log(paint("cyan", `\n# ${text}`));
}

function show(lead: string, output: string): string {
  if (lead) console.log(paint("bold", lead));
  if (output.trim()) console.log(output.replaceAll(home, "~").trimEnd().replace(/^/gm, "  "));
  return output;
}

function execute(line: string, more: Record<string, string> = {}, input = ""): string {
  const { status, stdout, stderr } = spawnSync("sh", ["-c", line], {
    cwd: repository,
    env: { ...env, ...more },
    input,
    encoding: "utf8",
  });
  if (status !== 0) throw new Error(`The demo expected "${line}" to succeed, and it exited ${status}: ${stderr}`);
  return stdout;
}

/** @throws {Error} Unless `text` holds `wanted`, so that the demo cannot show a story that did not happen. */
function expectIn(text: string, wanted: string): void {
  if (!text.includes(wanted)) throw new Error(`The demo expected "${wanted}" in: ${text}`);
}

/** A Claude Code session called `name`, for whose process the one with this `pid` stands in. */
function startAgent(name: string, pid: number) {
  const id = crypto.randomUUID();
  const own = { CLAUDE_PID: String(pid), CLAUDE_CODE_SESSION_ID: id, CROSSTALK_NAME: name };

  /** Gives the hook an event as the client would, and shows what the model is told. */
  function fire(event: string, fields: object = {}): string {
    const input = JSON.stringify({ session_id: id, cwd: repository, hook_event_name: event, ...fields });
    const { hookSpecificOutput: said = {}, reason } = JSON.parse(execute("crosstalk hook", own, input) || "{}");
    const refusal = said.permissionDecisionReason ?? reason;
    const text = refusal ?? said.additionalContext ?? "";
    return text && show(`${name} is ${refusal ? "stopped" : "told"}:`, text);
  }

  /** Makes a tool call between its two hooks, and gives all that the model sees of it. */
  function call(tool_name: string, tool_input: object, act: () => string): string {
    const tool = { tool_name, tool_input, tool_use_id: crypto.randomUUID() };
    return fire("PreToolUse", tool) || act() + fire("PostToolUse", tool);
  }

  fire("SessionStart", { source: "startup" });
  fire("UserPromptSubmit", { prompt: "Get to work" });
  return {
    read: () => call("Read", {}, () => ""),
    run(command: string): string {
      show(`${name}$ ${command}`, "");
      return call("Bash", { command }, () => show("", execute(command, own)));
    },
    write: (file: string, text: string) =>
      call("Write", { file_path: join(repository, file) }, () => {
        writeFileSync(join(repository, file), text);
        return show(`${name} writes ${file}`, "");
      }),
  };
}

function play(): void {
  const person = (line: string) => show(`you$ ${line}`, execute(line));
  heading("One install, for every repository");
  person("crosstalk install --yes --allow --host claude");

  heading("Two agents start, and hear of each other");
  const lead = startAgent("lead", process.pid);
  const worker = startAgent("worker", process.ppid);
  lead.read();

  heading("They talk. A message arrives whole, with no tool call to read it");
  const id = lead.run("crosstalk send worker 'Can you fix the rounding in cart.ts?' --ask").slice(0, 8);
  expectIn(worker.read(), "fix the rounding");
  worker.write("cart.ts", "export const total = Math.round(sum);\n");
  worker.run(`crosstalk reply ${id} 'Done, and not committed yet'`);
  expectIn(lead.read(), "not committed yet");

  heading("A command that would take a sibling's work is stopped");
  expectIn(lead.run("git stash"), "cart.ts");

  heading("What no guard can foresee is noticed, and undone");
  writeFileSync(join(home, "tidy.sh"), "git checkout -q .\n");
  expectIn(lead.run("sh ~/tidy.sh"), "crosstalk restore");
  worker.run(/crosstalk restore \w+/.exec(worker.read())?.[0] ?? "false");
  expectIn(worker.run("cat cart.ts"), "Math.round");

  heading("You see the team");
  expectIn(person("crosstalk status"), "worker");
}

try {
  mkdirSync(repository);
  writeFileSync(join(repository, "cart.ts"), "export const total = sum;\n");
  execute(
    "git init -q -b main && git add . && git -c user.name=demo -c user.email=demo@example.invalid commit -qm Start",
  );
  play();
} finally {
  rmSync(home, { recursive: true });
}
