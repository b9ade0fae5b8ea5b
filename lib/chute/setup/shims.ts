/** Where chute's shims are, and the script of each. They start a client under `chute run` inside a pool. */
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { Failure } from "../../base/errors.ts";
import type { Host } from "../../clients/host.ts";
import type { Plan } from "../../install/plan.ts";
import { planShim } from "../../install/shims.ts";
import { wrapperNamed } from "../pool/vendors.ts";

export function shimDir(chosen: string | undefined): string {
  const folder = resolve(chosen ?? join(homedir(), ".agentchute", "bin"));
  if (/[:\n]/.test(folder)) throw new Failure(`Cannot put "${folder}" on PATH: it holds a colon or a line break`);
  return folder;
}

export function namesOf(name: string): string[] {
  const wrapper = wrapperNamed(name);
  return [...new Set(wrapper ? [wrapper.name, wrapper.longName] : [name])];
}

export function shimPaths(folder: string, hosts: Host[]): string[] {
  return hosts.flatMap(({ name }) => namesOf(name)).map((name) => join(folder, name));
}

export function planChuteShim(plan: Plan, path: string, isForced: boolean): void {
  const writer = { name: "chute", remover: "chute shims uninstall", overrideVariable: "AGENTCHUTE_BIN" };
  planShim(plan, path, writer, isForced);
}
