/**
 * Brings the stores of earlier releases into today's layout. No other code knows them.
 *
 * Format 1 kept a session in each program's own store, and format 2 one record under `sessions/`, named for its session
 * id. Both become `agents/recent/<agent id>.json`. Claims and locks become tickets, and losses become lines of a log.
 *
 * Every step skips what is there already, and the old files go last. So a run that is killed is simply done again.
 */

import { readFileSync, renameSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { FRONT_DOOR, homePath, isMigrated, lockPath, logProblem, markMigrated } from "./agents/home.ts";
import { type Happening, journalPath } from "./agents/journal.ts";
import { reserveGivenName } from "./agents/names.ts";
import { markTold, notify } from "./agents/notices.ts";
import { URGENCY } from "./agents/part.ts";
import { type Place, teamOf, whereIs } from "./agents/place.ts";
import {
  type Agent,
  agentOfSession,
  findAgent,
  isOver,
  lastSignOf,
  linkSession,
  listAgents,
  recordPath,
  sessionIdsOf,
  updateAgent,
} from "./agents/record.ts";
import { newAgent } from "./agents/succession.ts";
import { currentFolder } from "./base/checkout.ts";
import { fenced } from "./base/display.ts";
import { attempt, eachReporting, ignoring, type Log, quietly } from "./base/errors.ts";
import { createFile, isPresent, listDirectory, readText, replaceFile, replaceJson } from "./base/files.ts";
import { hashOf } from "./base/hash.ts";
import { siblingCommand } from "./base/launch.ts";
import { acquireLock } from "./base/lock.ts";
import { describeRuns, withoutCredentials } from "./base/secrets.ts";
import { parseLine } from "./base/shell-runs.ts";
import { SECOND } from "./base/time.ts";
import { actorOf, mailNotesOf, pointAt, speakerOf } from "./chute/agents/sessions.ts";
import { choiceFromEnv, findProjectPool, listHomePools, noteProjectPool, teamOfPool } from "./chute/pool/discovery.ts";
import type { Pool } from "./chute/pool/pool.ts";
import { SESSION_ID } from "./clients/event.ts";
import { PHASES } from "./clients/host.ts";
import { cursorPath, locateStore, type Store } from "./comms/store.ts";
import { type Owner, readQueue, type Ticket, ticketsPath } from "./locks/tickets.ts";
import { readSettings } from "./watch-hooks/settings.ts";
import { stampOfFile } from "./work/versions/copies.ts";
import {
  appendVersions,
  newVersion,
  parseOwn,
  readVersions,
  updateWorkFile,
  type Version,
} from "./work/versions/log.ts";
import { describeLoss, type Loss, NO_CALL, readLosses, writeLosses } from "./work/versions/losses.ts";
import { type Author, NOBODY, type Stat, updatePresent, type Work } from "./work/versions/present.ts";
import { openKeeperAt } from "./work/versions/prune.ts";

/** Two programs may start at once, and the second waits for the first. */
const LOCK_WAIT_MS = 12 * SECOND;

interface Stores {
  /** The folder of multi-agent-watch, and the one in which format 2 kept the rest of watch-hooks. */
  state: string;
  own: string;
  comms: Store;
}

/** A session as any earlier store had it. */
type OldSession = Partial<Pick<Agent, "id" | "root" | "doing" | "notes" | "former_ids">> &
  Pick<Agent, "host" | "session_id" | "cwd"> & { phase?: string; own?: object; [field: string]: unknown };

interface OldEntry {
  session_id: string;
  agent_id?: string;
  former_ids?: string[];
  client?: string;
  client_process?: string;
  client_is_shared?: boolean;
  cwd?: string;
  repo_key: string;
  summary?: string;
  last_heartbeat_epoch: number;
}

interface OldWork {
  path: string;
  editors: { agent: string; name?: string; at: number }[];
  seen?: Stat & { hash?: string; no_copy?: string };
  by_tool?: boolean;
  loss?: string;
}

interface OldCheckout {
  root: string;
  head?: string;
  files: OldWork[];
  settled: OldWork[];
}

interface OldLoss extends OldWork, Pick<Version, "id" | "at" | "size" | "mode"> {
  checkout: string;
  team: string;
  by?: string;
  how: string;
  order: number;
  content?: string;
  left?: string;
  /** It was in `losses/`, and not in `changes/`. */
  isOpen: boolean;
}

/** A failing disk must not pass for absence: what seemed absent would be deleted unread. */
const isThere = (path: string) => ignoring(["ENOTDIR", "EACCES"], () => isPresent(path)) ?? false;

function listIn(folder: string): string[] {
  return isThere(folder) ? (ignoring(["ENOTDIR"], () => listDirectory(folder)) ?? []) : [];
}

/** Our own releases wrote these, so only a torn file needs to be reckoned with. */
function readOld<T>(path: string): T | undefined {
  return parseOwn<T>(ignoring(["EISDIR", "ENOTDIR"], () => readText(path)));
}

function readAll<T>(folder: string): { path: string; value: T }[] {
  return listIn(folder).flatMap((name) => {
    const value = name.endsWith(".json") ? readOld<T>(join(folder, name)) : undefined;
    return value ? { path: join(folder, name), value } : [];
  });
}

/** Gives `old` a record, or adds its notes to the one that it has. */
function adoptSession({ own: _, ...old }: OldSession, isEnded = false): void {
  if (!SESSION_ID.test(old.session_id ?? "")) return;
  const known = agentOfSession(old.host, old.session_id, findAgent);
  if (known) {
    updateAgent(known.id, (agent) => ({
      ...agent,
      doing: agent.doing ?? old.doing,
      notes: { ...old.notes, ...agent.notes },
    }));
    return;
  }
  const id = old.id && !findAgent(old.id) ? old.id : old.session_id;
  const phase = PHASES.find((name) => name === old.phase) ?? "idle";
  const agent = newAgent({ ...(old.root ? {} : whereIs(old.cwd)), run: 1, ...old, id, phase, parts: undefined });
  agent.given_name ||= isEnded ? "" : reserveGivenName(agent, [], {});
  agent.name ||= agent.chosen_name ?? agent.given_name;
  for (const sessionId of sessionIdsOf(agent)) linkSession(agent.host, sessionId, id);
  replaceJson(recordPath(id, isEnded ? "ended" : "recent"), agent, { modifiedAt: lastSignOf(agent) });
}

/** A pool named a session by its client and its session id or process. The notes also held what had been said once. */
function adoptMail(agent: Agent): void {
  const keys = [...sessionIdsOf(agent), agent.client.split(".", 3).join(".")].map((key) => `${agent.host}-${key}`);
  const notes = mailNotesOf(agent);
  for (const actor of notes ? [notes, ...notes.others].map(actorOf) : []) {
    if (!isThere(actor.pool.loopDir)) continue;
    if (keys.includes(speakerOf(actor) ?? "")) pointAt(actor, agent);
    noteProjectPool(actor.pool);
  }
  const { reminded = [], abandoned = [] }: Record<string, string[]> = isOver(agent) ? {} : Object(agent.notes.chute);
  for (const id of reminded) markTold(agent.id, `working ${id}`);
  for (const key of abandoned) markTold(agent.id, `abandoned ${key.split(" ")[0]}`);
}

const oldSessionsOf = (pool: Pool) => join(pool.loopDir, "state", ".sessions");

function adoptPool(pool: Pool | undefined): void {
  if (!pool || !isThere(oldSessionsOf(pool))) return;
  for (const { value } of readAll<OldSession>(oldSessionsOf(pool))) {
    adoptSession({
      ...value,
      notes: { chute: { ...value.own, control_repo: pool.controlRepo, loop_dir: pool.loopDir } },
    });
  }
  listAgents().forEach(adoptMail);
  rmSync(oldSessionsOf(pool), { recursive: true, force: true });
}

function projectPoolAt(folder: string, env: NodeJS.ProcessEnv): Pool | undefined {
  return quietly(() => findProjectPool(choiceFromEnv(env), folder));
}

/** Format 1 had no other record of a session that only watch-hooks served. The seed's own entries name no client. */
function oldEntries({ state }: Stores): OldSession[] {
  return ["sessions", "ended"].flatMap((folder) =>
    readAll<OldEntry>(join(state, folder)).flatMap(({ value: entry }): OldSession | [] => {
      const { client: host, session_id, agent_id: id, former_ids, client_is_shared: is_shared } = entry;
      const seen_at = entry.last_heartbeat_epoch * SECOND;
      const phase = folder === "ended" ? "ended" : "idle";
      const rest = {
        client: entry.client_process ?? "",
        cwd: entry.cwd ?? entry.repo_key,
        doing: entry.summary ?? undefined,
      };
      return host ? { host, id, session_id, former_ids, is_shared, phase, seen_at, phase_at: seen_at, ...rest } : [];
    }),
  );
}

function adoptSessions(stores: Stores, env: NodeJS.ProcessEnv, log: Log): void {
  // A failing disk ends the run. Else a later step would give that session a record from a poorer source.
  const each = <T>(items: T[], adopt: (item: T) => void) => eachReporting(items, adopt, log);
  for (const folder of ["sessions", "ended"]) {
    each(readAll<OldSession>(homePath(folder)), ({ value }) => adoptSession(value, folder === "ended"));
  }
  each(oldEntries(stores), (old) => {
    adoptSession({ ...old, doing: readText(join(stores.own, "summaries", old.session_id)) ?? old.doing });
  });
  each(readAll<OldSession>(join(stores.comms.root, "sessions")), ({ path, value }) => {
    if (value.session_id) return adoptSession({ ...value, notes: { comms: value.own } });
    createFile(join(stores.comms.joins, basename(path)), JSON.stringify(value.own));
  });
  const folders = new Set([currentFolder(), ...listAgents().map(({ cwd }) => cwd)]);
  each([...folders], (folder) => adoptPool(projectPoolAt(folder, env)));
  each([...listAgents(), ...listAgents("ended")], adoptMail);
  each(readAll<object>(join(stores.state, "deliveries")), ({ path, value }) => {
    createFile(homePath("deliveries", basename(path)), JSON.stringify(value));
  });
}

/** Names that differ only in case once shared a cursor on macOS. */
function renameCursors({ comms }: Stores): void {
  for (const channel of listIn(comms.cursors)) {
    for (const file of listIn(join(comms.cursors, channel)).filter((name) => /^~?[^~]*[A-Z][^~]*\.json$/.test(name))) {
      const [path, stem] = [join(comms.cursors, channel, file), file.slice(0, -".json".length)];
      const name = stem.startsWith("~") ? Buffer.from(stem.slice(1), "base64url").toString() : stem;
      const target = cursorPath(comms, channel, readOld<{ name?: string }>(path)?.name ?? name);
      if (!isThere(target)) ignoring(["ENOENT"], () => renameSync(path, target));
    }
  }
}

function adoptTickets({ own }: Stores, repositories: { folder: string; team?: string }[]): void {
  type OldClaim = { agent: string; glob: string; why: string; at: number; until: number };
  type Old = { tickets: Ticket[]; notices: { id: string; owner: Owner; text: string; wakes: boolean }[] };
  const { tickets = [], notices = [] } = readOld<Old>(join(own, "queue", "tickets.json")) ?? {};
  const ownerOf = (id: string): Owner => {
    const person = /^person:(.*)/s.exec(id)?.[1];
    return person ? { id: person, name: person } : { id, name: findAgent(id)?.name ?? id, is_agent: true };
  };
  const locks = tickets.map(({ owner: { id, name, session }, ...ticket }) => ({
    ...ticket,
    owner: session ? ownerOf(id) : { id: name, name },
    why: withoutCredentials(ticket.why),
  }));
  const claims = repositories.flatMap(({ folder, team }) =>
    ((team && readOld<OldClaim[]>(join(folder, "claims.json"))) || []).map(({ agent, glob, why, at, until }) => {
      const id = `t${hashOf(`${team} ${agent} ${glob}`)}`;
      const times = { since: at, renewed_at: at, lease_ms: until - at };
      return { id, owner: ownerOf(agent), name: "", globs: [glob], team, why, slots: 1, state: "held", ...times };
    }),
  );
  const all = new Map([...readQueue().tickets, ...locks, ...claims].map((ticket) => [ticket.id, ticket]));
  if (all.size > 0) replaceJson(ticketsPath(), { tickets: [...all.values()] });
  for (const { id, owner, text, wakes } of notices)
    notify(owner.id, { key: id, text, cue: wakes ? "There is news of a lock." : undefined });
}

/** What format 2 knew of each checkout of a repository, with the edits that format 1 had kept in a file each. */
function oldCheckoutsIn(folder: string): OldCheckout[] {
  const checkouts = new Map(readAll<OldCheckout>(join(folder, "checkouts")).map(({ value }) => [value.root, value]));
  type Edited = { path: string; edits: { agent: string; root: string; at: number; is_settled: boolean }[] };
  for (const { value } of readAll<Edited>(join(folder, "files"))) {
    for (const { agent, root, at, is_settled } of value.edits) {
      const checkout = checkouts.get(root) ?? { root, files: [], settled: [] };
      const list = is_settled ? checkout.settled : checkout.files;
      const known = list.find(({ path }) => path === value.path);
      if (known) known.editors.push({ agent, at });
      else list.push({ path: value.path, editors: [{ agent, at }], by_tool: true });
      checkouts.set(root, checkout);
    }
  }
  return [...checkouts.values()];
}

function authorsOf({ editors }: OldWork): Author[] {
  return editors.map(({ agent, name, at }) => ({ agent, name: name ?? findAgent(agent)?.name ?? "", at }));
}

/** A loss held the whole command line. */
function callsOf({ by, how, checkout }: OldLoss): Loss["calls"] {
  return how === NO_CALL
    ? []
    : [{ agent: NOBODY, name: by ?? "", key: "", how: describeRuns(parseLine(how, checkout).runs) }];
}

function adoptCheckout({ own }: Stores, place: Place, old: OldCheckout, losses: OldLoss[]): void {
  const keeper = openKeeperAt(place);
  const versions: Version[] = [];
  const base = old.head;
  const idOf = (text: string) => hashOf(`${place.root} ${text}`).slice(-8);
  function keep(hash: string | undefined): boolean {
    const bytes = hash && ignoring(["ENOENT"], () => readFileSync(join(own, "kept", "copies", hash)));
    return Boolean(hash && bytes && keeper.put(hash, bytes));
  }
  function log(id: string, work: OldWork, file: Pick<Version, "hash" | "mode" | "size">): void {
    const { at = Date.now(), agent, name = "" } = authorsOf(work).at(-1) ?? {};
    versions.push(
      newVersion({ ...file, path: work.path }, { id, at, base, author: agent ? { agent, name } : undefined }),
    );
  }
  /** The line that says what became of the version `id`. */
  function logEnd(id: string, path: string, loss?: OldLoss): void {
    const file = { path, hash: loss?.left, mode: loss && keep(loss.left) ? loss.mode : 0, size: 0 };
    const blame = loss && { at: loss.at, calls: callsOf(loss) };
    versions.push(newVersion(file, { id: idOf(`after ${id}`), base, kind: "committed", ...blame }));
  }

  for (const work of old.settled) {
    if (!work.seen || work.loss || !keep(work.seen.hash)) continue;
    const id = idOf(`${work.path} ${work.seen.hash}`);
    log(id, work, work.seen);
    logEnd(id, work.path);
  }
  for (const loss of losses) {
    keep(loss.content);
    log(loss.id, loss, { ...loss, hash: loss.content });
    logEnd(loss.id, loss.path, loss);
  }
  const files = old.files.map((work): Work => {
    const { path, by_tool, seen } = work;
    const [id, file, isKept] = [idOf(path), seen ?? stampOfFile(join(place.root, path)), keep(seen?.hash)];
    if (isKept) log(id, work, file);
    const lack = seen?.no_copy === "forgotten" ? "forgotten" : "failed";
    return { ...file, id, path, authors: authorsOf(work), by_tool, no_copy: isKept ? undefined : lack };
  });
  keeper.close();
  updatePresent(place, (present, folder) => {
    const logged = new Set(readVersions(folder).map(({ id }) => id));
    const fresh = versions.filter(({ id }) => !logged.has(id));
    appendVersions(folder, fresh);
    const open = [...losses.filter(({ isOpen }) => isOpen).map(lossOf), ...readLosses(folder)];
    writeLosses(folder, [...new Map(open.map((loss) => [loss.id, loss])).values()]);
    // A run that was killed while deleting leaves fewer old files than it took over.
    if (present.looked_at > 0 || present.files.length + present.settled.length > 0) return;
    present.files = files;
    present.settled = old.settled.map((work) => ({ path: work.path, hash: work.seen?.hash, authors: authorsOf(work) }));
  });
}

function lossOf(old: OldLoss): Loss {
  const { id, path, content: hash, size, at } = old;
  const authors = authorsOf(old);
  return { id, path, hash, size, at, authors, victims: authors, calls: callsOf(old), told: `loss ${id}` };
}

/** Tells those owners of `loss` who had not heard of it yet. */
function tellOwners({ own }: Stores, loss: Loss, env: NodeJS.ProcessEnv): void {
  const program = siblingCommand(FRONT_DOOR, env) ? FRONT_DOOR : "watch-hooks";
  const text = `Uncommitted work of yours was destroyed.\n${fenced("lost work", describeLoss(loss))}\nTo put it back: ${program} restore ${loss.id}`;
  const untold = loss.victims.filter(({ agent }) => isThere(join(own, "kept", "untold", agent, `${loss.id}.owner`)));
  for (const { agent } of untold) notify(agent, { key: loss.told, text, urgency: URGENCY.lostWork });
}

function placeOf(root: string, team: string | undefined): Place {
  const place = whereIs(root);
  // The checkout may have been removed, and its folder be within another.
  return !team || (place.root === root && teamOf(place) === team)
    ? { ...place, root }
    : { root, ...(team !== root && { git_dir: team, repository: team }) };
}

function adoptWork(stores: Stores, env: NodeJS.ProcessEnv, log: Log): void {
  const losses = ["changes", "losses"]
    .flatMap((name) =>
      readAll<OldLoss>(join(stores.own, "kept", name)).map(({ value }) => ({ ...value, isOpen: name === "losses" })),
    )
    .sort((a, b) => a.order - b.order);
  const found = [...new Set([stores.own, stores.state])]
    .flatMap((top) => listIn(join(top, "repositories")).map((key) => join(top, "repositories", key)))
    .map((folder) => ({ folder, checkouts: oldCheckoutsIn(folder) }));
  // A repository was known only by the hash of its path.
  const roots = [currentFolder(), ...found.flatMap(({ checkouts }) => checkouts.map(({ root }) => root))];
  const places = [...listAgents(), ...listAgents("ended"), ...roots.map((root) => whereIs(root))];
  const teams = [...places.map(teamOf), ...listHomePools().map(teamOfPool), ...losses.map(({ team }) => team)];
  const byKey = new Map([...new Set(teams)].map((team) => [hashOf(team), team]));
  const repositories = found.map((repository) => ({ ...repository, team: byKey.get(basename(repository.folder)) }));
  attempt(log, () => adoptTickets(stores, repositories));

  const checkouts = new Map<string, OldCheckout & { team?: string }>(
    losses.map(({ checkout: root, team }) => [root, { root, team, files: [], settled: [] }]),
  );
  for (const { folder, team, checkouts: own } of repositories) {
    for (const checkout of own) checkouts.set(checkout.root, { ...checkout, team });
    const deeds = readOld<{ what: string; agent: string }[]>(join(folder, "deeds.json")) ?? [];
    const commits = deeds.flatMap(({ what: id, agent }) => (id.startsWith("[") ? [] : { id, agent }));
    if (team && commits.length > 0) updateWorkFile({ root: team }, "commits.json", () => commits);
  }
  for (const [root, old] of checkouts) {
    const own = losses.filter(({ checkout }) => checkout === root);
    attempt(log, () => {
      adoptCheckout(stores, placeOf(root, old.team), old, own);
      for (const loss of own) if (loss.isOpen) tellOwners(stores, lossOf(loss), env);
    });
  }
}

/** The journal quoted the command line behind each loss. */
function scrubJournal(): void {
  for (const path of [journalPath(), `${journalPath()}.1`].filter(isThere)) {
    const lines = (readText(path) ?? "").split("\n").flatMap((line) => parseOwn<Happening>(line) ?? []);
    const scrubbed = lines.map(({ text, ...rest }) => {
      const kept = rest.kind === "loss" ? text.replace(/\), by .*?(; restore \w+)?$/s, ")$1") : text;
      return `${JSON.stringify({ ...rest, text: ["lock", "denial"].includes(rest.kind) ? withoutCredentials(kept) : kept })}\n`;
    });
    replaceFile(path, scrubbed.join(""));
  }
}

