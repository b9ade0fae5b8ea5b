/** Makes an agent a member of a pool, or refreshes its membership. */
import { hostname } from "node:os";
import { Failure } from "../../base/errors.ts";
import { makeDirectory, syncDirectory } from "../../base/files.ts";
import { OWN_VERSION } from "../pool/dialect.ts";
import { hasInbox, inboxDir, type Pool, poolFolder } from "../pool/pool.ts";
import { wrapperOfAgent } from "../pool/vendors.ts";
import { NAME_KEY, type Registration, readUsableRegistration, updateRegistration } from "./registration.ts";
import { RELAYED_KEY } from "./transit.ts";

/** Whatever is left out stays as it was. */
export interface Enrolment {
  vendor?: string;
  /** The dialect, if the agent is new. Default: ours. */
  version?: string;
  /** Default: this machine's name. */
  host?: string;
  bio?: string;
  workingRepos?: string[];
  /** What the agent is called, where that is not its id. `""` takes that back. */
  name?: string;
  /** Chooses the wake fields, given the registration as it stands under the lock. */
  wake?(current: Registration | undefined): Pick<Registration, "wakeMethod" | "wakeTarget">;
}

function refreshed(pool: Pool, id: string, enrolment: Enrolment, current: Registration | undefined): Registration {
  const vendor = enrolment.vendor?.trim() || current?.vendor || wrapperOfAgent(id)?.vendor;
  if (!vendor) throw new Failure(`Cannot register "${id}": say who makes it with --vendor, such as --vendor local`);
  const extra = new Map([...(current?.extra ?? [])].filter(([key]) => key !== RELAYED_KEY));
  if (enrolment.name === "" || enrolment.name === id) extra.delete(NAME_KEY);
  else if (enrolment.name) extra.set(NAME_KEY, enrolment.name);
  return {
    // An existing agent keeps its dialect, since agentchute may still be reading its inbox.
    ...(current ?? { version: enrolment.version ?? OWN_VERSION, wakeMethod: "", wakeTarget: "" }),
    ...enrolment.wake?.(current),
    id,
    vendor,
    controlRepo: pool.controlRepo,
    workingRepos: enrolment.workingRepos ?? current?.workingRepos ?? [],
    host: enrolment.host ?? hostname(),
    lastSeen: Date.now(),
    status: "active",
    restartAt: undefined,
    bio: enrolment.bio ?? current?.bio ?? "",
    extra,
  };
}

/** Creates the inbox of `id` and publishes it as active. A corrupt registration of its own is replaced. */
export function enrol(pool: Pool, id: string, enrolment: Enrolment): Registration {
  // A refused enrolment must leave no inbox behind, for mail to go to.
  refreshed(pool, id, enrolment, readUsableRegistration(pool, id));
  if (!hasInbox(pool, id)) {
    makeDirectory(inboxDir(pool, id));
    syncDirectory(poolFolder(pool, "inbox"));
  }
  return updateRegistration(pool, id, (current) => refreshed(pool, id, enrolment, current));
}
