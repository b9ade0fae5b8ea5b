/** A team at work, for the README's picture. Its agents are played through the real hooks and commands. */
import { mkdirSync } from "node:fs";
import { createTeam } from "../support/team.ts";
import { createTmux } from "../support/tmux.ts";
import { openTop, reportAs } from "./support.ts";

const FILES = { "src/cart.ts": "export const total = sum;\n", "src/tax.ts": "export const rate = 0;\n" };

/** The screen of `top`, with its colours. */
export async function captureTop(columns, rows) {
  using team = createTeam();
  using tmux = createTmux(team);
  mkdirSync(team.path("home/shop"));
  team.repository("home/shop", FILES);
  for (const branch of ["coupons", "vat"])
    team.git("home/shop", "worktree", "add", "-q", "-b", branch, `../shop-${branch}`);
  const join = (name, host, cwd, env) => team.join({ name, host, cwd: `home/${cwd}`, env });
  const lead = await join("lead", "claude", "shop");
  const docs = await join("docs", "gemini", "shop");
  const tidy = await join("tidy", "codex", "shop");
  const coupons = await join("coupons", "codex", "shop-coupons");
  const vat = await join("vat", "claude", "shop-vat", { TMUX_PANE: "%4" });
  const ask = async (to, text) => (await lead.ok("send", to, text, "--ask")).split(" ")[0];

  await lead.ok("summary", "Planning the checkout release");
  await docs.ok("summary", "Writing the upgrade guide");
  await docs.edit("UPGRADE.md", "# Upgrading\n\nTotals are now rounded to the cent.\n");
  await tidy.ok("summary", "Removing dead files");
  const [first, second] = [await ask("coupons", "Apply coupons before tax"), await ask("vat", "Round VAT per line")];
  await coupons.ok("reply", first, "On it", "--working");
  await vat.ok("reply", second, "Starting with the migration", "--working");
  await coupons.ok("claim", "src/cart.ts");
  await coupons.edit("src/cart.ts", "export const total = sum - coupon;\n");
  await vat.edit("src/tax.ts", "export const rate = 0.2;\n");
  await vat.ok("lock", "test-db");
  await coupons.run("lock", "test-db");
  // The first end of its turn is refused, as a reminder of its task.
  while (await coupons.stop());
  team.script("sweep", "rm -f UPGRADE.md");
  await tidy.shell("sweep");
  await lead.news();
  await lead.stop();
  await vat.hook("dialog", { tool_name: "Bash" });
  reportAs(team, vat, "waiting");

  const pane = await openTop(tmux, { cwd: "home/shop", columns, rows });
  await pane.shows(/dialog[\s\S]*lost-work/);
  return tmux.run("capture-pane", "-peN", "-t", pane.id);
}
