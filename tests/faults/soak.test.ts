/** Twenty stand-in agents work a simulated day through `crosstalk`, with kills, stops, a disk that fills, and clock steps. */
import { afterAll, expect, test } from "bun:test";
import { existsSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { shellCommand } from "../../lib/base/launch.ts";
import { seededRandom } from "../support/random.ts";
import { createTeam } from "../support/team.ts";
import { canMount, onSmallDisk } from "./support/disk.ts";
import { ageEmptyLocks } from "./support/locks.ts";
import { IS_LONG, report } from "./support/size.ts";

const [AGENTS, LANES, HOURS] = [20, 4, IS_LONG ? 24 : 4];
const STEPS_AN_HOUR = IS_LONG ? 200 : 50;
const FAKETIME =
  Bun.which("faketime") && Bun.spawnSync(["faketime", "-m", "now", "printenv", "LD_PRELOAD"]).stdout.toString().trim();
if (!FAKETIME) console.warn("note: faketime is absent, so the soak is skipped");
/** Processes under faketime share a semaphore with their ancestors. One that is killed may hold it, so it gets its own. */
const KILL_AFTER = ["env", "-u", "FAKETIME_SHARED", "timeout", "-s", "KILL"];

// Faketime names these files by pid, and a killed process leaves them behind.
const SPARED = FAKETIME ? readdirSync("/dev/shm") : [];
afterAll(() => {
  for (const name of FAKETIME ? readdirSync("/dev/shm") : []) {
    const [, pid] = /faketime_(?:sem|shm)_(\d+)$/.exec(name) ?? [];
    if (pid && !SPARED.includes(name) && !existsSync(`/proc/${pid}`)) rmSync(`/dev/shm/${name}`, { force: true });
  }
});

function createDay(team) {
  const random = seededRandom();
  const figures = {
    steps: 0,
    sent: 0,
    asks: 0,
    turnsAtLock: 0,
    edits: 0,
    restored: 0,
    killedCommands: 0,
    killedClients: 0,
    fullSpells: 0,
    clockSteps: 0,
    stopped: 0,
    silent: 0,
  };
  const day = { team, random, figures, sent: [], halted: [], faults: [], isFull: false, foundById: 0 };
  /** Runs `words` in the seat's shell. One time in five it is killed at a random moment, with all that it started. */
  day.run = async (seat, words, stdin) => {
    const fate = random.below(5) === 0 ? [...KILL_AFTER, (0.008 + random.fraction() * 0.05).toFixed(3)] : [];
    const result = await seat.agent.sh(shellCommand([...fate, "crosstalk", ...words]), stdin);
    if (result.exitCode === 137) figures.killedCommands++;
    return result;
  };
  return day;
}

async function isKeptById(team, { file, work }) {
  for (const { id, path } of JSON.parse(await team.ok("lost", "--all", "--json")))
    if (path === file && (await team.person("restore", id, "--to", "/dev/stdout")).stdout === work) return true;
  return false;
}

const WORK = {
  async send(day, seat) {
    const [to, token, isAsk] = [day.random.pick(day.seats), `token-${crypto.randomUUID()}`, day.random.below(3) === 0];
    const { exitCode } = await day.run(seat, ["send", to.name, token, ...(isAsk ? ["--ask"] : [])]);
    if (exitCode === 0) day.sent.push({ to, token });
    if (exitCode === 0) day.figures[isAsk ? "asks" : "sent"]++;
  },
  async read(day, seat) {
    const { stdout } = await day.run(seat, ["hook", "--host", seat.agent.host], seat.agent.payload("prompt"));
    seat.heard += stdout;
  },
  async finish(day, seat) {
    const refusal = await seat.agent.stop();
    seat.heard += refusal;
    for (const [, id] of refusal.matchAll(/crosstalk reply (\w+)/g)) await day.run(seat, ["reply", id, "Done"]);
    seat.heard += await seat.agent.prompt();
  },
  async takeTurn(day, seat) {
    const inside = `flock -n ${day.team.dir}/inside sleep 0.03 || echo ${seat.name} >> ${day.team.dir}/held-twice`;
    const { exitCode } = await day.run(seat, ["with-lock", "port", "--timeout", "20", "--", "sh", "-c", inside]);
    if (exitCode === 0) day.figures.turnsAtLock++;
  },
  async edit(day, seat) {
    const content = `${seat.name} ${crypto.randomUUID()}\n`;
    const { refusal, context } = await (day.random.below(2)
      ? seat.agent.edit(seat.file, content)
      : seat.agent.shell(`printf '${content}' > ${seat.file}`));
    seat.heard += context;
    // What is written on a full disk cannot be kept.
    if (!refusal) seat.work = day.isFull ? undefined : content;
    if (!refusal) day.figures.edits++;
  },
  async destroy(day, seat) {
    const victim = day.seats.find((other) => other.work && !other.isBusy);
    if (!victim || day.isFull) return;
    victim.isBusy = true;
    seat.heard += (await seat.agent.shell(`sh wipe.sh ${victim.file}`)).context;
    const restore = await day.team.person("restore", victim.file);
    const found = existsSync(`${day.team.repo}/${victim.file}`) && day.team.read(`repo/${victim.file}`);
    if (found === victim.work) day.figures.restored++;
    // A path stands for its latest open loss. If this wipe was not judged one, that may be an older one.
    else if (await isKeptById(day.team, victim)) day.foundById++;
    else day.faults.push(`${victim.file} was not restored: ${restore.stdout}${restore.stderr}`);
    Object.assign(victim, { isBusy: false, work: undefined });
  },
  async crash(day, seat) {
    await seat.agent.kill();
    day.figures.killedClients++;
    seat.agent = day.team.agent({ id: seat.agent.id, host: seat.agent.host, name: seat.name });
    seat.heard += (await seat.agent.start("resume")) + (await seat.agent.prompt());
  },
};

/** Gives a worker a task and then has it meet a limit, or fall silent. It takes no more steps until `audit` frees it. */
async function halt(day, way) {
  const [asker, seat] = [
    day.random.pick(day.seats.slice(0, 2)),
    day.seats.find((one, at) => at > 1 && !one.isBusy && one.agent.host === "claude"),
  ];
  const id = (await asker.agent.ok("send", seat.name, "Work", "--ask")).slice(0, 8);
  seat.heard += await seat.agent.prompt();
  if (way === "stopped") await seat.agent.hook("interrupt", { hook_event_name: "StopFailure", error: "rate_limit" });
  seat.isBusy = true;
  day.halted.push({ id, seat });
  day.figures[way]++;
}

/** Once the clock has moved on: every task that stands still is under attention, and its asker and the person were told. */
async function audit(day) {
  const { team, seats, halted, faults } = day;
  const read = async (...words) => JSON.parse(await team.ok(...words, "--json"));
  // The others show that they are at work, and then hear all that there is.
  const awake = seats.filter(({ isBusy }) => !isBusy);
  for (const seat of awake) seat.heard += await seat.agent.prompt();
  const still = (await read("tasks")).filter(({ to }) => halted.some(({ seat }) => seat.name === to));
  const { attention } = await read("status");
  for (const { id } of halted) if (!still.some((task) => task.id === id)) faults.push(`${id} is not open`);
  for (const { id, from, to, state } of still) {
    const asker = awake.find(({ name }) => name === from);
    const isShown = attention.some(({ remedy }) => remedy.includes(id));
    const isTold = !asker || new RegExp(`Task ${id} is (stalled|abandoned)`).test(asker.heard);
    if (!isShown || !isTold)
      faults.push(`${id} from ${from} stood ${state} with ${to}; shown: ${isShown}, told: ${isTold}`);
  }
  const notified = team.read("notified");
  rmSync(team.path("notified"));
  for (const { seat } of halted.splice(0)) {
    if (!notified.includes(`"kind":"stalled","agent":"${seat.name}"`))
      faults.push(`The person did not hear of ${seat.name}`);
    seat.heard += await seat.agent.news();
    seat.isBusy = false;
  }
}

const MIX = Object.entries({ send: 8, read: 6, finish: 3, takeTurn: 2, edit: 4, destroy: 2, crash: 1 }).flatMap(
  ([name, share]) => Array(share).fill(name),
);

async function work(day, steps) {
  let left = steps;
  async function lane() {
    while (left-- > 0) {
      const seat = day.random.pick(day.seats.filter(({ isBusy }) => !isBusy));
      seat.isBusy = true;
      await WORK[day.random.pick(MIX)](day, seat);
      seat.isBusy = false;
      day.figures.steps++;
    }
  }
  await Promise.all(Array.from({ length: LANES }, lane));
}

test.skipIf(!canMount || !FAKETIME)(
  "a hard day loses no message, holds no lock twice, leaves no work unrestorable, and no stall untold",
  async () => {
    using team = await onSmallDisk(createTeam, "96m");
    const clock = team.write("clock", "+0\n");
    Object.assign(team.env, {
      LD_PRELOAD: FAKETIME,
      FAKETIME_TIMESTAMP_FILE: clock,
      FAKETIME_NO_CACHE: "1",
      FAKETIME_DONT_FAKE_MONOTONIC: "1",
      MW_QUIET: "",
      CROSSTALK_NOTIFY: `cat >> ${team.path("notified")}`,
    });
    team.write("repo/wipe.sh", 'rm -f "$1"\n');
    team.git("repo", "add", "-A");
    team.git("repo", "commit", "-qm", "Add a script");
    const day = Object.assign(createDay(team), { seats: [] });
    for (let at = 0; at < AGENTS; at++) {
      const agent = await team.join({ name: `w${at}`, host: ["claude", "gemini"][at % 2] });
      day.seats.push({ name: `w${at}`, file: `w${at}.txt`, agent, heard: agent.heard });
    }

    const janitor = setInterval(() => ageEmptyLocks([team.disk], 300), 300);
    using _ = { [Symbol.dispose]: () => clearInterval(janitor) };
    for (let hour = 1; hour <= HOURS; hour++) {
      for (const way of ["stopped", "silent"]) await halt(day, way);
      await work(day, STEPS_AN_HOUR);
      if (hour % 3 === 2) {
        day.isFull = team.fillDisk() ?? true;
        await work(day, STEPS_AN_HOUR / 5);
        day.isFull = team.clearDisk() ?? false;
        day.figures.fullSpells++;
      }
      renameSync(team.write("clock.new", `${hour % 4 === 3 ? `+${hour - 2.5}` : `+${hour}`}h\n`), clock);
      day.figures.clockSteps++;
      await audit(day);
    }
    for (const seat of day.seats) {
      await WORK.crash(day, seat);
      for (let mail = ""; !mail.startsWith("[]"); seat.heard += mail) mail = await seat.agent.ok("inbox", "--json");
    }

    const files = readdirSync(team.disk, { recursive: true }).map((path) => ({
      path,
      size: statSync(`${team.disk}/${path}`).size,
    }));
    report("soak", {
      ...day.figures,
      foundById: day.foundById,
      storedFiles: files.length,
      storedBytes: files.reduce((sum, { size }) => sum + size, 0),
    });
    expect(
      day.sent.filter(({ to, token }) => !to.heard.includes(token)).map(({ to, token }) => `${to.name} ${token}`),
    ).toEqual([]);
    expect(existsSync(team.path("held-twice"))).toBe(false);
    expect(day.faults).toEqual([]);
    expect(day.foundById).toBeLessThan(1 + day.figures.restored / 50);
    // Logs roll over at 1 MiB, and nothing else here is larger than a few pages.
    expect(files.filter(({ size }) => size > 2 ** 20 + 4096)).toEqual([]);
    expect(files.filter(({ path }) => path.startsWith("own/agents/recent/") && path.endsWith(".json"))).toHaveLength(
      AGENTS,
    );
    expect(Object.entries(day.figures).filter(([, count]) => count === 0)).toEqual([]);
  },
  IS_LONG ? 3_600_000 : 300_000,
);
