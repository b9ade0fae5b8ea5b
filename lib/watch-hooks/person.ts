/** A person's claims are kept among the agents', under an id that no session can have. */
const PREFIX = "person:";

export function personsId(name: string): string {
  return PREFIX + name;
}

/** The name of the person whom a claim's `agent` stands for, if it is one. */
export function personOf(agent: string): string | undefined {
  return agent.startsWith(PREFIX) ? agent.slice(PREFIX.length) : undefined;
}
