import { expect, test } from "bun:test";
import { closeSync, openSync, rmSync } from "node:fs";
import { processTag } from "../../lib/base/processes.ts";
import { hasFullDevice } from "../support/full-device.ts";
import { createWorld } from "../watch-hooks/world.ts";
import { compileMutant } from "./support/mutant.ts";
import { report } from "./support/size.ts";
import { killStorm } from "./support/storm.ts";
import { sweep } from "./support/sweep.ts";

const textOf = (label, size = 100) => `${label}:${"x".repeat(size)}:end`;

function commandFrom(session, args, program = "watch-hooks") {
  return { program, args, options: { cwd: session.cwd, env: { CLAUDE_CODE_SESSION_ID: session.id } } };
}

/** The messages in a hook's output, if it was written whole. */
function messagesIn(stdout) {
  const context = (stdout.endsWith("}\n") && JSON.parse(stdout).hookSpecificOutput?.additionalContext) || "";
  const blocks = context.matchAll(/^--- peer text \w+, (.*message from.*)\n(.*)\n--- end/gm);
  return [...blocks].map(([, label, text]) => ({ text, isMarked: label.includes("possibly shown before") }));
}

async function drain(session) {
  const outputs = [];
  for (let result = await session.hook("prompt"); result.stdout; result = await session.hook("prompt"))
    outputs.push(result.stdout);
  return outputs;
}

/** What went wrong with the mail of `reader`, from the captured output alone. */
async function auditMail(reader, results) {
  const outputs = [
    ...results.filter(({ kind }) => kind === "hook").map(({ stdout }) => stdout),
    ...(await drain(reader)),
  ];
  const shown = Map.groupBy(outputs.flatMap(messagesIn), ({ text }) => text);
  const sends = results.filter(({ kind }) => kind === "send");
  const sent = new Set(sends.map(({ text }) => text));
  const problems = (what, texts) => texts.map((text) => `${what}: ${text.slice(0, 12)}`);
  return [
    ...problems(
      "never shown",
      sends.filter(({ exitCode, text }) => exitCode === 0 && !shown.has(text)).map(({ text }) => text),
    ),
    ...problems(
      "torn",
      [...shown.keys()].filter((text) => !sent.has(text)),
    ),
    ...problems(
      "repeat not marked",
      [...shown.keys()].filter((text) => shown.get(text).filter(({ isMarked }) => !isMarked).length > 1),
    ),
  ];
}

/** The sessions, subscriptions and claims that were reported stored and are not. */
async function auditState(world, watched, results) {
  const sessions = await world.status();
  const claims = new Set(sessions.flatMap(({ claims }) => claims.map(({ glob }) => glob)));
  const succeeded = (wanted) => results.filter(({ kind, exitCode }) => kind === wanted && exitCode === 0);
  return [
    ...results.filter(({ exitCode }) => exitCode).map(({ stderr }) => `failed: ${stderr}`),
    ...succeeded("claim").flatMap(({ label }) => (claims.has(label) ? [] : `claim lost: ${label}`)),
    ...succeeded("watch").flatMap(({ label }) =>
      watched.entry().watchers?.includes(label) ? [] : `subscription lost: ${label}`,
    ),
    ...succeeded("start").flatMap(({ label }) =>
      sessions.some(({ session_id }) => session_id === label) ? [] : `session lost: ${label}`,
    ),
  ];
}

