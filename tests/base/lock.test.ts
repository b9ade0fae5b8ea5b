import { expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, utimesSync } from "node:fs";
import { acquireLock, tryLock } from "../../lib/base/lock.ts";
import { seededRandom } from "../support/random.ts";
import { createSandbox, ROOT } from "../support/sandbox.ts";
import { until } from "../support/until.ts";

function startScript(sandbox, body) {
  const imports = `import * as fs from "node:fs"; import { acquireLock } from "${ROOT}/lib/base/lock.ts";`;
  return sandbox.start(process.execPath, ["-e", imports + body]);
}

async function startHolder(sandbox) {
  const holder = startScript(sandbox, 'acquireLock("a.lock"); console.log("held"); await Bun.sleep(1e6);');
  await holder.printed("held");
  return holder;
}

const backdate = (path) => utimesSync(path, 1, 1);

test("a live holder keeps the lock however old it is, and a bounded wait names it", async () => {
  using sandbox = createSandbox();
  const [lock, holder] = [sandbox.path("a.lock"), await startHolder(sandbox)];
  backdate(`${lock}/${readdirSync(lock)[0]}`);
  backdate(lock);
  expect(() => acquireLock(lock, 30)).toThrow(`held by process ${holder.pid}`);
});

test("a dead holder's lock is taken at the first try", async () => {
  using sandbox = createSandbox();
  const holder = await startHolder(sandbox);
  holder.kill("SIGKILL");
  await holder.finished;
  tryLock(sandbox.path("a.lock")).release();
  expect(existsSync(sandbox.path("a.lock"))).toBe(false);
});

test.each([
  ["an empty directory", ""],
  ["a holder on another host", "1.2.elsewhere-3.x"],
])("%s goes by age", (_, name) => {
  using sandbox = createSandbox();
  const lock = sandbox.path("a.lock");
  mkdirSync(lock);
  if (name) sandbox.write(`a.lock/${name}`, "");
  expect(tryLock(lock)).toBeUndefined();
  backdate(`${lock}/${name}`);
  expect(tryLock(lock)).toBeDefined();
});

test("the lock excludes under contention while holders are killed", async () => {
  using sandbox = createSandbox();
  const random = seededRandom();
  const worker = `for (;;) {
    using _lock = acquireLock("a.lock", 60000);
    fs.appendFileSync("journal", "in " + process.pid + "\\n");
    Bun.sleepSync(3);
    fs.appendFileSync("journal", "out " + process.pid + "\\n");
  }`;
  sandbox.write("journal", "");
  const entries = () =>
    sandbox
      .read("journal")
      .trim()
      .split("\n")
      .map((line) => line.split(" "));
  const workers = Array.from({ length: 5 }, () => startScript(sandbox, worker));
  for (let kills = 0; kills < 15; kills++) {
    const goal = entries().length + 4 + random.below(10);
    await until(() => entries().length > goal);
    const victim = workers.findIndex(({ pid }) => pid === Number(entries().at(-1)[1]));
    if (victim === -1) continue;
    workers[victim].kill("SIGKILL");
    await workers[victim].finished;
    workers[victim] = startScript(sandbox, worker);
  }
  for (const { kill } of workers) kill("SIGKILL");
  await Promise.all(workers.map(({ finished }) => finished));

  const journal = entries();
  const overlaps = journal.filter(([kind, pid], at) => kind === "out" && journal[at - 1].join() !== `in,${pid}`);
  const takeovers = journal.filter(([kind], at) => kind === "in" && journal[at + 1]?.[0] === "in");
  expect(overlaps).toEqual([]);
  expect(takeovers.length).toBeGreaterThan(0);
});
