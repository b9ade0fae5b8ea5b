#!/usr/bin/env -S bun --no-env-file --config=/dev/null

/**
 * watch-hooks: agent sessions on one repository see each other, message each other, and keep off each other's work.
 *
 * Claude Code, Codex and Gemini CLI run `watch-hooks hook` at each event. It keeps one small file for each session, tells
 * the model who else is there and what they sent, and denies an edit or a git command that would destroy a sibling's
 * uncommitted work. The other commands are for agents and people. The state folder is that of multi-agent-watch.
 */

import { forCaller, whoAmI } from "./lib/agents/client.ts";
import { hookCommands } from "./lib/agents/commands.ts";
import { isMigrated } from "./lib/agents/home.ts";
import { currentFolder } from "./lib/base/checkout.ts";
import { BODY_FILE_FLAG, commandTable, JSON_FLAG, type Program, TIMEOUT_FLAG } from "./lib/base/command.ts";
import { Failure } from "./lib/base/errors.ts";
import { readBody } from "./lib/base/input.ts";
import { print, printJson, printReceipt, warn } from "./lib/base/output.ts";
import { runProgram } from "./lib/base/program.ts";
import { SECOND } from "./lib/base/time.ts";
import { sandboxHint } from "./lib/clients/all.ts";
import { installCommands } from "./lib/install/commands.ts";
import { WATCH_HOOKS_WIRING } from "./lib/watch-hooks/wiring.ts";

const AS_FLAG = {
  type: "string",
  value: "SESSION",
  help: "The session to act as, from a shell that belongs to none",
} as const;

const TO = { help: "A session's name or the start of its id, or all for the others in this repository" } as const;
const NAME = { help: "What is shared, such as db or port:3000" } as const;
const SCOPE = { global: { type: "boolean", help: "Across the whole machine, and not only this repository" } } as const;
const TURN_FLAGS = {
  for: { type: "duration", default: "30m", unit: "m", min: SECOND, help: "How long it lasts" },
  why: { type: "string", help: "What others are told" },
  wait: { type: "boolean", help: "Wait for your turn" },
  timeout: { ...TIMEOUT_FLAG, help: "Wait, but give up after this long, with exit 124" },
  as: { type: "string", value: "NAME", help: "The agent or person to act as, from a plain shell" },
} as const;
const WAIT_EXITS = { 3: "The holder is waiting for you", 124: "The wait timed out" };
const { why, as } = TURN_FLAGS;
const LOCK_FLAGS = {
  ...SCOPE,
  slots: { type: "integer", min: 1, help: "How many may hold it at once; default: as its holders said, or 1" },
} as const;

const loadRequests = () => import("./lib/watch-hooks/requests.ts");
const loadTaking = () => import("./lib/locks/taking.ts");

const { commands, define } = commandTable();

define({
  name: "status",
  summary: "List the running sessions by checkout, with their work, claims, locks and pending mail",
  flags: {
    json: JSON_FLAG,
    follow: { type: "boolean", help: "Print again at each change; with --json, a line each time" },
  },
  example: "status --follow",
  run: async ({ flags, env }) => (await import("./lib/watch-hooks/status.ts")).showSessions(flags, env),
});

define({
  name: "send",
  summary: "Leave a message for a session; it arrives at its next tool call, or wakes it",
  args: { to: TO, text: { help: "The message", many: true, verbatim: true, orFlag: "body-file" } },
  flags: { "body-file": BODY_FILE_FLAG, as: AS_FLAG },
  exits: {
    0: "Stored for every recipient",
    1: "No such session, or it could not be stored for one; the error says who has it",
  },
  example: "send all 'I am renaming src/auth; stay out for ten minutes'",
  async run({ args, flags, env }) {
    const text = flags["body-file"] === undefined ? args.text.join(" ") : readBody(flags["body-file"]);
    printReceipt((await loadRequests()).sendToSessions(whoAmI(flags.as, env), args.to, text));
  },
});

define({
  name: "claim",
  summary: "Reserve paths in all worktrees",
  args: { glob: { help: "A file, a folder or a quoted glob, from the current folder", many: true } },
  flags: TURN_FLAGS,
  exits: {
    0: "Every glob is claimed",
    1: "None is: another has an overlapping claim, or the request is wrong",
    ...WAIT_EXITS,
  },
  example: "claim 'src/auth/**' --for 1h --why 'moving to sessions'",
  async run({ args, flags, env }) {
    const { claimOn, findTaker, take } = await loadTaking();
    const caller = findTaker(flags.as, env);
    printReceipt(await take(caller, claimOn(caller, args.glob), flags));
  },
});

