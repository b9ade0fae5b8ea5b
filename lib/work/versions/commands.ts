import { type Command, command, JSON_FLAG } from "../../base/command.ts";
import { Failure } from "../../base/errors.ts";

const lost = command({
  name: "lost",
  summary: "List the uncommitted work that was destroyed in this repository, and can be restored",
  args: { what: { help: "With --forget: an id, a file or a folder", many: true, optional: true } },
  flags: {
    all: { type: "boolean", help: "Also list lighter changes and restores; with --forget, delete every copy" },
    forget: { type: "boolean", help: "Delete kept copies, as of a file that holds a secret" },
    json: JSON_FLAG,
  },
  example: "lost --forget .env",
  async run({ args: { what }, flags, env }) {
    const { forgetCopies, showLosses } = await import("./requests.ts");
    if (!flags.forget && what.length > 0)
      throw new Failure('"lost" takes an id or a path only with --forget; did you mean "restore"?');
    if (!flags.forget) return showLosses(env, flags.all, flags.json);
    if (flags.all === what.length > 0) throw new Failure("Give --forget an id or a path, or else --all");
    return forgetCopies(env, what);
  },
});

const restore = command({
  name: "restore",
  summary: "Put lost work back, keeping the edits made since",
  args: { what: { help: "An id that lost lists, a file, or a folder for all the losses in it", many: true } },
  flags: {
    to: { type: "string", value: "FILE", help: "Write the copy to a new file instead" },
    diff: { type: "boolean", help: "Show how the copy differs from the file, and change nothing" },
  },
  exits: { 0: "The work is back", 1: "A file conflicts with later edits and was left as it is, or has no copy" },
  example: "restore src/login.ts",
  run: async ({ args, flags, env }) => (await import("./requests.ts")).restoreAll(env, args.what, flags),
});

const warn = command({
  name: "warn",
  summary: "Trial-merge a session's files with other worktrees; the hook starts this in the background",
  args: {
    session: { help: "The session's id" },
    root: { help: "The checkout in which it changed them" },
    path: { help: "A file, from the top of that", many: true },
  },
  hidden: true,
  example: "warn 3f9c21aa /srv/shop src/login.ts",
  run: async ({ args, env }) =>
    (await import("../guards/warnings.ts")).warnInBackground(args.session, args.root, args.path, env),
});

export const NET_COMMANDS: Command[] = [lost, restore, warn];
