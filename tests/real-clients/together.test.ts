import { expect, test } from "bun:test";
import { handleMail } from "./support/chute.ts";
import { createHosts } from "./support/hosts.ts";
import { edit, read, shell } from "./support/steps.ts";

test("set up as the README says, Claude Code and Codex in two worktrees use all three programs at once", async () => {
  using hosts = createHosts({ env: { MW_QUIET: "1", MW_SUMMARY_HOSTS: "none" } });
  hosts.repository("repo", { "cart.ts": "total = sum\n" });
  hosts.git("repo", "worktree", "add", "-q", "../side", "-b", "side");
  const setUp =
    "watch-hooks install --writable-root && comms install --writable-root && chute setup --yes --writable-root";
  for (const cwd of ["repo", "side"]) expect(await hosts.sh(setUp, { cwd })).toMatchObject({ exitCode: 0 });

  const codex = await hosts.interactive("codex", { cwd: "side", daemon: true });
  await codex.turn(shell("comms join build --as codex"), edit("cart.ts", "total = sum", "total = floor(sum)"));
  codex.otherwise = handleMail;
  const claude = await hosts.interactive("claude");
  claude.otherwise = handleMail;
  await claude.turn(
    shell("comms join build --as claude && comms send build 'taking the '$((3 * 3))'th task'"),
    read("cart.ts"),
    edit("cart.ts", "total = sum", "total = round(sum)"),
    shell('chute send --to codex-side --ask --task rounding --body "What is six times seven?"'),
  );

  await claude.received("The answer is 42");
  await codex.received("taking the 9th task");
  for (const session of [claude, codex]) await session.received("conflict");
  expect(claude.text()).toMatch(/Codex on .*branch side/);
  expect(claude.text().match(/You are claude in build/g)).not.toBeNull();
});
