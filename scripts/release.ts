/** Writes a release for this platform: the archive of the one binary, the single-file scripts, the installer and checksums. */
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFileSync, linkSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { FRONT_DOOR } from "../lib/agents/home.ts";
import { shellWord } from "../lib/base/launch.ts";
import { version } from "../package.json";
import { PROGRAMS, ROOT, runBun } from "./toolchain.ts";

const { values } = parseArgs({
  options: { "base-url": { type: "string", default: "" }, out: { type: "string", default: join(ROOT, "dist") } },
});
const baseUrl = values["base-url"].replace(/\/+$/, "");
if (baseUrl && !/^https?:\/\/\S+$/.test(baseUrl))
  throw new Error(`Cannot use "${baseUrl}" for --base-url: expected an http or https URL`);
const built = resolve(values.out);
const release = join(built, "release");
const archive = `crosstalk-${version}-${process.platform}-${process.arch}.tar.gz`;
const scripts = PROGRAMS.map((name) => `${name}.mjs`);

runBun([join(ROOT, "scripts/build.ts"), "--out", built]);
rmSync(release, { recursive: true, force: true });
mkdirSync(release);
// Hard links, which the archive holds once, and which also work for an earlier installer that takes only those names.
const packed = mkdtempSync(join(built, "packed-"));
for (const name of PROGRAMS) linkSync(join(built, FRONT_DOOR), join(packed, name));
execFileSync("tar", ["-czf", join(release, archive), "-C", packed, ...PROGRAMS]);
rmSync(packed, { recursive: true });
for (const script of scripts) copyFileSync(join(built, script), join(release, script));

const installer = readFileSync(join(ROOT, "install.sh"), "utf8")
  .replace("BASE_URL=''", () => `BASE_URL=${shellWord(baseUrl)}`)
  .replace("RELEASE=''", `RELEASE=${version}`);
writeFileSync(join(release, "install.sh"), installer, { mode: 0o755 });

const digestOf = (name: string) =>
  createHash("sha256")
    .update(readFileSync(join(release, name)))
    .digest("hex");
const checksums = [archive, ...scripts, "install.sh"].map((name) => `${digestOf(name)}  ${name}\n`);
writeFileSync(join(release, "checksums.txt"), checksums.join(""));

console.log(`Wrote ${release}; ${archive} is ${(statSync(join(release, archive)).size / 1e6).toFixed(0)} MB`);
if (!baseUrl) console.log("With no --base-url, its install.sh works from that folder or with --from.");
