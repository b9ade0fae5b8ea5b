/**
 * `bun run bench [--scale N] [SUITE...]`: the speed table, on the compiled binaries in `CROSSTALK_BIN_DIR`.
 * Each other file here is a suite, whose default export gets `{table, floor, scale}` and adds its rows.
 */

import { copyFileSync, mkdirSync, readdirSync } from "node:fs";
import { cpus } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { compile, PROGRAMS } from "../../scripts/toolchain.ts";
import { createSandbox } from "../support/sandbox.ts";
import { createTable } from "./support/table.ts";

const { values, positionals } = parseArgs({
  options: { scale: { type: "string", default: "1" } },
  allowPositionals: true,
});
if (!process.env.CROSSTALK_BIN_DIR) throw new Error('CROSSTALK_BIN_DIR is not set: use "bun run bench"');

using scratch = createSandbox();
const floor = { words: [scratch.path("empty")] };
compile(scratch.write("empty.ts", ""), floor.words[0]);

// How a file came into the page cache moves its start by a third, so both sides are timed as fresh copies.
const copies = scratch.path("copies");
mkdirSync(copies);
for (const name of PROGRAMS) copyFileSync(resolve(process.env.CROSSTALK_BIN_DIR, name), join(copies, name));
copyFileSync(floor.words[0], join(copies, "empty"));
[process.env.CROSSTALK_BIN_DIR, floor.words[0]] = [copies, join(copies, "empty")];

const suites = readdirSync(import.meta.dir)
  .filter((name) => name.endsWith(".ts") && name !== "run.ts")
  .map((name) => name.slice(0, -3));
console.log(`${cpus().length} × ${cpus()[0]?.model}, ${process.platform}, Bun ${Bun.version}, scale ${values.scale}\n`);
const table = createTable();
for (const suite of positionals.length > 0 ? positionals : suites.sort()) {
  await (await import(`./${suite}.ts`)).default({ table, floor, scale: Number(values.scale) });
}
console.log(`\nTargets missed: ${table.misses}`);
process.exitCode = table.misses > 0 ? 1 : 0;