define({
  name: "release",
  summary: "End your claims; as a person, break an agent's",
  args: { glob: { help: "Default: all of yours", many: true, optional: true } },
  flags: {
    force: { type: "boolean", help: "As a person, break the claims on GLOB whoever holds them" },
    as: TURN_FLAGS.as,
  },
  example: "release 'src/auth/**'",
  async run({ args, flags, env }) {
    const caller = (await loadTaking()).findTaker(flags.as, env);
    printReceipt((await import("./lib/locks/releasing.ts")).releaseClaims(caller, args.glob, flags.force));
  },
});

define({
  name: "summary",
  summary: "Tell the others what you are doing",
  args: { text: { help: "One line, of 280 characters", many: true, verbatim: true } },
  flags: { as: AS_FLAG },
  example: "summary 'Adding rate limits to the login route'",
  async run({ args, flags, env }) {
    printReceipt((await loadRequests()).stateSummary(whoAmI(flags.as, env), args.text.join(" ")));
  },
});

define({
  name: "watch",
  summary: "Get a message when a session changes its summary or ends",
  args: { to: { ...TO, optional: true } },
  flags: {
    list: { type: "boolean", help: "List the sessions that this one watches" },
    stop: { type: "list", value: "TO", help: "Stop watching a session, or all" },
    unwatch: { type: "list", value: "TO", help: "The same as --stop" },
    as: AS_FLAG,
  },
  example: "watch 3f9c21aa",
  async run({ args: { to }, flags: { list, stop, unwatch, as }, env }) {
    const dropped = [...stop, ...unwatch];
    if ([to, dropped.length, list].filter(Boolean).length !== 1)
      throw new Failure("Give exactly one of TO, --list and --stop TO");
    const caller = whoAmI(as, env);
    const { listWatched, startWatching, stopWatching } = await loadRequests();
    if (list) print(forCaller(caller, "sibling sessions", listWatched(caller)));
    else printReceipt(to ? startWatching(caller, to) : stopWatching(caller, dropped));
  },
});

define({
  name: "conflicts",
  summary: "Trial-merge this repository's worktrees, uncommitted work included, and list the files that conflict",
  flags: {
    branches: { type: "boolean", help: "Also the unmerged local branches that have no worktree" },
    json: JSON_FLAG,
  },
  exits: { 0: "No conflict", 1: "At least one conflict, or git failed" },
  example: "conflicts --json",
  async run({ flags, env }) {
    const { conflictJson, describeConflict, findConflicts } = await import("./lib/work/conflicts.ts");
    const conflicts = findConflicts(currentFolder(), flags.branches, warn);
    if (flags.json) printJson({ conflicts: conflicts.map(conflictJson) });
    else if (conflicts.length > 0)
      print(forCaller(whoAmI(undefined, env), "sibling sessions", conflicts.map(describeConflict).join("\n\n")));
    else print(`No conflict between this repository's worktrees${flags.branches ? " and unmerged branches" : ""}.`);
    return conflicts.length > 0 ? 1 : 0;
  },
});

define({
  name: "lock",
  summary: "Take your turn at a shared thing, or with no name list the locks",
  args: { name: { ...NAME, optional: true } },
  flags: {
    ...TURN_FLAGS,
    for: { ...TURN_FLAGS.for, help: "How long it lasts; an agent's activity renews it" },
    ...LOCK_FLAGS,
    json: { ...JSON_FLAG, help: "With no name, print the list as JSON" },
  },
  exits: { 0: "It is yours", 1: "It is held; an agent is now in the queue, and will be woken", ...WAIT_EXITS },
  example: "lock port:3000 --why 'running the browser tests'",
  async run({ args: { name }, flags, env }) {
    const { findTaker, lockNamed, take, teamOfCaller } = await loadTaking();
    const caller = findTaker(flags.as, env, name === undefined);
    if (name === undefined) {
      const { listLocks, describeLocks } = await import("./lib/locks/list.ts");
      const own = teamOfCaller(caller);
      const locks = listLocks().filter(({ team }) => team === null || team === own);
      if (flags.json) return printJson(locks);
      if (locks.length === 0) return print("No lock is held.");
      return print(forCaller(caller, "locks", describeLocks(locks)));
    }
    printReceipt(await take(caller, lockNamed(caller, name, flags.global), flags));
  },
});

