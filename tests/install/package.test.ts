/** Installing with npm, outside the checkout. These tests fetch the dependencies, from npm's cache where they can. */
import { expect, test } from "bun:test";
import { cpSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { ROOT } from "../support/sandbox.ts";
import { createBareSandbox, doMainJobs, moveAndUpgrade } from "./user.ts";

/** The working tree as a fresh git repository, with nothing installed or built. */
function cloneSource(sandbox) {
  const files = sandbox
    .git(ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    .split("\0")
    .filter(Boolean);
  for (const file of files) cpSync(join(ROOT, file), sandbox.path("source", file));
  return sandbox.repository("source", {});
}

async function npm(sandbox, cwd, ...args) {
  const settings = Object.entries(process.env).filter(([name]) =>
    /^(NODE_EXTRA_CA_CERTS|(https?|no)_proxy|npm_config_registry)$/i.test(name),
  );
  const shared = { npm_config_cache: join(homedir(), ".npm"), npm_config_userconfig: join(homedir(), ".npmrc") };
  sandbox.script("npm", `exec "${Bun.which("npm")}" "$@"`);
  const result = await sandbox.run("npm", [...args, "--prefer-offline"], {
    cwd,
    env: { ...Object.fromEntries(settings), ...shared },
  });
  expect(result.exitCode, result.stderr).toBe(0);
}

test("the packed tarball installs with only Node", async () => {
  using sandbox = createBareSandbox();
  const source = cloneSource(sandbox);
  await npm(sandbox, source, "pack", "--pack-destination", sandbox.dir);
  const tarball = readdirSync(sandbox.dir).find((name) => name.endsWith(".tgz"));
  await npm(sandbox, ".", "install", "--global", "--prefix", sandbox.path("prefix"), sandbox.path(tarball));

  expect(readdirSync(sandbox.path("prefix"), { recursive: true }).join()).not.toContain("bun.exe");
  await doMainJobs(sandbox, { PATH: `${sandbox.path("prefix/bin")}:${sandbox.env.PATH}` });
  await moveAndUpgrade(sandbox, "prefix", "bin", () =>
    npm(sandbox, ".", "install", "--global", "--prefix", sandbox.path("moved"), sandbox.path(tarball)),
  );
});

test.each([
  ["into a project", [], "app/node_modules/.bin"],
  ["globally, with --install-links", ["--global", "--install-links", "--prefix", "."], "app/bin"],
])("a git URL installs %s", async (_, flags, bin) => {
  using sandbox = createBareSandbox();
  sandbox.write("app/package.json", "{}");
  await npm(sandbox, "app", "install", ...flags, `git+file://${cloneSource(sandbox)}`);
  await doMainJobs(sandbox, { PATH: `${sandbox.path(bin)}:${sandbox.env.PATH}` });
});

test("a git URL installs globally, and its hooks outlast a move and an upgrade", async () => {
  using sandbox = createBareSandbox();
  const source = cloneSource(sandbox);
  const install = (prefix) => npm(sandbox, ".", "install", "--global", "--prefix", prefix, `git+file://${source}`);
  await install(sandbox.path("prefix"));
  await doMainJobs(sandbox, { PATH: `${sandbox.path("prefix/bin")}:${sandbox.env.PATH}` });
  await moveAndUpgrade(sandbox, "prefix", "bin", async (env) => {
    sandbox.write(
      "source/package.json",
      JSON.stringify({ ...sandbox.readJson("source/package.json"), version: "9.0.0" }),
    );
    sandbox.git("source", "commit", "-qam", "Release");
    await install(sandbox.path("moved"));
    expect((await sandbox.sh("crosstalk --version", { env })).stdout).toBe("crosstalk 9.0.0\n");
  });
});
