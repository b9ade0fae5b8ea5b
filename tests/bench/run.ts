/**
 * `bun run bench [--scale N] [SUITE...]`: the speed table, on the compiled binaries in `CROSSTALK_BIN_DIR`.
 * Each other file here is a suite, whose default export gets `{table, floor, scale}` and adds its rows.
 */
import { readdirSync } from "node:fs";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { compile } from "../../scripts/toolchain.ts";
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
