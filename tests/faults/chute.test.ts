import { expect, test } from "bun:test";
import { existsSync, readdirSync, rmSync, utimesSync } from "node:fs";
import { askText, createPool, mailName } from "../chute/pool.ts";
import { commandOf } from "../support/sandbox.ts";
import { until } from "../support/until.ts";
import { compileMutant } from "./support/mutant.ts";
import { report } from "./support/size.ts";
import { killStorm } from "./support/storm.ts";
import { sweep } from "./support/sweep.ts";

const BODY = /<(n\d+):x*:end>/;
const bodyOf = (label, size = 10) => `<${label}:${"x".repeat(size)}:end>`;
const as = (pool, id, args, more = {}) => ({
  program: "chute",
  args: [...args, "--as", id],
  options: { cwd: pool.repo },
  ...more,
});

function plant(pool, index, isAsk) {
  const body = bodyOf(`n${index}`);
  pool.write(`inbox/bob/${mailName("alice", index)}`, isAsk ? askText(`m${index}`, body) : `${body}\n`);
  return { kind: "send", label: `n${index}`, exitCode: 0 };
}

/** The messages that a check's output shows whole. A killed one may end in the middle of another. */
function shownIn(stdout) {
  return stdout.split(/^---- /m).flatMap((part) => {
    const label = BODY.exec(part)?.[1];
    return label ? { label, isMarked: part.includes("Redelivered") } : [];
  });
}

/** What was lost, from the files and the captured output alone. Bob's mail is first read to the end. */
async function audit(pool, results, { canFail = false } = {}) {
  const last = await pool.run("bob", ["check"]);
  const checks = [...results.filter(({ kind }) => kind === "check"), last];
  const shown = Map.groupBy(
    checks.flatMap(({ stdout }) => shownIn(stdout)),
    ({ label }) => label,
  );
  const files = pool.list("archive").map((name) => ({ name, text: pool.read(`archive/${name}`) }));
  const stored = Map.groupBy(files, ({ text }) => BODY.exec(text)?.[1]);
  const ledger = existsSync(pool.path("state/bob/pending-replies.json")) ? pool.ledger("bob") : [];
  const entries = new Map(ledger.map((entry) => [entry.original_filename, entry]));
  const answers = pool.list("inbox/alice").filter((name) => !name.startsWith("."));
  const answered = new Set(
    answers.map((name) => /^in_reply_to: "?([^"\n]+)/m.exec(pool.read(`inbox/alice/${name}`))?.[1]),
  );
  const asks = files
    .filter(({ text }) => text.includes("reply_required"))
    .map(({ name, text }) => ({
      id: /^message_id: (.*)/m.exec(text)[1],
      entry: entries.get(name.split("_to-bob_")[1]),
    }));
  const succeeded = (wanted) => results.filter(({ kind, exitCode }) => kind === wanted && exitCode === 0);
  const settled = new Set(succeeded("reply").flatMap(({ id, stderr }) => (stderr ? [] : id)));
  const left = readdirSync(pool.path("inbox/bob"), { recursive: true }).filter((name) => name.endsWith(".md"));
  return [
    ...[...(canFail ? [] : results), last].filter(({ exitCode }) => exitCode).map(({ stderr }) => `failed: ${stderr}`),
    ...succeeded("send").flatMap(({ label }) => (stored.has(label) ? [] : `not stored: ${label}`)),
    ...[...stored].flatMap(([label, copies]) =>
      label && copies.length === 1 ? [] : `torn or doubled: ${copies[0].name}`,
    ),
    ...[...stored.keys()].flatMap((label) => (shown.has(label) ? [] : `never shown: ${label}`)),
    ...[...shown].flatMap(([label, copies]) =>
      copies.filter(({ isMarked }) => !isMarked).length > 1 ? `repeat not marked: ${label}` : [],
    ),
    ...asks.flatMap(({ id, entry }) =>
      entry?.status === "pending" || answered.has(id) ? [] : `obligation lost: ${id}`,
    ),
    ...asks.flatMap(({ id, entry }) => (entry?.status === "pending" && settled.has(id) ? `reply lost: ${id}` : [])),
    ...[...left, ...pool.list("malformed")].map((name) => `stranded: ${name}`),
  ];
}

