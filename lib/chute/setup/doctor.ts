import { currentFolder } from "../../base/checkout.ts";
import { Failure } from "../../base/errors.ts";
import { blocker, type Checks, reportChecks, skip } from "../../install/finding.ts";
import { type PoolChoice, requirePool } from "../pool/discovery.ts";
import { agentChecks } from "./agent-checks.ts";
import { installChecks } from "./install-checks.ts";
import { projectAt } from "./projects.ts";

function allChecks(choice: PoolChoice, id: string | undefined, env: NodeJS.ProcessEnv): Checks {
  try {
    const pool = requirePool(choice);
    const project = projectAt(choice["control-repo"] ? pool.controlRepo : currentFolder(), pool.controlRepo);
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

export function diagnose(choice: PoolChoice & { json: boolean }, id: string | undefined, env: NodeJS.ProcessEnv) {
  const fix = 'repair that path or move it aside, then have the agent run "chute boot"';
  return reportChecks(allChecks(choice, id, env), { isJson: choice.json, fix, heading: { agent: id } });
}
