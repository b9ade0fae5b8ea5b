import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { compile, ROOT } from "../../../scripts/toolchain.ts";

/** Compiles `program` with `from` replaced by `to` in `file`, to show that an audit can fail. Returns the binary's path. */
export function compileMutant(sandbox, program, file, from, to) {
  const source = sandbox.path("mutant");
  mkdirSync(source);
  for (const name of ["lib", "package.json", `${program}.ts`])
    cpSync(join(ROOT, name), join(source, name), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(source, "node_modules"));
  const text = sandbox.read(join(source, file));
  if (!text.includes(from)) throw new Error(`Cannot mutate ${file}: it no longer holds "${from}"`);
  sandbox.write(join(source, file), text.replace(from, to));
  compile(join(source, `${program}.ts`), join(source, program));
  return join(source, program);
}
