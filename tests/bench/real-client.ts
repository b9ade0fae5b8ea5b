import { spawnSync } from "node:child_process";
import { ROOT } from "../support/sandbox.ts";

export default function ({ table }) {
  const words = ["scripts/test-hosts.sh", "--script", "tests/real-clients/call-cost.ts"];
  const { status, stdout, stderr } = spawnSync("sh", words, { cwd: ROOT, encoding: "utf8" });
  if (status !== 0) throw new Error(`Cannot time a real Claude Code: ${stderr}`);
  for (const { work, ms, baseMs } of stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))) {
    table.ratio({ work: `${work} inside a real Claude Code`, ms, beside: "with no hooks", baseMs });
  }
}