function mixedWork(pool) {
  let serial = 0;
  const taken = new Set();
  const nextOwed = () => {
    const ledger = existsSync(pool.path("state/bob/pending-replies.json")) ? pool.ledger("bob") : [];
    return ledger.find(({ status, message_id }) => status === "pending" && !taken.has(message_id))?.message_id;
  };
  return (random) => {
    const kind = random.pick(["send", "send", "send", "check", "check", "reply", "boot"]);
    const id = kind === "reply" && nextOwed();
    if (id) {
      taken.add(id);
      const args = random.below(3) ? ["send", "--to", "alice", "--reply-to", id] : ["defer", id, "--reason", "later"];
      return as(pool, "bob", args, { kind, id });
    }
    if (kind === "check") return as(pool, "bob", ["check"], { kind });
    if (kind === "boot") return as(pool, random.pick(["alice", "bob"]), ["self-check"], { kind });
    const label = `n${serial++}`;
    const options = { cwd: pool.repo, stdin: bodyOf(label, random.below(20) === 0 ? 100_000 : 100) };
    return as(pool, "alice", ["send", "--to", "bob", ...(random.below(2) ? ["--ask"] : [])], {
      kind: "send",
      label,
      options,
    });
  };
}

test("chute loses nothing when senders, readers and repliers are killed at random", async () => {
  using pool = createPool();
  const { results, figures } = await killStorm(pool.sandbox, { state: pool.loop, next: mixedWork(pool) });

  expect(await audit(pool, results)).toEqual([]);
  expect(await pool.json(undefined, ["status"])).toMatchObject({ agents: [{}, {}], warnings: [] });
  for (const id of ["alice", "bob"]) expect((await pool.run(id, ["send", "--to", id])).exitCode).toBe(0);
  report("chute storm", { ...figures, stored: pool.list("archive").length });
});

function sweepCheck(pool, program, points) {
  const sends = [plant(pool, 0, true), plant(pool, 1, false)];
  return sweep(pool.sandbox, {
    state: pool.loop,
    points,
    command: as(pool, "bob", ["check"], { program }),
    audit: async ({ stdout }) => expect(await audit(pool, [...sends, { kind: "check", stdout }])).toEqual([]),
  });
}

test("check drops no message and no obligation, whichever call fails", async () => {
  using pool = createPool();
  report("chute check", await sweepCheck(pool, "chute"));
});

test("the audit catches a check that archives before it records", async () => {
  using pool = createPool();
  const record = "if (asks.length > 0) recordObligations(pool, id, asks);";
  const early = `for (const { path, archivePath } of held) moveFile(path, archivePath); ${record}`;
  const program = compileMutant(pool.sandbox, "chute", "lib/chute/mail/receive.ts", record, early);
  await expect(sweepCheck(pool, program, Infinity)).rejects.toThrow("obligation lost");
});

test("send delivers if it exits 0, and says so if it delivered but failed, whichever call fails", async () => {
  using pool = createPool();
  pool.register("alice", { last_seen: "2020-01-01T00:00:00Z" });
  const figures = await sweep(pool.sandbox, {
    state: pool.loop,
    command: as(pool, "alice", ["send", "--to", "bob", "--ask", "--body", "first"]),
    async audit({ exitCode, stderr }) {
      await pool.send("alice", "bob", "second");
      const [both, one] = [["## ASK\n\nfirst", "second"], ["second"]];
      const allowed =
        exitCode === null ? [both, one] : [exitCode === 0 || stderr.includes("do not resend") ? both : one];
      expect(allowed).toContainEqual(await pool.bodies("bob"));
    },
  });
  report("chute send", figures);
});

test.each([
  ["reply", ["reply", "m0", "--body", "yes"]],
  ["defer", ["defer", "m0", "--reason", "later"]],
])("%s settles an ask only once the asker has been told, whichever call fails", async (name, args) => {
  using pool = createPool();
  const sends = [plant(pool, 0, true), plant(pool, 1, true)];
  const check = { kind: "check", ...(await pool.run("bob", ["check"])) };
  const figures = await sweep(pool.sandbox, {
    state: pool.loop,
    command: as(pool, "bob", args),
    async audit(result) {
      expect(await audit(pool, [...sends, check, { ...result, kind: "reply", id: "m0" }], { canFail: true })).toEqual(
        [],
      );
      expect(await pool.json("bob", ["reply", "m1"])).toHaveProperty("reply_to_cleared");
    },
  });
  report(`chute ${name}`, figures);
});

