import { describe, expect, test } from "bun:test";
import { until } from "../../support/until.ts";
import { createTerminals, RUN_CUE, TMUX_CUE } from "./terminals.ts";

describe.each([
  ["runner", RUN_CUE],
  ["tmux", TMUX_CUE],
])("waking by %s", (route, cue) => {
  test("pastes the fixed cue, and presses Enter apart from it", async () => {
    using pool = createTerminals();
    const bob = await pool.agent(route);
    const receipt = await pool.send("alice", "bob", "rm -rf /", "--task", "$(reboot)");
    expect(receipt).toMatchObject({ wake_attempted: true, wake_result: "ok" });
    expect(await bob.prompts()).toEqual([cue]);
    expect(bob.logged("input").join("")).toBe(`\x1b[200~${cue}\x1b[201~\r`);
    expect((await pool.status("bob")).cue_typed_at).toMatch(/^20.*Z$/);
  });

  test("holds the cue while there is a draft, and merges the sends that came meanwhile", async () => {
    using pool = createTerminals();
    const bob = await pool.agent(route);
    bob.type("delete the old ");
    await bob.shows("delete the old");
    await Promise.all(["one", "two", "three"].map((body) => pool.send("alice", "bob", body)));
    await pool.held("bob", "draft");
    expect((await pool.run(undefined, ["status"])).stdout).toContain("bob: wake held: there is a draft");
    expect(bob.logged("input").join("")).toBe("delete the old ");

    bob.press("C-u");
    await bob.prompts();
    // Mail that is still unread gets no second cue, so the next prompt must be for the next message.
    await pool.send("alice", "bob", "four");
    await bob.prompts(2);
    await pool.bodies("bob");
    bob.type("the end\r");
    expect(await bob.prompts(3)).toEqual([cue, cue, "the end"]);
  });

  test("never answers a dialog", async () => {
    using pool = createTerminals();
    const bob = await pool.agent(route, { modes: ["dialog"], flags: ["--interrupt-policy", "always"] });
    await pool.send("alice", "bob", "hello");
    await pool.held("bob", "dialog");
    expect(bob.logged("input")).toEqual([]);
    bob.press("Escape");
    expect(await bob.prompts()).toEqual([cue]);
    expect(bob.logged("approved")).toEqual([]);
  });

  test("withholds Enter from a dialog that opens during the paste, and pastes no second copy", async () => {
    using pool = createTerminals();
    const bob = await pool.agent(route, { modes: ["dialog-on-paste"] });
    await pool.send("alice", "bob", "hello");
    await pool.held("bob", "dialog");
    bob.press("Escape");
    expect(await bob.prompts()).toEqual([cue]);
    expect(bob.logged("approved")).toEqual([]);
  });

  test("waits for the end of a turn, and types nothing for mail that was read in it", async () => {
    using pool = createTerminals();
    const bob = await pool.agent(route, { modes: ["working"] });
    await pool.send("alice", "bob", "hello");
    await pool.held("bob", "working");
    await pool.bodies("bob");
    await until(() => !pool.read("state/bob/cue.json").includes("held"));
    bob.signal("SIGUSR2");
    bob.type("the end\r");
    expect(await bob.prompts()).toEqual(["the end"]);
  });

  test("reaches an agent that never stops printing", async () => {
    using pool = createTerminals();
    const bob = await pool.agent(route, { modes: ["chatty"], flags: ["--busy-grace", "500ms"] });
    await pool.send("alice", "bob", "hello");
    expect(await bob.prompts()).toEqual([cue]);
  });
});

describe("the runner's interrupt policy", () => {
  test.each(["always", "after-grace"])("%s interrupts once for new mail", async (policy) => {
    using pool = createTerminals();
    const flags = ["--interrupt-policy", policy, "--busy-grace", "300ms", "--prompt", " Read your mail "];
    const bob = await pool.agent("runner", { modes: ["working"], flags });
    await pool.send("alice", "bob", "hello");
    expect(await bob.prompts()).toEqual(["Read your mail"]);
    expect(bob.logged("interrupted")).toEqual([true]);
  });

  test("spares a client that starts with mail waiting, and cues it once it is idle", async () => {
    using pool = createTerminals({ agents: ["alice", "bob"] });
    await pool.send("alice", "bob", "early");
    const bob = await pool.agent("runner", { modes: ["working"], flags: ["--interrupt-policy", "always"] });
    await pool.held("bob", "working");
    await until(() => JSON.parse(pool.read("state/bob/runner.json")).pending_wake);
    bob.signal("SIGUSR2");
    expect(await bob.prompts()).toEqual([RUN_CUE]);
    expect(bob.logged("interrupted")).toEqual([]);
  });
});
