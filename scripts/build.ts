/** Builds each program twice: a native binary, and one script that Node 20 and Bun both run. */
import { chmodSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { undoGlobalLink } from "./npm-link.ts";
import { writePlugin } from "./plugin.ts";
import { compile, PROGRAMS, ROOT, runBun } from "./toolchain.ts";

const { values, positionals } = parseArgs({
  options: { out: { type: "string", default: join(ROOT, "dist") }, "scripts-only": { type: "boolean" } },
  allowPositionals: true,
});

function bundle(entry: string, path: string): void {
  runBun(["build", "--target=node", entry, "--outfile", path]);
  const script = readFileSync(path, "utf8")
    .replace(/^#!.*\n(\/\/ @bun.*\n)?/, "#!/usr/bin/env node\n")
    // This is what the entry's `import.meta.main` becomes. A --define would also start the programs that it imports.
    .replace("__require.main == __require.module", "true");
  writeFileSync(path, script);
  chmodSync(path, 0o755);
}

/** A folder's time shows a file that was deleted or renamed. */
const sources = ["*.ts", "lib", "lib/**", "scripts/*", "package*.json", "tsconfig.json"].flatMap((pattern) => [
  ...new Bun.Glob(pattern).scanSync({ cwd: ROOT, absolute: true, onlyFiles: false }),
]);
const changedAt = Math.max(...sources.map((path) => statSync(path).ctimeMs));

/** Every `npm run` builds first, so what is newer than all its sources is left as it is. */
function isCurrent(path: string): boolean {
  return [path, `${path.replace(/\.mjs$/, "")}.mjs`].every(
    (file) => (statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0) > changedAt,
  );
}

mkdirSync(values.out, { recursive: true });
for (const name of positionals.length > 0 ? positionals : PROGRAMS) {
  const [entry, path] = [join(ROOT, `${name}.ts`), join(values.out, name)];
  if (isCurrent(values["scripts-only"] ? `${path}.mjs` : path)) continue;
  bundle(entry, `${path}.mjs`);
  if (!values["scripts-only"]) compile(entry, path);
  if (!values["scripts-only"] && name === "watch-hooks") writePlugin(values.out);
  console.error(`built ${path}${values["scripts-only"] ? ".mjs" : " and .mjs"}`);
}
undoGlobalLink(process.env);
