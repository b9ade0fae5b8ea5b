/** Plays a real exchange through the built binaries in a scratch folder. `--picture PATH` also draws it as an SVG. */
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { painter } from "../lib/comms/colour.ts";
import { drawTerminal, type TerminalLine } from "./picture.ts";
import { ROOT } from "./toolchain.ts";

const { values } = parseArgs({ options: { picture: { type: "string" } } });
const home = realpathSync(mkdtempSync(join(tmpdir(), "crosstalk-demo-")));
const repository = join(home, "shop");
const env = {
  HOME: home,
  PATH: `${resolve(ROOT, process.env.CROSSTALK_BIN_DIR ?? "dist")}:${process.env.PATH}`,
  MW_QUIET: "1",
};
const paint = painter(process.env);
const pictured: TerminalLine[] = [];

/** `isHighlight` lines are the ones that the picture shows. */
function show(kind: TerminalLine["kind"], text: string, isHighlight: boolean): void {
  const lines = text.replaceAll(home, "~").trimEnd().split("\n");
  for (const line of lines) console.log(kind === "output" ? line : paint(kind === "heading" ? "cyan" : "bold", line));
  if (isHighlight) pictured.push(...lines.map((line) => ({ kind, text: line })));
}

function execute(line: string, { input = "", exitCode = 0, more = {} } = {}): string {
  const { status, stdout, stderr } = spawnSync("sh", ["-c", line], {
    cwd: repository,
    env: { ...env, ...more },
    input,
    encoding: "utf8",
  });
  if (status !== exitCode)
    throw new Error(`The demo expected exit ${exitCode} from "${line}", and got ${status}: ${stderr}`);
  return stdout + stderr;
}

function run(line: string, { exitCode = 0, isHighlight = false } = {}): string {
  show("command", `$ ${line}`, isHighlight);
  const output = execute(line, { exitCode });
  show("output", output, isHighlight);
  return output.trim();
}

/** Gives the hook an event, as Claude Code would, and returns what the model is told. This process stands in for the client. */
function fire(session: string, event: string, fields: object = {}): string {
  const input = JSON.stringify({ session_id: session, cwd: repository, hook_event_name: event, ...fields });
  const answer = execute("watch-hooks hook 2>/dev/null", { input, more: { CLAUDE_PID: String(process.pid) } });
  const { additionalContext, permissionDecisionReason } = answer
    ? JSON.parse(answer).hookSpecificOutput
    : { additionalContext: "", permissionDecisionReason: "" };
  return permissionDecisionReason ?? additionalContext;
}

function playComms(): void {
  show("heading", "# comms: a channel for the whole team", true);
  run("comms join build --as alice --topic 'the checkout page'");
  run("comms join build --as bob");
  const question = run("comms send build 'May I rename readCart?' --as bob --to alice --type question", {
    isHighlight: true,
  });
  run("comms poll build --as alice --new");
  run(`comms send build 'Go ahead' --as alice --to bob --type answer --re ${question}`);
  run(`comms thread build ${question}`, { isHighlight: true });
  run("comms done build --as alice", { exitCode: 1, isHighlight: true });
  run("comms done build --as bob");
  run("comms status build");
}

function playChute(): void {
  show("heading", "\n# chute: an ask stays owed until it is answered", true);
  run("chute init --yes");
  run("chute register --as alice --vendor anthropic");
  run("chute register --as bob --vendor openai");
  run("chute send --as alice --to bob --ask --task 'review cart.ts' --body 'Is the rounding right?'", {
    isHighlight: true,
  });
  const id = /message_id: (\S+)/.exec(run("chute check --as bob"))?.[1];
  run("chute gate --as bob --before finish", { exitCode: 2, isHighlight: true });
  run(`chute reply ${id} --as bob --status signoff --body 'It is.'`);
  run("chute check --as alice");
  run("chute sent --as alice");
}

function playWatchHooks(): void {
  const [first, second] = [crypto.randomUUID(), crypto.randomUUID()];
  const file = join(repository, "cart.ts");
  const edit = { tool_name: "Write", tool_input: { file_path: file } };
  show("heading", "\n# watch-hooks: one session has uncommitted work, and another is about to stash it", true);
  fire(first, "SessionStart");
  run(`watch-hooks summary 'Fixing the rounding' --as ${first.slice(0, 8)}`);
  fire(first, "PreToolUse", edit);
  writeFileSync(file, "export const total = Math.round(sum);\n");
  fire(first, "PostToolUse", edit);
  show("command", "(the second session starts, and its model is told)", false);
  show("output", fire(second, "SessionStart"), false);
  show("command", "(it tries git stash, and the hook denies the call)", true);
  const reason = fire(second, "PreToolUse", { tool_name: "Bash", tool_input: { command: "git stash" } });
  if (!reason.includes("cart.ts")) throw new Error("The demo expected the stash to be denied");
  show("output", reason, true);
  run("watch-hooks status");
}

try {
  mkdirSync(repository);
  writeFileSync(join(repository, "cart.ts"), "export const total = sum;\n");
  execute(
    "git init -q -b main && git add . && git -c user.name=demo -c user.email=demo@example.invalid commit -qm Start",
  );
  playComms();
  playChute();
  playWatchHooks();
  if (values.picture) writeFileSync(values.picture, drawTerminal(pictured));
} finally {
  rmSync(home, { recursive: true });
}