test("watch-hooks loses nothing when senders, hooks, watchers and claimants are killed at random", async () => {
  // With so short a stale time, every hook also rewrites the entry that the watchers are added to.
  using world = createWorld({ env: { MW_STALE_SEC: "0.001" } });
  const [ann, bob] = await world.pair();
  const elsewhere = world.repository("elsewhere");
  const unwatching = [];
  let serial = 0;
  const next = (random) => {
    const kind = random.pick(["send", "send", "send", "hook", "hook", "hook", "claim", "watch", "start"]);
    const label = `n${serial++}-`;
    if (kind === "claim") return { kind, label, ...commandFrom(ann, ["claim", label]) };
    // Each session adds to the cost of every later command, so they come only in the first part of a long run.
    if (kind === "start" && serial < 500) {
      unwatching.push(world.session({ id: label, cwd: elsewhere }));
      return { kind, label, ...unwatching.at(-1).hookCommand("start") };
    }
    const watcher = kind === "watch" && unwatching.find(({ id }) => world.list("sessions").includes(`${id}.json`));
    if (watcher) {
      unwatching.splice(unwatching.indexOf(watcher), 1);
      return { kind, label: watcher.id, ...commandFrom(watcher, ["watch", bob.id]) };
    }
    if (kind !== "send") return { kind: "hook", ...bob.hookCommand("afterTool") };
    const text = textOf(label, random.below(20) === 0 ? 6000 : 100);
    return { kind, text, ...commandFrom(ann, ["send", bob.id, text]) };
  };
  const { results, figures } = await killStorm(world, { state: world.state, next });

  expect([...(await auditMail(bob, results)), ...(await auditState(world, bob, results))]).toEqual([]);
  for (const args of [
    ["claim", "no-lock"],
    ["summary", "is stuck"],
  ])
    expect(await bob.run(...args)).toMatchObject({ exitCode: 0 });
  const stored = results.filter(({ kind, exitCode }) => kind === "send" && exitCode === 0).length;
  report("watch-hooks storm", { ...figures, stored });
});

test("the audit catches a lock that excludes nobody", async () => {
  using world = createWorld();
  const ann = await world.join();
  const open = "if (directory) return { confirm() {}, release() {}, [Symbol.dispose]() {} };";
  const program = compileMutant(
    world,
    "watch-hooks",
    "lib/base/lock.ts",
    "if (!enter(directory, ours)) return undefined;",
    open,
  );
  const problems = [];
  for (let round = 0; round < 40 && problems.length === 0; round++) {
    const claim = async (_, at) => {
      const { args, options } = commandFrom(ann, ["claim", `r${round}-${at}`]);
      return { kind: "claim", label: args[1], ...(await world.run(program, args, options)) };
    };
    problems.push(...(await auditState(world, ann, await Promise.all(Array.from({ length: 30 }, claim)))));
  }
  expect(problems.join("\n")).toContain("claim lost");
});

async function sweepDelivery(world, program, points) {
  const [ann, bob] = await world.pair();
  const sends = [textOf("one"), textOf("two")].map((text) => ({ kind: "send", text, exitCode: 0 }));
  for (const { text } of sends) await ann.run("send", bob.id, text);
  bob.age(60);
  return sweep(world, {
    state: world.home,
    points,
    command: { ...bob.hookCommand("afterTool"), program },
    async audit({ exitCode, stdout, stderr }, fault) {
      if (fault !== "SIGKILL") expect({ exitCode, stderr }).toEqual({ exitCode: 0, stderr: "" });
      expect(await auditMail(bob, [...sends, { kind: "hook", stdout }])).toEqual([]);
      expect(await world.status()).toHaveLength(2);
    },
  });
}

test("the hook exits 0 and drops nothing, whichever call fails", async () => {
  using world = createWorld();
  report("watch-hooks hook", await sweepDelivery(world, "watch-hooks"));
});

test("the audit catches a hook that deletes before it writes", async () => {
  using world = createWorld();
  const [take, early] = ["attempted.add(name) && save()", "removeFile(path) || true"];
  const program = compileMutant(world, "watch-hooks", "lib/watch-hooks/mailbox.ts", take, early);
  await expect(sweepDelivery(world, program, Infinity)).rejects.toThrow("never shown");
});

test("send stores its message if it exits 0, and never a part of it, whichever call fails", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  const text = textOf("one");
  const figures = await sweep(world, {
    state: world.home,
    command: commandFrom(ann, ["send", bob.id, text]),
    audit: async ({ exitCode }) => expect(await auditMail(bob, [{ kind: "send", text, exitCode }])).toEqual([]),
  });
  report("watch-hooks send", figures);
});

