/** Plays a lead and three helpers through the built binary in a scratch home. Only their clients are stood in for. */
import { type ChildProcess, spawn, spawnSync } from "node:child_process";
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
const clients: ChildProcess[] = [];
const paint = painter(process.env);

function heading(text: string): void {
  console.log(paint("cyan", `\n# ${text}`));
}

function show(lead: string, output: string): string {
  if (lead) console.log(paint("bold", lead));
  if (output.trim()) console.log(output.replaceAll(home, "~").trimEnd().replace(/^/gm, "  "));
  return output;
}

/** Runs `line` in `cwd`, and gives all that it printed. */
function execute(line: string, cwd = repository, more: Record<string, string> = {}, input = ""): string {
  const { stdout, stderr } = spawnSync("sh", ["-c", line], { cwd, env: { ...env, ...more }, input, encoding: "utf8" });
  return stdout + stderr;
}

/** Gives what matches `wanted`. @throws {Error} If nothing does, so that the demo cannot show a story that did not happen. */
function expectIn(text: string, wanted: RegExp): string {
  const [found] = wanted.exec(text) ?? [];
  if (found === undefined) throw new Error(`The demo expected ${wanted} in: ${text}`);
  return found;
}

/** A Claude Code session called `name` in `cwd`, for whose client an idle process stands in. */
function startAgent(name: string, cwd: string) {
  const [id, client] = [crypto.randomUUID(), spawn("sleep", ["600"], { stdio: "ignore" })];
  const own = { CLAUDE_PID: String(client.pid), CLAUDE_CODE_SESSION_ID: id, CROSSTALK_NAME: name };
  clients.push(client);

  /** Gives the hook an event as the client would, and gives what the model is told. */
  function fire(event: string, fields: object = {}): string {
    const input = JSON.stringify({ session_id: id, cwd, hook_event_name: event, ...fields });
    const { hookSpecificOutput: said = {}, reason } = JSON.parse(execute("crosstalk hook", cwd, own, input) || "{}");
    return said.permissionDecisionReason ?? reason ?? said.additionalContext ?? "";
  }
  const told = (text: string) => text && show(`${name} is told:`, text);

  fire("SessionStart", { source: "startup" });
  return {
    fire,
    /** Begins a turn, as the cue that wakes an idle agent does. */
    wake: () => told(fire("UserPromptSubmit", { prompt: "[crosstalk] You have new mail." })),
    /** Makes a shell call between its two hooks, and gives all that the model sees of it. */
    run(command: string): string {
      const tool = { tool_name: "Bash", tool_input: { command }, tool_use_id: crypto.randomUUID() };
      const refusal = fire("PreToolUse", tool);
      return told(refusal) || show(`${name}$ ${command}`, execute(command, cwd, own)) + told(fire("PostToolUse", tool));
    },
  };
}

/** What "crosstalk spawn" does with a real client, which takes tmux. */
function startHelper(name: string) {
  execute(`git worktree add -q -b ${name} ../shop.${name}`);
  return startAgent(name, join(home, `shop.${name}`));
}

function play(): void {
  const person = (line: string) => show(`you$ ${line}`, execute(line));
  const idIn = (receipt: string) => expectIn(receipt, /^\w{8}/);
  const finish = (id: string) => `git add -A && git commit -qm Work && crosstalk land --reply ${id}`;
  heading("Once: install, and say how work is tested");
  expectIn(execute("crosstalk install --yes --allow --host claude"), /Done/);
  show("you$ crosstalk install --yes --allow", "");
  person("git config crosstalk.test 'for check in checks/*; do sh $check || exit; done'");

  heading("You ask a lead for three things, and leave. It has helpers, each in a worktree");
  const [lead, ann, bob, cat] = [
    startAgent("lead", repository),
    startHelper("ann"),
    startHelper("bob"),
    startHelper("cat"),
  ];
  for (const agent of [lead, ann, bob, cat]) agent.fire("UserPromptSubmit", { prompt: "[crosstalk] Begin." });
  for (const helper of [ann, bob, cat]) helper.fire("Stop");
  const rename = idIn(lead.run("crosstalk send ann 'Rename price.txt to cost.txt' --ask"));
  const vat = idIn(lead.run("crosstalk send cat 'Add a check for VAT' --ask"));
  const invoice = idIn(lead.run(`crosstalk send ann 'Write the invoice' --ask --after ${vat}`));

  heading("cat meets a rate limit. Its lead hears, and hands the task on");
  cat.fire("UserPromptSubmit", { prompt: "[crosstalk] You have new mail." });
  cat.fire("StopFailure", { error: "rate_limit", last_assistant_message: "You have hit your limit" });
  expectIn(lead.wake(), /is stalled/);
  lead.run(`crosstalk reassign ${vat} bob`);

  heading("ann lands its work: rebased, tested, and only then on the trunk");
  expectIn(ann.wake(), /Rename price/);
  ann.run("git mv price.txt cost.txt && echo 'cat cost.txt' > checks/price.sh");
  expectIn(ann.run(finish(rename)), /Landed/);

  heading("A script wipes bob's file, and bob gets it back");
  expectIn(bob.wake(), /check for VAT/);
  bob.run("echo 'cat price.txt' > checks/vat.sh");
  writeFileSync(join(home, "tidy.sh"), "git clean -fdq\n");
  bob.run("sh ~/tidy.sh");
  expectIn(bob.run("crosstalk restore checks/vat.sh"), /Restored/);

  heading("bob's branch passes alone and fails beside ann's, so the trunk does not move until that is mended");
  expectIn(bob.run(finish(vat)), /tests failed/);
  expectIn(bob.run(`echo 'cat cost.txt' > checks/vat.sh && ${finish(vat)}`), /Landed/);

  heading("The task that waited for that is delivered");
  expectIn(ann.wake(), /Write the invoice/);
  expectIn(ann.run(`echo Invoice > invoice.txt && ${finish(invoice)}`), /Landed/);

  heading("You come back");
  expectIn(person("crosstalk tasks --all"), /(done[\s\S]*){3}/);
  expectIn(person("git ls-files"), /vat\.sh\s+cost\.txt\s+invoice\.txt/);
}

try {
  mkdirSync(join(repository, "checks"), { recursive: true });
  writeFileSync(join(home, ".gitconfig"), "[user]\nname = demo\nemail = demo@example.invalid\n");
  writeFileSync(join(repository, "price.txt"), "10\n");
  writeFileSync(join(repository, "checks/price.sh"), "cat price.txt\n");
  execute("git init -q -b main && git add . && git commit -qm Start");
  play();
} finally {
  for (const client of clients) client.kill();
  rmSync(home, { recursive: true, maxRetries: 5 });
}
