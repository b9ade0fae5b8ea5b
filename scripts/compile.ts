/** Compiles one entry to a native binary: `compile.ts ENTRY OUTPUT`. Prints whatever keeps the runtime from being trimmed. */
import { readFileSync } from "node:fs";
import type { BunPlugin } from "bun";

/** What in the MCP SDK defeats trimming, or cannot run without `eval`. Each edit must match, so an upgrade cannot undo it unseen. */
const EDITS: { file: RegExp; from: RegExp; to: string }[] = [
  // Its tracing API looks up a computed key on `globalThis`, which could be any API. We register no tracer there.
  { file: /@opentelemetry\/api\/.*global-utils\.js$/, from: /const _global = [^;]*;/, to: "const _global = {};" },
  // This test pulls in the high-level server, which we do not use, and in which the compiler loses track of `globalThis`.
  { file: /@modelcontextprotocol\/server\/dist\/stdio\.mjs$/, from: /\w+ instanceof McpServer/, to: "false" },
  // Ajv generates code. The SDK ships another validator for runtimes that forbid that.
  {
    file: /@modelcontextprotocol\/server\/dist\/shimsNode\.mjs$/,
    from: /^import .*AjvJsonSchemaValidator.*$/m,
    to: 'import { CfWorkerJsonSchemaValidator as AjvJsonSchemaValidator } from "./validators/cfWorker.mjs";',
  },
];

const trimmable: BunPlugin = {
  name: "trimmable",
  setup(build) {
    for (const { file, from, to } of EDITS) {
      build.onLoad({ filter: file }, ({ path }) => {
        const text = readFileSync(path, "utf8");
        if (!from.test(text)) throw new Error(`Cannot edit "${path}": it no longer holds ${from}`);
        return { loader: "js", contents: text.replace(from, to) };
      });
    }
  },
};

const [entry = "", outfile] = process.argv.slice(2);
const compile = {
  outfile,
  // A hook starts in someone else's repository, whose .env and bunfig.toml must not be loaded.
  autoloadDotenv: false,
  autoloadBunfig: false,
  aot: true,
  trim: true,
  explain: "trim",
  // zod probes for eval, which would otherwise keep 15 MB of the runtime from being trimmed.
  disallowCodeGenerationFromStrings: "strict",
};
// The condition picks the tracing API's ES modules, of which what is unused can be dropped.
const { logs } = await Bun.build({ entrypoints: [entry], compile, conditions: ["esnext"], plugins: [trimmable] });
for (const { message } of logs) if (message.startsWith("trim: blocked")) console.log(`warning: ${entry}: ${message}`);