test("claim keeps the other claims, whichever call fails", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await bob.run("claim", "docs");
  const figures = await sweep(world, {
    state: world.home,
    // Few enough to try them all: a failed look at the claims file must not pass for an absent one.
    points: Infinity,
    command: commandFrom(ann, ["claim", "src"]),
    async audit({ exitCode }) {
      expect(await bob.run("claim", "tests")).toMatchObject({ exitCode: 0 });
      const labels = ["docs", "tests", ...(exitCode === 0 ? ["src"] : [])];
      expect(
        await auditState(
          world,
          bob,
          labels.map((label) => ({ kind: "claim", label, exitCode: 0 })),
        ),
      ).toEqual([]);
    },
  });
  report("watch-hooks claim", figures);
});

test("a watcher hears that a session ended, whichever call of its last hook fails", async () => {
  using world = createWorld();
  const client = world.start("sleep", ["600"]);
  const [ann, bob] = await world.pair({ pid: client.pid });
  await bob.run("watch", ann.id);
  client.kill("SIGKILL");
  await client.finished;
  const figures = await sweep(world, {
    state: world.home,
    command: ann.hookCommand("end"),
    audit: async () => expect(await bob.news()).toContain(`Session ${ann.label} has ended`),
  });
  report("watch-hooks end", figures);
});

test("an agent comes through /clear with its name, mail and claims, whichever call fails", async () => {
  using world = createWorld();
  const client = world.start("sleep", ["600"]);
  const [ann, bob] = await world.pair({ pid: client.pid });
  await ann.run("claim", "src");
  await ann.run("watch", bob.id);
  await bob.run("send", ann.id, "Before the clear");
  await ann.hook("end", { reason: "clear" });
  const cleared = world.session({ pid: client.pid });
  const figures = await sweep(world, {
    state: world.home,
    command: cleared.hookCommand("start", { source: "clear" }),
    async audit() {
      expect(await cleared.news()).toContain("Before the clear");
      expect((await cleared.run("watch", "--list")).stdout).toContain(bob.name);
      const others = (await world.status()).filter(({ name }) => name !== bob.name);
      expect(others).toMatchObject([{ name: ann.name, session_id: cleared.id, claims: [{ glob: "src" }] }]);
    },
  });
  report("watch-hooks /clear", figures);
});

test("a frozen holder of a session's lock delays no mail and disarms no guard, and commands name it", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.edit("a.txt");
  await ann.run("send", bob.id, "Still delivered");
  const holder = world.start("sleep", ["600"]);
  holder.kill("SIGSTOP");
  world.write(`${world.state}/locks/session-${bob.id}/${processTag(holder.pid)}.held`, "");
  bob.age(60);

  expect(await bob.news()).toContain("Still delivered");
  expect(await bob.tryShell("git stash")).toContain("at risk: a.txt");
  expect(await bob.run("summary", "Working")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining(`process ${holder.pid}`),
  });
  holder.kill("SIGKILL");
  await holder.finished;
  expect(await bob.run("summary", "Working")).toMatchObject({ exitCode: 0 });
});

test.if(hasFullDevice())("mail stays when the hook's output cannot be written", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.run("send", bob.id, "Not lost");
  const { program, args, options } = bob.hookCommand("afterTool");
  const full = openSync("/dev/full", "w");
  expect(await world.run(program, args, { ...options, stdout: full })).toMatchObject({ exitCode: 0 });
  closeSync(full);
  expect(await bob.news()).toMatch(/possibly shown before[\s\S]*Not lost/);
});

test("sessions and status --follow carry on after the state folder is removed", async () => {
  using world = createWorld();
  const ann = await world.join();
  const follower = world.start("watch-hooks", ["status", "--follow", "--json"]);
  await follower.printed(ann.id);
  rmSync(world.state, { recursive: true });
  await ann.news();
  await ann.run("summary", "Back again");
  await follower.printed("Back again");
  expect(ann.entry().summary).toBe("Back again");
});
