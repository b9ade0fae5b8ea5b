/** Runs every check. One that cannot be made is itself a finding, and does not stop the rest. */
import { visible } from "../../display.ts";
import { describeError, Failure } from "../../errors.ts";
import { blocker, type Checks, type Finding, skip } from "../../install/finding.ts";
import { type PoolChoice, requirePool } from "../pool/discovery.ts";
import { agentChecks } from "./agent-checks.ts";
import { installChecks } from "./install-checks.ts";
import { projectAt } from "./projects.ts";

function allChecks(choice: PoolChoice, id: string | undefined, env: NodeJS.ProcessEnv): Checks {
  try {
    const pool = requirePool(choice);
    const project = projectAt(choice["control-repo"] ? pool.controlRepo : process.cwd(), pool.controlRepo);
    const { first, last } = installChecks(pool, project, id, env);
    const own = id
      ? agentChecks(pool, id, env)
      : { agent_specific_checks: () => skip("add --as ID to check an agent") };
    return { ...first, ...own, ...last };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return { discover: () => blocker(error.message, 'run "chute setup" in the project, or pass --control-repo') };
  }
}

async function attempt(check: Checks[string]): Promise<Finding> {
  try {
    return await check();
  } catch (error) {
    return blocker(describeError(error), 'repair that path or move it aside, then have the agent run "chute boot"');
  }
}

/** The report, in the shape of `doctor --json`. */
export async function diagnose(choice: PoolChoice, id: string | undefined, env: NodeJS.ProcessEnv) {
  const checks: (Finding & { name: string })[] = [];
  for (const [name, check] of Object.entries(allChecks(choice, id, env)))
    checks.push({ name, ...(await attempt(check)) });
  const count = (wanted: string) => checks.filter(({ severity }) => severity === wanted).length;
  return { agent: id, checks, blockers: count("BLOCKER"), warnings: count("WARN") };
}

export function reportText({ checks, blockers, warnings }: Awaited<ReturnType<typeof diagnose>>): string {
  const lines = checks.map(
    ({ name, severity, message, fix }) =>
      `${severity.padEnd(8)}${name}: ${message}${fix ? `\n        fix: ${fix}` : ""}`,
  );
  return visible(`${lines.join("\n")}\n\nBlockers: ${blockers}. Warnings: ${warnings}.`);
}
