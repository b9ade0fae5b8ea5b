#!/usr/bin/env -S bun --no-env-file --config=/dev/null

/**
 * watch-hooks: agent sessions on one repository see each other, message each other, and keep off each other's work.
 *
 * Claude Code, Codex and Gemini CLI run `watch-hooks hook` at each event. It keeps one small file for each session, tells
 * the model who else is there and what they sent, and denies an edit or a git command that would destroy a sibling's
 * uncommitted work. The other commands are for agents and people. The state folder is that of multi-agent-watch.
 */

import { hookCommands } from "./lib/agents/commands.ts";
import { currentFolder } from "./lib/base/checkout.ts";
import { BODY_FILE_FLAG, command, JSON_FLAG, type Program } from "./lib/base/command.ts";
import { fenced } from "./lib/base/display.ts";
import { describeError, Failure } from "./lib/base/errors.ts";
import { readBody } from "./lib/base/input.ts";
import { isBehindFrontDoor, launcherWords, selfCommand } from "./lib/base/launch.ts";
import { showLive } from "./lib/base/live-view.ts";
import { print, printJson, warn } from "./lib/base/output.ts";
import { runProgram } from "./lib/base/program.ts";
import { printReceipt } from "./lib/base/receipt.ts";
import { sandboxHint } from "./lib/clients/all.ts";
import { installCommands } from "./lib/install/commands.ts";
import { lockCommands, TURN_FLAGS, WAIT_EXITS } from "./lib/locks/commands.ts";
import { queueFolder } from "./lib/locks/paths.ts";
import { type Actor, findActor } from "./lib/watch-hooks/actor.ts";
import { entryFolder } from "./lib/watch-hooks/registry.ts";
import { type Asker, identify, listWatched, send, sessionOf, stopWatching, watch } from "./lib/watch-hooks/requests.ts";
import { log, readSettings } from "./lib/watch-hooks/settings.ts";
import { readStatus, statusJson, statusText } from "./lib/watch-hooks/status.ts";
import { setSummary, summarize } from "./lib/watch-hooks/summary.ts";
import { NET_COMMANDS } from "./lib/work/versions/commands.ts";

const AS_FLAG = {
  type: "string",
  value: "SESSION",
  help: "The session to act as, from a shell that belongs to none",
} as const;

/** Whether the user typed `crosstalk`, which runs some of these commands as its own. */
function isFrontDoor(): boolean {
  return !import.meta.main && (isBehindFrontDoor() || selfCommand().at(-1) === launcherWords().at(-1));
}

function claimant(as: string | undefined, action: string, env: NodeJS.ProcessEnv): Promise<Actor> {
  return findActor({ as, action, isFrontDoor: isFrontDoor(), asSessionOnly: !isFrontDoor() }, env);
}

/** What an agent's shell prints enters its model's context, where siblings' summaries must be marked as theirs. */
function forReader({ sessionId }: Asker, report: string): string {
  return sessionId ? fenced("sibling sessions", report) : report;
}

const statusCommand = command({
  name: "status",
  summary: "List the running sessions by checkout, with their work, claims, locks and pending mail",
  flags: {
    json: JSON_FLAG,
    follow: { type: "boolean", help: "Print again at each change; with --json, a line each time" },
  },
  example: "status --follow",
  async run({ flags, env }) {
    const asker = await identify(undefined, env);
    const { settings, sessionId, cwd } = asker;
    if (!flags.follow) {
      const status = await readStatus(settings, cwd, warn);
      return flags.json ? printJson(statusJson(status)) : print(forReader(asker, statusText(status, sessionId)));
    }
    const warned = new Set<string>();
    const warnOnce = (problem: string) => {
      if (!warned.has(problem)) warn(problem);
      warned.add(problem);
    };
    await showLive({
      paths: [entryFolder(settings), queueFolder(settings)],
      read: async () => {
        const status = await readStatus(settings, cwd, warnOnce);
        return flags.json ? statusJson(status) : statusText(status, sessionId);
      },
      render: flags.json ? undefined : (report) => forReader(asker, String(report)),
    });
  },
});

const sendCommand = command({
  name: "send",
  summary: "Leave a message for a session; it arrives at its next tool call, or wakes it",
  args: {
    to: { help: "A session's name or the start of its id, or all for the others in this repository" },
    text: { help: "The message", many: true, verbatim: true, orFlag: "body-file" },
  },
  flags: { "body-file": BODY_FILE_FLAG, as: AS_FLAG },
  exits: {
    0: "Stored for every recipient",
    1: "No such session, or it could not be stored for one; the error says who has it",
  },
  example: "send all 'I am renaming src/auth; stay out for ten minutes'",
  async run({ args, flags, env }) {
    const text = flags["body-file"] === undefined ? args.text.join(" ") : readBody(flags["body-file"]);
    printReceipt(send(await identify(flags.as, env), args.to, text));
  },
});

