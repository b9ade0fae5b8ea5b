import { speakerFor } from "../agents/part.ts";
import { counted, fenced, headWithin, oneLine } from "../base/display.ts";
import { invocation } from "../base/executables.ts";
import { formatAge } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import { describeClaim } from "../work/guards/claims.ts";
import type { Profile } from "./profile.ts";
import { agentOf, type Entry } from "./registry.ts";
import { nameOf, silenceOf } from "./roster.ts";
import { PART_NAME } from "./settings.ts";

/** The first few `items`, and how many more there are. */
export function few(items: string[], most = 5): string {
  const shown = items.slice(0, most).map((item) => oneLine(item, 120));
  return shown.join(", ") + (items.length > most ? ` and ${items.length - most} more` : "");
}

/** A line that says who the session is, then indented lines on its work. `root` is the reader's own checkout. */
export function describeSession({ entry, name, state, branch, edited, claims }: Profile, root: string): string {
  const client = hostNamed(entry.client).title;
  const facts = [
    entry.host ? `${client} on ${entry.host}` : client,
    `${entry.repo_key === root ? "in" : "in another checkout,"} ${entry.cwd ?? entry.repo_key}`,
    branch && `branch ${branch}`,
    entry.started_at && `started ${entry.started_at}`,
    state === "idle" && `idle for ${formatAge(silenceOf(entry))}`,
  ];
  return [
    `${name}: ${facts.flatMap((fact) => (fact ? oneLine(fact) : [])).join(", ")}`,
    entry.summary && `  doing: ${oneLine(entry.summary, 280)}`,
    edited.length > 0 && `  uncommitted: ${few(edited)}`,
    claims.length > 0 && `  claims: ${few(claims.map(describeClaim), 3)}`,
  ]
    .filter(Boolean)
    .join("\n");
}

/** As many of the `descriptions` as fit in `maxBytes`, fenced, since sessions choose much of that text themselves. */
export function fencedSessions(descriptions: string[], total = descriptions.length, maxBytes = 3500): string {
  let bytes = 0;
  const shown = descriptions.filter((text) => {
    bytes += Buffer.byteLength(text) + 1;
    return bytes <= maxBytes;
  });
  const rest = total > shown.length ? [`and ${counted(total - shown.length, "more session")}`] : [];
  return fenced("sibling sessions", [...shown, ...rest].join("\n"));
}

export function tagFor(self: Entry): string {
  return `[${speakerFor(self, PART_NAME)}]`;
}

/** A teammate in one line, since every session that starts pays for each. */
function describeBriefly({ entry, name, branch, edited }: Profile, root: string): string {
  const work = entry.summary ?? (edited.length > 0 ? `editing ${few(edited, 2)}` : "");
  const place = [branch && oneLine(branch, 30), entry.repo_key === root && "your checkout"].filter(Boolean).join(", ");
  return `${oneLine(name, 40)}${place && ` (${place})`}${work && `: ${headWithin(oneLine(work, 48), 50)}`}`;
}

/** Tells `self` of the first few `profiles` of the `total` sessions that it has not heard of. */
export function describeArrivals(self: Entry, profiles: Profile[], total: number, isStart: boolean): string {
  const describe = self.name ? describeBriefly : describeSession;
  const heading = self.name
    ? `${isStart ? "Also here" : "Joined"}:`
    : `${counted(total, "other agent session")} ${isStart ? "at work in" : "joined"} this repository:`;
  return `${tagFor(self)} ${heading}\n${fencedSessions(
    profiles.map((profile) => describe(profile, self.repo_key)),
    total,
  )}`;
}

export function toolGuide({ name }: Entry): string {
  return `You are ${name}. Leave others' uncommitted work alone. Mail waits until you call the inbox tool.`;
}

export function commandGuide(self: Entry, roster: Entry[], env: NodeJS.ProcessEnv): string {
  const program = invocation(speakerFor(self, PART_NAME), env);
  if (self.name) {
    return `You are ${self.name}. Leave others' uncommitted work alone. Mail comes by itself. Shell: ${program} send NAME|all 'TEXT' [--ask] (long text: - <<'EOF'); also claim 'GLOB', lock NAME, summary 'YOUR WORK', status.`;
  }
  return `You are session ${nameOf(agentOf(self), roster)}. Leave siblings' uncommitted work alone: re-read a file before you change it, and stage, commit or restore only your own files, by name.
From the shell: ${program} send NAME|all 'TEXT' (long text: --body-file - <<'EOF'; their messages reach you here). Its other commands: summary 'WHAT YOU ARE DOING'; claim 'GLOB' --why 'TEXT'; release; with-lock NAME -- CMD; watch NAME; status; conflicts.`;
}

/** One line for the person who starts a session among `siblings`. */
export function collisionNotice(siblings: Profile[], root: string): string {
  const sharing = siblings.filter(({ entry }) => entry.repo_key === root);
  const elsewhere = siblings.filter(({ entry }) => entry.repo_key !== root);
  const listed = (profiles: Profile[], where: string) =>
    profiles.length > 0
      ? [`${counted(profiles.length, "other session")} in ${where} (${few(profiles.map(({ name }) => name))})`]
      : [];
  return [...listed(sharing, "this checkout"), ...listed(elsewhere, "another worktree")].join("; ");
}