test("boot leaves a whole registration with its bio, whichever call fails", async () => {
  using pool = createPool();
  await pool.run("bob", ["register", "--bio", "Reviews."]);
  const figures = await sweep(pool.sandbox, {
    state: pool.loop,
    command: as(pool, "bob", ["boot", "--vendor", "new"]),
    async audit({ exitCode }) {
      const { agents } = await pool.json("bob", ["status"]);
      expect(agents[1]).toMatchObject({ bio: "Reviews.", ...(exitCode === 0 ? { vendor: "new" } : {}) });
    },
  });
  report("chute boot", figures);
});

test("gc keeps unread mail and an ask still owed, whichever call fails", async () => {
  using pool = createPool();
  plant(pool, 0, true);
  plant(pool, 1, false);
  await pool.bodies("bob");
  plant(pool, 2, false);
  const figures = await sweep(pool.sandbox, {
    state: pool.loop,
    command: { program: "chute", args: ["gc", "--older-than", "0"], options: { cwd: pool.repo } },
    async audit() {
      expect(existsSync(pool.ledger("bob")[0].archive_path)).toBe(true);
      expect(await pool.bodies("bob")).toEqual([bodyOf("n2")]);
    },
  });
  report("chute gc", figures);
});

test("a frozen reader keeps what it holds, blocks no other mail, and finishes through a slow pipe", async () => {
  using pool = createPool();
  pool.write(`inbox/bob/${mailName("alice")}`, askText("m", bodyOf("n0", 3_000_000)));
  const frozen = pool.start("bob", ["check"]);
  frozen.child.stdout.pause();
  await until(() => !pool.list("inbox/bob").includes(mailName("alice")));
  frozen.kill("SIGSTOP");
  const sends = [{ kind: "send", label: "n0", exitCode: 0 }, plant(pool, 1, true)];
  const other = await pool.run("bob", ["check"]);
  expect(shownIn(other.stdout)).toEqual([{ label: "n1", isMarked: false }]);

  frozen.kill("SIGCONT");
  frozen.child.stdout.resume();
  const checks = [other, await frozen.finished].map((result) => ({ ...result, kind: "check" }));
  expect(await audit(pool, [...sends, ...checks])).toEqual([]);
});

test("the claim of a reader in another pid namespace goes by its age", async () => {
  using pool = createPool();
  const holder = pool.write("inbox/bob/.claimed-far.lock/2.77.sandbox-1.abc", "");
  pool.write(`inbox/bob/.claimed-far/${mailName("alice")}`, "held\n");
  const renewing = setInterval(() => utimesSync(holder, new Date(), new Date()), 100);
  expect(await pool.bodies("bob").finally(() => clearInterval(renewing))).toEqual([]);
  utimesSync(holder, 1, 1);
  expect(await pool.json("bob", ["check"])).toMatchObject([{ body: "held", redelivered: true }]);
  expect(pool.list("inbox/bob")).toEqual([]);
});

/** Starts `check --wait` by `words`, and resolves once it has made its first pass. */
async function startWaiting(pool, [program, ...words]) {
  pool.write("inbox/bob/junk", "");
  const reader = pool.sandbox.start(program, [...words, "check", "--wait", "--as", "bob"], { cwd: pool.repo });
  await until(() => reader.stderr().includes("Set aside"));
  return reader;
}

test("a waiting reader fails clearly when its pool is removed, and does not recreate it", async () => {
  using pool = createPool();
  const reader = await startWaiting(pool, ["chute"]);
  rmSync(pool.loop, { recursive: true });
  expect(await reader.finished).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("chute boot") });
  expect(existsSync(pool.loop)).toBe(false);
});

test("a waiting reader gets its mail when the system has no watches to give", async () => {
  using pool = createPool();
  const inject = ["-e", "trace=inotify_add_watch", "-e", "inject=inotify_add_watch:error=ENOSPC"];
  const reader = await startWaiting(pool, [
    "strace",
    "-f",
    "-o",
    pool.sandbox.path("trace"),
    ...inject,
    ...commandOf("chute"),
  ]);
  await pool.send("alice", "bob", "by the timer");
  expect((await reader.finished).stdout).toContain("by the timer");
  expect(pool.sandbox.read("trace")).toContain("(INJECTED)");
});

test("endless input and a huge file are refused without being read", async () => {
  using pool = createPool();
  const script = `yes | chute send --as alice --to bob; truncate -s 50G ${pool.path("inbox/bob", mailName("alice"))}; chute check --as bob`;
  const { stderr } = await pool.sandbox.sh(`ulimit -t 10; ${script}`, { cwd: pool.repo });
  expect(stderr.match(/4 MiB limit/g)).toHaveLength(2);
});
