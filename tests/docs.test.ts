import { expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { wholeProgram } from "../crosstalk.ts";
import { parseCommandLine } from "../lib/base/command.ts";
import { REFERENCE_PATH, referenceText } from "../scripts/reference.ts";
import { createSandbox, ROOT } from "./support/sandbox.ts";

const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith(".md"),
);
const textOf = (page) => readFileSync(join(ROOT, page), "utf8");
const examplesIn = (page) => [...textOf(page).matchAll(/^```sh\n(.*?)^```/gms)].map(([, script]) => script);

async function runInProject(scripts) {
  using sandbox = createSandbox();
  sandbox.script("claude", "exit 1");
  return await sandbox.run("sh", ["-e", "-c", scripts.join("")], { cwd: sandbox.repository() });
}

test("the README's examples run", async () => {
  const { exitCode, stdout, stderr } = await runInProject(examplesIn("README.md"));
  expect(exitCode, stderr).toBe(0);
  expect(stdout).toMatch(/settings\.json.*Done/s);
});

test.each(["README.md", "docs/guide.md"])("every crosstalk command in %s parses", async (page) => {
  const { commands } = await wholeProgram();
  const lines = [...textOf(page).matchAll(/^crosstalk ([^#\n]*)/gm)].map(([, line]) => line.match(/'[^']*'|\S+/g));
  expect(lines.length).toBeGreaterThan(3);
  for (const [name, ...words] of lines) {
    expect(
      parseCommandLine(
        commands.find((entry) => entry.name === name),
        words,
        {},
      ),
      name,
    ).toHaveProperty("flags");
  }
});

test.skipIf(!Bun.which("jq"))("the conversation in the comms page runs, with its shell-only member", async () => {
  const examples = examplesIn("docs/comms.md");
  const { exitCode, stdout, stderr } = await runInProject([
    examples[0],
    examples.at(-1),
    "comms poll demo --from carol",
  ]);
  expect(exitCode, stderr).toBe(0);
  expect(stdout).toMatch(/quorum reached.*"body":"Hello from jq"/s);
});

test("the reference page matches the command tables", async () => {
  expect(readFileSync(REFERENCE_PATH, "utf8")).toBe(await referenceText());
});

test("the reference page gives every flag of every command, in its own section or as another program's", async () => {
  const page = textOf("docs/commands.md");
  const frontDoor = await wholeProgram();
  for (const program of [frontDoor, ...frontDoor.programs]) {
    const part = page.split(/^## /m).find((text) => text.startsWith(`${program.name}\n`));
    for (const { name, flags = {} } of program.commands.filter(({ hidden }) => !hidden)) {
      const [, owner = program.name] = new RegExp(`commands of \\[(.*?)\\].*\`${name}\``).exec(part) ?? [];
      const [, section] = new RegExp(`^### \`${owner} ${name}[ \`]([^]*?)(?=^##|(?![^]))`, "m").exec(page);
      const missing = Object.keys(flags).filter((flag) => !new RegExp(`\`--${flag}[ \`]`).test(section));
      expect(missing, `${program.name} ${name}`).toEqual([]);
    }
  }
});

test.each(PAGES)("every link in %s leads somewhere", (page) => {
  const anchorsOf = (target) =>
    [...textOf(target).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = [...textOf(page).matchAll(/\]\(([^)#]*)(?:#([^)]*))?\)/g)].filter(([, path, anchor]) => {
    const target = path ? join(dirname(page), path) : page;
    return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