function oldFolders({ state, own, comms }: Stores): string[] {
  return [
    ...["sessions", "ended", "watch-hooks"].map((name) => homePath(name)),
    ...["repositories", "ended", "deliveries"].map((name) => join(state, name)),
    ...["kept", "queue", "summaries"].map((name) => join(own, name)),
    join(comms.root, "sessions"),
  ].filter(isThere);
}

const lockMigration = () => acquireLock(lockPath("migrate"), LOCK_WAIT_MS);

/** Never fails: in a sandbox or on a full disk, the work is left to the next program that can do it. */
export function migrate(env: NodeJS.ProcessEnv): void {
  const { state } = readSettings(env);
  const stores = { state, own: env.MW_STATE ? state : homePath("watch-hooks"), comms: locateStore(env) };
  const problems: string[] = [];
  const log = (problem: string) => void problems.push(problem);
  attempt(log, () => renameCursors(stores));
  attempt(log, () => {
    const markDone = () => problems.length === 0 && markMigrated(env);
    if (oldFolders(stores).length === 0 && oldEntries(stores).length === 0) return markDone();
    using _lock = lockMigration();
    if (isMigrated(env)) return;
    adoptSessions(stores, env, log);
    adoptWork(stores, env, log);
    if (isThere(join(stores.own, "kept"))) scrubJournal();
    // These two hold copies of the old files' text.
    const caches = [homePath("calm"), homePath("alerts", "pending")];
    for (const path of problems.length > 0 ? [] : [...caches, ...oldFolders(stores)])
      rmSync(path, { recursive: true, force: true });
    markDone();
  });
  for (const problem of quietly(() => isThere(homePath())) ? problems : [])
    logProblem(`Cannot take over an earlier release's files yet: ${problem}`);
}

/** As `migrate`. Format 1 kept a project's sessions in its pool, which is found only from within that project. */
export function migrateWithPool(env: NodeJS.ProcessEnv): void {
  if (!isMigrated(env)) migrate(env);
  const pool = projectPoolAt(currentFolder(), env);
  quietly(() => {
    using _lock = pool && isThere(oldSessionsOf(pool)) ? lockMigration() : undefined;
    adoptPool(pool);
    if (isMigrated(env)) markMigrated(env, currentFolder());
  });
}
