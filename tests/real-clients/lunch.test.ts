/** The whole story: one prompt to a lead, and no further keystroke. */
import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { until } from "../support/until.ts";
import { rateLimit } from "./support/apis.ts";
import { CLIENTS } from "./support/clients.ts";
import { trustCodexHooks } from "./support/codex-trust.ts";
import { startModel } from "./support/model.ts";
import { hold, say, shell } from "./support/steps.ts";
import { createTeamHosts } from "./support/team.ts";
import { dialogsForeseen, leaveUnattended } from "./support/unattended.ts";

const HELPERS = { ann: "codex", bob: "opencode", cat: "pi" };

/** What doing each task comes to. The first two pass alone and fail together. */
const JOBS = {
  RENAME: "mv price.txt cost.txt && echo 'test -e cost.txt' > checks/price.sh",
  VAT: "echo 'test -e price.txt' > checks/vat.sh",
  DOCS: "echo Docs > docs.txt",
  INVOICE: "echo Invoice > invoice.txt",
  RECEIPT: "echo Receipt > receipt.txt",
};

const PLAN = `set -e
idOf() { grep -oE '\\b[0-9a-f]{8}\\b' | head -1; }
first=$(crosstalk spawn ann 'Job RENAME' --client codex --json | idOf)
second=$(crosstalk spawn bob 'Job VAT' --client opencode --json | idOf)
crosstalk spawn cat 'Job DOCS' --client pi
crosstalk send any 'Job INVOICE' --after $first
crosstalk send any 'Job RECEIPT' --after $second
sh tidy.sh`;

/** A scripted lead is quicker than a model, and may find that the helper which answered has yet to end its turn. */
const LAND_ANN = "for try in $(seq 50); do crosstalk land ann --commit Work && break; sleep 0.2; done";

/** Does each task that it is given, and what it is told to do about trouble. Codex's sandbox lets it neither commit nor land. */
function helperModel(host) {
  let id = "";
  return ({ news }) => {
    const [, asked, job] =
      /reply (\w{8}) 'TEXT'[\s\S]*?Job ([A-Z]+)/.exec(news) ?? /(\w{8}) lead to[^\n]*Job ([A-Z]+)/.exec(news) ?? [];
    id = asked ?? id;
    const close =
      host === "codex"
        ? `crosstalk reply ${id} 'Written, but not committed'`
        : `git add -A && git commit -qm Work && crosstalk land --reply ${id}`;
    if (news.includes("checks/vat.sh failed")) return shell(`echo 'test -e cost.txt' > checks/vat.sh && ${close}`);
    return job ? shell(`${JOBS[job]} && ${close}`) : say("Resting now.");
  };
}

/** Does what each piece of news advises, and stops its helpers once no task is open. */
function leadModel({ news }) {
  const lines = [
    ...[...news.matchAll(/Task (\w{8}) is stalled.*rate limit/g)].map(([, id]) => `crosstalk reassign ${id} any`),
    ...(news.match(/crosstalk (resume|restore) \w+/g) ?? []),
    ...(news.includes("Written, but not committed") ? [LAND_ANN] : []),
  ];
  if (lines.length === 0 && !news.includes("answers your ask")) return say("Waiting.");
  return shell(
    [
      ...new Set(lines),
      `if crosstalk tasks | grep -q 'No open'; then ${LAND_ANN}; crosstalk stop ann bob cat; fi`,
    ].join("; "),
  );
}

test("one prompt in, and a tested trunk out, through a rate limit, a kill, a wiped file and a pair that fails together", async () => {
  using hosts = await createTeamHosts(["claude", ...Object.values(HELPERS)]);
  const started = startModel();
  using model = { ...started, [Symbol.dispose]: started.stop };
  hosts.write("repo/price.txt", "10\n");
  hosts.write("repo/checks/price.sh", "test -e price.txt\n");
  hosts.write("repo/tidy.sh", "git checkout -q .\n");
  await hosts.sh("git add -A && git commit -qm Shop", { cwd: "repo" });
  const passed = hosts.path("passed");
  const testLine = `for c in checks/*; do sh $c || { echo $c failed; exit 1; }; done; git rev-parse HEAD >> ${passed}`;
  hosts.git("repo", "config", "crosstalk.test", testLine);
  hosts.write("repo/README.md", "The person's notes.\n");
  hosts.env.MW_QUIET = "";
  hosts.script("notify-send", `echo "$*" >> ${hosts.path("notifications")}`);

  hosts.write(
    "home/.codex/config.toml",
    hosts.read("home/.codex/config.toml").replace(/http:[^"]*/, `${model.url}/v1`),
  );
  const scripts = {};
  for (const [name, host] of Object.entries(HELPERS)) {
    scripts[name] = Object.assign(model.addScript(host, hosts.path(`repo.${name}`), []), {
      otherwise: helperModel(host),
    });
    CLIENTS[host].trustFolder(hosts, hosts.path("repo"), scripts[name].url);
    Object.assign(hosts.env, CLIENTS[host].env(scripts[name].url));
  }
  await trustCodexHooks(hosts, hosts.path("repo"));
  CLIENTS.claude.trustFolder(hosts, hosts.path("repo"));
  for (const host of ["claude", ...Object.values(HELPERS)]) leaveUnattended(hosts, host);
  expect(await dialogsForeseen(hosts)).toEqual([]);
  scripts.cat.otherwise = rateLimit("pi", 2 * 3600);
  const isRenamed = () => existsSync(hosts.path("repo/cost.txt"));
  scripts.bob.steps.push(hold(isRenamed, () => shell(`kill -9 ${Number.parseInt(hosts.record("bob").client, 10)}`)));

  const lead = await hosts.interactive("claude", {
    hasFlags: false,
    env: { CROSSTALK_NAME: "lead" },
    steps: [shell(PLAN)],
  });
  lead.otherwise = leadModel;
  await lead.submit("Get a team to do the five jobs, and land them");
  const story = () =>
    `${hosts.read(`${hosts.own}/journal.jsonl`)}\n${hosts.log()}\n${lead.requests.map(({ news }) => news.slice(-900)).join("\n=====\n")}`;
  await until(() => lead.text().includes("Removed"), story, 90_000);

  const tasks = JSON.parse(await hosts.ok("tasks", "--all", "--json"));
  expect(
    tasks.map(({ state }) => state),
    story(),
  ).toEqual(Array(5).fill("done"));
  const files = hosts.git("repo", "ls-tree", "-r", "--name-only", "main").split("\n");
  expect(files, story()).toEqual(
    expect.arrayContaining(["cost.txt", "checks/vat.sh", "docs.txt", "invoice.txt", "receipt.txt"]),
  );
  const landed = hosts.git("repo", "log", "-g", "--format=%H", "main").trim().split("\n").slice(0, -2);
  expect(landed.length).toBeGreaterThanOrEqual(3);
  expect(landed.filter((commit) => !hosts.read(passed).includes(commit))).toEqual([]);
  expect(scripts.bob.requests.some(({ news }) => news.includes("checks/vat.sh failed"))).toBe(true);
  expect(
    [hosts.git("repo", "worktree", "list").trim().split("\n").length, hosts.git("repo", "branch")],
    story(),
  ).toEqual([1, "* main\n"]);
  expect([hosts.read("repo/README.md"), hosts.log()]).toEqual(["The person's notes.\n", ""]);
  expect(
    hosts
      .read("notifications")
      .trim()
      .split("\n")
      .map((line) => /abandoned|rate limit|Work was lost/.exec(line)?.[0])
      .sort(),
  ).toEqual(["Work was lost", "abandoned", "rate limit"]);
});
