import { describe, expect, test } from "bun:test";
import { findPeer } from "../support/sandbox.ts";
import { createPool } from "./pool.ts";

const [v1, v2] = [findPeer("agentchute-0.3.5"), findPeer("agentchute-1.6.1")];

/** A pool in which `us` is chute's and `them` is registered by the original, with a way to run that. */
async function mixedPool(original) {
  const pool = createPool({ agents: [] });
  const them = async (...args) => {
    const result = await pool.sandbox.run(original, args, { cwd: pool.repo, env: { AGENTCHUTE_AGENT_ID: "them" } });
    expect(result.exitCode, result.stderr).toBe(0);
    return result.stdout + result.stderr;
  };
  await pool.run("us", ["register", "--vendor", "local"]);
  await them("register", "--vendor", "local");
  return Object.assign(pool, { them });
}

describe.if(Boolean(v1))("with agentchute 0.3.5", () => {
  test("our ask is recorded in its ledger and cleared by its reply", async () => {
    using pool = await mixedPool(v1);
    const { message_id } = await pool.send("us", "them", "Well?", "--ask", "--task", "a: b");
    expect(await pool.them("check")).toContain("Well?");
    expect(pool.ledger("them")).toMatchObject([{ message_id, status: "pending", task: "a: b" }]);
    await pool.them("send", "--to", "us", "--reply-to", message_id, "--body", "Yes");
    expect(pool.ledger("them")).toMatchObject([{ status: "replied" }]);
    expect(await pool.bodies("us")).toEqual(["Yes"]);
    expect(await pool.json("us", ["sent"])).toMatchObject([{ state: "replied" }]);
  });

  test("its ask is cleared by our reply, in a ledger and a registration that it can read", async () => {
    using pool = await mixedPool(v1);
    const { message_id } = JSON.parse(await pool.them("send", "--to", "us", "--ask", "--body", "Well?", "--json"));
    await pool.bodies("us");
    expect(JSON.parse(await pool.them("pending", "--as", "us", "--json")).replies_pending).toBe(1);
    await pool.json("us", ["reply", message_id, "--body", "Yes"]);
    expect(JSON.parse(await pool.them("pending", "--as", "us", "--json")).replies_pending).toBe(0);
    expect(await pool.them("check")).toContain(`in_reply_to: "${message_id}"`);
    expect(await pool.them("status")).toMatch(/^us +active/m);
    expect(pool.list("malformed")).toEqual([]);
  });
});

describe.if(Boolean(v2))("with agentchute 1.6.1", () => {
  test("our ask is answered by the reference that it prints", async () => {
    using pool = await mixedPool(v2);
    const { message_id } = await pool.send("us", "them", "Well?", "--ask");
    expect((await pool.them("check")).split(message_id).length).toBeGreaterThan(2);
    expect(await pool.json("us", ["sent"])).toMatchObject([{ state: "read" }]);
    await pool.them("send", "--to", "us", "--reply-to", message_id, "--body", "Yes");
    expect(await pool.bodies("us")).toEqual(["Yes"]);
    expect(await pool.json("us", ["sent"])).toMatchObject([{ state: "replied" }]);
  });

  test("its ask leaves its owed list when it reads our reply", async () => {
    using pool = await mixedPool(v2);
    const owed = () => JSON.parse(pool.read("state/them/owed.json")).owed;
    await pool.them("send", "--to", "us", "--ask", "--body", "Well?");
    const [{ message_id }] = await pool.json("us", ["check"]);
    await pool.json("us", ["reply", message_id, "--body", "Yes"]);
    expect(owed()).toHaveLength(1);
    expect(await pool.them("check")).toContain("Yes");
    expect([owed(), pool.ledger("us")[0].status, pool.list("malformed")]).toEqual([[], "replied", []]);
  });
});

test.if(Boolean(v1))("0.3.5 reads an ask to an agent that joined with AGENTCHUTE_BIN set", async () => {
  using pool = await mixedPool(v1);
  await pool.run("new", ["boot", "--vendor", "anthropic", "--context-only"], { env: { AGENTCHUTE_BIN: "chute" } });
  await pool.send("us", "new", "Well?", "--ask");
  expect(await pool.them("check", "--as", "new")).toContain("Well?");
  expect(pool.list("malformed")).toEqual([]);
});