define({
  name: "unlock",
  summary: "Give up a lock or your place in its queue; as a person, break an agent's",
  args: { name: NAME },
  flags: { ...SCOPE, force: { type: "boolean", help: "As a person, break it whoever holds it" }, as },
  exits: { 0: "Done", 1: "You neither hold it nor wait for it" },
  example: "unlock port:3000",
  async run({ args, flags, env }) {
    const caller = (await loadTaking()).findTaker(flags.as, env);
    printReceipt((await import("./lib/locks/releasing.ts")).unlock(caller, args.name, flags.global, flags.force));
  },
});

define({
  name: "with-lock",
  summary: "Wait for a lock, and hold it while a command runs",
  args: { name: NAME, command: { help: "The program and its arguments, after --", many: true } },
  flags: { why, timeout: TIMEOUT_FLAG, ...LOCK_FLAGS, as },
  exits: {
    0: "As the command did, whatever its status",
    ...WAIT_EXITS,
    126: "The command cannot be run",
    127: "There is no such command",
  },
  example: "with-lock db -- npm test",
  async run({ args, flags, env }) {
    const { findTaker, lockNamed, whileHolding } = await loadTaking();
    const { runAttached } = await import("./lib/base/children.ts");
    const caller = findTaker(flags.as, env, true);
    const lock = lockNamed(caller, args.name, flags.global);
    return whileHolding(caller, lock, flags, (hold) => runAttached(args.command, hold.env, hold));
  },
});

define({
  name: "lost",
  summary: "List the uncommitted work that was destroyed in this repository, and can be restored",
  args: { what: { help: "With --forget: an id, a file or a folder", many: true, optional: true } },
  flags: {
    all: { type: "boolean", help: "List every version that is kept; with --forget, delete every copy" },
    forget: { type: "boolean", help: "Delete kept copies, as of a file that holds a secret" },
    json: JSON_FLAG,
  },
  example: "lost --forget .env",
  async run({ args: { what }, flags, env }) {
    const { forgetCopies, showLosses } = await import("./lib/work/versions/lost.ts");
    if (!flags.forget && what.length > 0)
      throw new Failure('"lost" takes an id or a path only with --forget; did you mean "restore"?');
    if (!flags.forget) return showLosses(env, flags.all, flags.json);
    if (flags.all === what.length > 0) throw new Failure("Give --forget an id or a path, or else --all");
    return forgetCopies(env, what);
  },
});

define({
  name: "restore",
  summary: "Put lost work back, keeping the edits made since, or go back to any kept version",
  args: { what: { help: "An id that lost lists, a file, or a folder for all the losses in it", many: true } },
  flags: {
    at: {
      type: "string",
      value: "TIME",
      help: "Make the files as they were then: an age such as 10m, or a time such as 14:30",
    },
    to: { type: "string", value: "FILE", help: "Write the copy to a new file instead" },
    diff: { type: "boolean", help: "Show how the copy differs from the file, and change nothing" },
  },
  exits: { 0: "The work is back", 1: "A file conflicts with later edits and was left as it is, or has no copy" },
  example: "restore src/login.ts",
  run: async ({ args, flags, env }) => (await import("./lib/work/versions/lost.ts")).restoreAll(env, args.what, flags),
});

commands.push(...installCommands(WATCH_HOOKS_WIRING));
commands.push(...hookCommands(async () => (await import("./lib/watch-hooks/part.ts")).WATCH_HOOKS));

define({
  name: "look",
  summary: "Record a checkout's new versions, and trial-merge the files named; the hook starts this in the background",
  args: {
    agent: { help: "The agent's id" },
    root: { help: "The checkout" },
    path: { help: "A file that it changed, from the top of that", many: true, optional: true },
  },
  hidden: true,
  example: "look 3f9c21aa /srv/shop src/login.ts",
  run: async ({ args, env }) =>
    (await import("./lib/work/when-to-look.ts")).lookAtLeisure(args.agent, args.root, args.path, env),
});

define({
  name: "summarize",
  summary: "Have a model summarise a session's transcript; the hook starts this in the background",
  args: { session: { help: "The agent's id" }, transcript: { help: "The path of its transcript" } },
  hidden: true,
  example: "summarize 3f9c21aa transcript.jsonl",
  run: async ({ args, env }) =>
    (await import("./lib/watch-hooks/summary.ts")).summarize(args.session, args.transcript, env),
});

export const program: Program = {
  name: "watch-hooks",
  summary: "agent sessions on one repository see, message and avoid each other",
  prepare: async (env) => isMigrated(env) || (await import("./lib/migrate.ts")).migrate(env),
  refusalHint: sandboxHint("watch-hooks install --host codex --writable-root"),
  commands,
};

if (import.meta.main) await runProgram(program);
