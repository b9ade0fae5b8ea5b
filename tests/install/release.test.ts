/** The installer and the single-file scripts, from a real release served on loopback. */
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { copyFileSync, existsSync, readdirSync, readlinkSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { version } from "../../package.json";
import { PROGRAMS } from "../../scripts/toolchain.ts";
import { createSandbox, ROOT } from "../support/sandbox.ts";
import { until } from "../support/until.ts";
import { buildRelease, createBareSandbox, doMainJobs, moveAndUpgrade } from "./user.ts";

const built = createSandbox();
const release = built.path("release");
const BIN = "home/.local/bin";

/** Serves the release at `/v<version>`, with a changed archive at `/tampered` and half of one at `/cut`. */
const server = createServer(async (request, response) => {
  const [, folder, name] = request.url.split("/");
  if (![`v${version}`, "tampered", "cut"].includes(folder) || !existsSync(join(release, name)))
    return response.writeHead(404).end();
  const bytes = await Bun.file(join(release, name)).bytes();
  const isArchive = name.endsWith(".tar.gz");
  if (isArchive && folder === "tampered") bytes[1000] ^= 1;
  response.writeHead(200, { "content-length": bytes.length });
  if (isArchive && folder === "cut") return response.write(bytes.subarray(0, 100_000), () => response.destroy());
  return response.end(bytes);
});
const url = (folder = `v${version}`) => `http://127.0.0.1:${server.address().port}/${folder}`;
const pipeInstaller = (sandbox, flags = "", options = {}) =>
  sandbox.sh(`curl -fsSL ${url()}/install.sh | sh -s -- ${flags}`, options);

beforeAll(async () => {
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  buildRelease(built.dir, "--base-url", url());
});
afterAll(() => {
  server.close();
  built[Symbol.dispose]();
});

describe("install.sh", () => {
  test("piped from a server, installs programs that work, and says how to reach them", async () => {
    using sandbox = createBareSandbox();
    const { exitCode, stdout } = await pipeInstaller(sandbox, `--to "$HOME/it's here"`);
    expect([exitCode, readdirSync(sandbox.path("home/it's here")).sort()]).toEqual([0, PROGRAMS.toSorted()]);
    expect(readlinkSync(sandbox.path("home/it's here/chute"))).toBe("crosstalk");
    const PATH = (await sandbox.sh(`${/export PATH.*/.exec(stdout)[0]}; printf %s "$PATH"`)).stdout;
    await doMainJobs(sandbox, { PATH });
    await moveAndUpgrade(sandbox, "home/it's here", ".", async (env) =>
      expect((await pipeInstaller(sandbox, "", { env })).stdout).toContain(`in ${sandbox.path("moved")},`),
    );
  });

  test.each([
    ["a bad checksum", () => `--from ${url("tampered")}`, "SHA-256"],
    ["a cut download", () => `--from ${url("cut")}`, "Cannot fetch"],
    ["a version that does not exist", () => "--version v9.9.9", "/v9.9.9/checksums.txt"],
    ["an unknown flag", () => "--froom x", "Unknown flag"],
  ])("%s leaves the working install untouched", async (_, flags, cause) => {
    using sandbox = createBareSandbox();
    sandbox.write(`${BIN}/comms`, "the old one");
    expect(await pipeInstaller(sandbox, flags())).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining(cause),
    });
    expect([readdirSync(sandbox.path(BIN)), sandbox.read(`${BIN}/comms`)]).toEqual([["comms"], "the old one"]);
  });

  test("does nothing when it is itself cut short, or with --dry-run", async () => {
    using sandbox = createBareSandbox();
    const script = built.read("release/install.sh");
    const cuts = [...Array(12).keys()].flatMap((step) => [script.length - 2 - step * 3, step * 600]);
    for (const cut of cuts) await sandbox.run("sh", [], { stdin: script.slice(0, cut) });
    expect((await pipeInstaller(sandbox, "--dry-run")).stdout).toStartWith("Would install");
    expect(existsSync(sandbox.path("home/.local"))).toBe(false);
  });

  test("--setup and --aliases touch only what is ours, and --uninstall takes it back", async () => {
    using sandbox = createBareSandbox();
    const settings = sandbox.write("home/.claude/settings.json", '{\n  "model": "opus"\n}\n');
    sandbox.write(`${BIN}/agentchute`, "someone else's");
    const cwd = sandbox.repository();
    expect(
      await sandbox.run("sh", [`${release}/install.sh`, "--from", release, "--aliases", "--setup"], { cwd }),
    ).toMatchObject({ exitCode: 0 });

    expect(readlinkSync(sandbox.path(`${BIN}/catalyst-comms`))).toBe("comms");
    expect((await sandbox.run(sandbox.path(`${BIN}/catalyst-comms`), ["--version"])).stdout).toBe(`comms ${version}\n`);
    expect(sandbox.read(settings)).toContain("crosstalk:crosstalk");
    expect(sandbox.git("repo", "status", "--porcelain", "--ignored")).toBe("");
    await pipeInstaller(sandbox, "--uninstall");
    expect([readdirSync(sandbox.path(BIN)), sandbox.read(`${BIN}/agentchute`)]).toEqual([
      ["agentchute"],
      "someone else's",
    ]);
    expect(sandbox.read(settings)).toBe('{\n  "model": "opus"\n}\n');
  });

  test("on a terminal, asks before it adds hooks", async () => {
    using sandbox = createBareSandbox();
    let screen = "";
    const terminal = { data: (_, bytes) => (screen += Buffer.from(bytes)) };
    const line = `curl -fsSL ${url()}/install.sh | sh`;
    const installer = Bun.spawn(["sh", "-c", line], { cwd: sandbox.dir, env: sandbox.env, terminal });
    await until(
      () => screen.includes("Apply it?"),
      () => `the question in ${screen}`,
    );
    expect(existsSync(sandbox.path("home/.claude/settings.json"))).toBe(false);
    installer.terminal.write("y\n");
    expect(await installer.exited).toBe(0);
    expect(screen).toContain("100.0%");
    expect([existsSync(sandbox.path("home/.claude/settings.json")), existsSync(sandbox.path("AGENTCHUTE.md"))]).toEqual(
      [true, false],
    );
  });

  test("on musl, refuses and names the script that works", async () => {
    using sandbox = createBareSandbox();
    sandbox.script("ldd", "echo 'musl libc (x86_64)' >&2; exit 1");
    expect(await pipeInstaller(sandbox)).toMatchObject({
      exitCode: 1,
      stderr: expect.stringMatching(/glibc.*crosstalk\.mjs/),
    });
    expect(readdirSync(sandbox.path(BIN))).toEqual([]);
  });

  test("run from a checkout, builds and installs", async () => {
    using sandbox = createBareSandbox();
    expect(await sandbox.run("sh", [`${ROOT}/install.sh`])).toMatchObject({ exitCode: 0 });
    expect(readdirSync(sandbox.path(BIN)).sort()).toEqual(PROGRAMS.toSorted());
  });
});

describe("a single file, copied alone", () => {
  function sandboxRunning(runtime) {
    const sandbox = createBareSandbox();
    for (const program of PROGRAMS) {
      const script = sandbox.write(`only-${program}/${program}.mjs`, "");
      copyFileSync(`${release}/${program}.mjs`, script);
      sandbox.script(program, `exec ${runtime} ${script} "$@"`);
    }
    return sandbox;
  }

  test.each([
    ["Node", "node"],
    ["Bun", process.execPath],
  ])("does its main job under %s", async (_, runtime) => {
    using sandbox = sandboxRunning(runtime);
    if (runtime !== "node") rmSync(join(sandbox.bin, "node"));
    await doMainJobs(sandbox);
  });

  test("says which commands need Bun", async () => {
    using sandbox = sandboxRunning("node");
    const cwd = sandbox.repository();
    await sandbox.sh("chute init --yes", { cwd });
    for (const line of ["comms relay redis://127.0.0.1:1", "chute relay redis://127.0.0.1:1 --pool p"]) {
      expect(await sandbox.sh(line, { cwd })).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("Bun") });
    }
  });
});
