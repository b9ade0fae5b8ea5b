import type { HookSpec } from "../../hosts/settings.ts";

/** The events at which a host runs `chute hook`. */
export const CHUTE_HOOKS: HookSpec[] = [
  { moment: "start" },
  { moment: "start", waits: true },
  { moment: "prompt" },
  { moment: "prompt", waits: true },
  { moment: "beforeTool", tools: ["delegate"] },
  { moment: "afterTool" },
  { moment: "dialog" },
  { moment: "turnEnd" },
  { moment: "turnEnd", waits: true },
  { moment: "interrupt" },
  { moment: "end" },
];
