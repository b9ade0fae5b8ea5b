/** Seeded properties of the installers' text edits: whatever goes in comes out again, leaving the same bytes. */
import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { parse as parseJsonc } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { hostNamed } from "../../lib/clients/all.ts";
import { hookGroups, planHooks } from "../../lib/install/hooks.ts";
import { carryOut, newPlan } from "../../lib/install/plan.ts";
import { planSetting, planSettingRemoval } from "../../lib/install/settings.ts";
import { seededRandom } from "../support/random.ts";
import { createSandbox } from "../support/sandbox.ts";

const THEIRS = { hooks: [{ type: "command", command: "say // done" }] };

function apply(work) {
  const plan = newPlan();
  const result = work(plan);
  carryOut(plan, { yes: true, quiet: true });
  return result;
}

function someSettings(random) {
  const maybe = (entries) => Object.fromEntries(Object.entries(entries).filter(() => random.below(2)));
  const list = (item) => Array(random.below(3)).fill(item);
  return maybe({
    model: random.text(),
    hooks: maybe({ Stop: list(THEIRS), AfterTool: list(THEIRS), SessionStart: list(THEIRS), Other: list(THEIRS) }),
    permissions: maybe({ allow: list("Bash(ls:*)"), deny: list("x") }),
    env: {},
  });
}

/** `value` with any spacing, comments and trailing commas. */
function spell(value, random) {
  const gaps = ["", " ", "\n", "\n  ", "\n\t", "\n\n    ", " // a, ] note\n", " /* } */ "].slice(
    0,
    2 + random.below(7),
  );
  const gap = () => random.pick(gaps);
  const inner = (item) => {
    if (typeof item !== "object") return JSON.stringify(item);
    const [open, close] = Array.isArray(item) ? "[]" : "{}";
    const key = (name) => (open === "[" ? "" : `${JSON.stringify(name)}${gap()}:${gap()}`);
    const members = Object.entries(item).map(([name, member]) => gap() + key(name) + inner(member) + gap());
    return `${open}${members.join(",")}${members.length > 0 && random.below(6) === 0 ? "," : ""}${gap()}${close}`;
  };
  return gap() + inner(value) + gap();
}

const saved = (text, random) =>
  (random.below(4) ? "" : "\ufeff") + (random.below(3) ? text : text.replaceAll("\n", "\r\n"));

test("settings of any spacing, line ends and comments survive install and uninstall", () => {
  using sandbox = createSandbox();
  const random = seededRandom();
  for (let round = 0; round < 300; round++) {
    const [host, settings] = [hostNamed(random.pick(["claude", "codex", "gemini"])), someSettings(random)];
    const text = saved(spell(settings, random), random);
    const path = sandbox.write("settings.json", text);
    const isOurs = (line) => line.startsWith("ours");
    const groups = hookGroups(host, [], (args) => `ours ${args.join(" ")}`);
    const [added] = apply((plan) => {
      planHooks(plan, { host, path }, groups, isOurs);
      return planSetting(plan, { file: path, list: ["permissions", "allow"], values: ["one", "Bash(ls:*)", "two"] });
    });

    const errors = [];
    const installed = parseJsonc(sandbox.read(path).replace("\ufeff", ""), errors, { allowTrailingComma: true });
    expect(errors, text).toEqual([]);
    expect(installed.hooks.SessionStart, text).toEqual([
      ...(settings.hooks?.SessionStart ?? []),
      ...groups.SessionStart,
    ]);
    expect(installed.permissions.allow, text).toContain("two");
    apply((plan) => {
      planSettingRemoval(plan, added);
      planHooks(plan, { host, path }, {}, isOurs);
    });
    expect(sandbox.read(path)).toBe(text);
  }
});

const TOML_SPELLINGS = [
  "",
  "[sandbox_workspace_write]\nnetwork_access = true",
  '[ "sandbox_workspace_write" ] # roots\nwritable_roots = [ ]',
  "[sandbox_workspace_write]\nwritable_roots = [\n  '/a', # first ]\n  \"/b\",\n]",
  'sandbox_workspace_write.writable_roots = ["/a"]',
  "sandbox_workspace_write . network_access = true",
  'sandbox_workspace_write = { writable_roots = ["/a"], network_access = true }',
  "sandbox_workspace_write = { network_access = true }",
  "sandbox_workspace_write = {}",
];
const BEFORE = [
  "",
  "# [sandbox_workspace_write]\n",
  'notes = """\n[sandbox_workspace_write]\nwritable_roots = []\n"""\n',
  "grid = [\n[1],\n]\n",
];
const AFTER = ["", "\n", '\n[profiles.x.sandbox_workspace_write]\nwritable_roots = ["/c"]\n', "\n\n[[list]]\na = 1"];

test("a root goes into config.toml however that is spelled, changes nothing else, and comes out again", () => {
  using sandbox = createSandbox();
  const random = seededRandom();
  for (const plain of TOML_SPELLINGS.flatMap((middle) =>
    BEFORE.flatMap((start) => AFTER.map((end) => start + middle + end)),
  )) {
    const text = saved(plain, random);
    if (plain.trim() === "") continue;
    const file = sandbox.write("config.toml", text);
    const read = () => parseToml(sandbox.read(file).replace("\ufeff", ""));
    const before = read();
    const root = '/it\'s "here"';
    const [added] = apply((plan) =>
      planSetting(plan, { file, list: ["sandbox_workspace_write", "writable_roots"], values: [root] }),
    );
    const table = before.sandbox_workspace_write;
    expect(read(), text).toEqual({
      ...before,
      sandbox_workspace_write: { ...table, writable_roots: [root, ...(table?.writable_roots ?? [])] },
    });
    apply((plan) => planSettingRemoval(plan, added));
    expect(sandbox.read(file)).toBe(text);
    rmSync(file);
  }
});
