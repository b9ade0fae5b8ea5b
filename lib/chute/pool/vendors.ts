/** The agent clients that chute knows by name. A client's `longName` is also where the ids of its agents start. */
import { HOSTS } from "../../clients/all.ts";
import type { Host } from "../../clients/host.ts";

export type Wrapper = Pick<Host, "name" | "longName" | "vendor"> & Partial<Host>;

/** agentchute also knows a client that has no hooks for us. */
const WRAPPERS: Wrapper[] = [...HOSTS, { name: "grok", longName: "grok", vendor: "xai" }];

/** The client that `text` stands for, be it a name or a vendor, in any letter case. */
export function wrapperNamed(text: string | undefined): Wrapper | undefined {
  const wanted = text?.trim().toLowerCase() ?? "";
  return WRAPPERS.find(({ name, longName, vendor }) => [name, longName, vendor].includes(wanted));
}

/** The client that an agent's id shows it to be. */
export function wrapperOfAgent(id: string): Wrapper | undefined {
  return WRAPPERS.find(({ longName }) => id === longName || id.startsWith(`${longName}-`));
}