const loadClaiming = () => import("./lib/locks/claims.ts");

const claimCommand = command({
  name: "claim",
  summary: "Reserve paths in every worktree of this repository",
  args: { glob: { help: "A file, a folder or a quoted glob, from the current folder", many: true } },
  flags: TURN_FLAGS,
  exits: {
    0: "Every glob is claimed",
    1: "None is: another has an overlapping claim, or the request is wrong",
    ...WAIT_EXITS,
  },
  example: "claim 'src/auth/**' --for 1h --why 'moving to sessions'",
  async run({ args, flags: { as, wait, timeout, ...flags }, env }) {
    const [actor, { claimInTurn, claimNow }] = await Promise.all([claimant(as, "claim", env), loadClaiming()]);
    const request = { globs: args.glob, lengthMs: flags.for, why: flags.why ?? "" };
    printReceipt(wait || timeout !== undefined ? await claimInTurn(actor, request, timeout) : claimNow(actor, request));
  },
});

const releaseCommand = command({
  name: "release",
  summary: "End your claims; as a person, break an agent's",
  args: { glob: { help: "A claim to end; default: all of yours", many: true, optional: true } },
  flags: {
    force: { type: "boolean", help: "As a person, break the claims on GLOB whoever holds them" },
    as: TURN_FLAGS.as,
  },
  example: "release 'src/auth/**'",
  async run({ args, flags, env }) {
    printReceipt((await loadClaiming()).release(await claimant(flags.as, "release", env), args.glob, flags.force));
  },
});

const summaryCommand = command({
  name: "summary",
  summary: "State what this session is doing, at no model cost",
  args: { text: { help: "One line, cut at 280 characters", many: true, verbatim: true } },
  flags: { as: AS_FLAG },
  example: "summary 'Adding rate limits to the login route'",
  async run({ args, flags, env }) {
    const text = args.text.join(" ");
    if (text.trim() === "") throw new Failure("Cannot set an empty summary");
    const asker = await identify(flags.as, env);
    printReceipt(`Siblings now see: ${setSummary(asker.settings, sessionOf(asker, "set a summary").session_id, text)}`);
  },
});

const watchCommand = command({
  name: "watch",
  summary: "Get a message when a session changes its summary or ends",
  args: {
    to: { help: "A session's name or the start of its id, or all for the others in this repository", optional: true },
  },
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
    const asker = await identify(as, env);
    if (list) print(forReader(asker, listWatched(asker)));
    else printReceipt(to ? watch(asker, to) : stopWatching(asker, dropped));
  },
});

const conflictsCommand = command({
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
      print(forReader(await identify(undefined, env), conflicts.map(describeConflict).join("\n\n")));
    else print(`No conflict between this repository's worktrees${flags.branches ? " and unmerged branches" : ""}.`);
    return conflicts.length > 0 ? 1 : 0;
  },
});

const loadApp = async () => (await import("./lib/watch-hooks/app.ts")).WATCH_HOOKS;

const summarizeCommand = command({
  name: "summarize",
  summary: "Have a model summarise a session's transcript; the hook starts this in the background",
  args: { session: { help: "The session's id" }, transcript: { help: "The path of its transcript" } },
  hidden: true,
  example: "summarize 3f9c21aa transcript.jsonl",
  async run({ args, env }) {
    const settings = readSettings(env);
    await summarize(settings, args.session, args.transcript, env).catch((error) => log(settings, describeError(error)));
  },
});

export const program: Program = {
  name: "watch-hooks",
  summary: "agent sessions on one repository see, message and avoid each other",
  refusalHint: sandboxHint("watch-hooks install --host codex --writable-root"),
  commands: [
    statusCommand,
    sendCommand,
    claimCommand,
    releaseCommand,
    summaryCommand,
    watchCommand,
    conflictsCommand,
    ...lockCommands(isFrontDoor),
    ...NET_COMMANDS,
    ...installCommands(loadApp),
    ...hookCommands("Handle one event of a host, given as JSON on standard input", loadApp),
    summarizeCommand,
  ],
};

if (import.meta.main) await runProgram(program);
