import { readFileSync } from "node:fs";
import { networkInterfaces } from "node:os";

/** Where scratch homes go: private to the run, and outside what Codex's sandbox may write. */
export const SCRATCH = "/var/tmp";

/** Throws unless this process runs in the namespaces that scripts/test-hosts.sh sets up. */
export function requireIsolation() {
  const read = (path) => (process.platform === "linux" ? readFileSync(path, "utf8") : "");
  const mounts = read("/proc/self/mounts");
  const needs = {
    "a network of only loopback": Object.values(networkInterfaces())
      .flat()
      .every(({ internal }) => internal),
    "a private /tmp": ["/tmp", SCRATCH].every((folder) => mounts.includes(`crosstalk ${folder} tmpfs`)),
    "a pid namespace of its own": read("/proc/1/cmdline").includes("test-hosts.sh\0--isolated"),
  };
  const missing = Object.keys(needs).filter((need) => !needs[need]);
  if (missing.length > 0) {
    throw new Error(`Cannot start a real client without ${missing.join(" and ")}; use "npm run test:hosts"`);
  }
}
