/**
 * Stores that released commits wrote, frozen as one JSON file each. What differs between two runs is kept as a
 * placeholder: the folder, the hashes of paths in it and the clients' processes. Times move on with the clock.
 */
import { readdirSync, readFileSync, statSync } from "node:fs";
import { hashOf } from "../../lib/base/hash.ts";
import { processTag } from "../../lib/base/processes.ts";

export const SESSIONS = {
  ann: "aaaaaaaa-1111-4111-8111-111111111111",
  /** What ann's session became after `/clear`. */
  cleared: "cccccccc-3333-4333-8333-333333333333",
  bob: "bbbbbbbb-2222-4222-8222-222222222222",
  /** It has ended. */
  cat: "dddddddd-4444-4444-8444-444444444444",
};
export const SECRET = "sk_live_frozen";

function placeholders(team, clients) {
  return [
    ...clients.map(({ pid }, at) => [`{{client ${at}}}`, processTag(pid)]),
    // Format 1 named no boot.
    ...clients.map(({ pid }, at) => [`{{process ${at}}}`, processTag(pid).replace(/\.boot.*/, "")]),
    ["{{repository}}", hashOf(`${team.repo}/.git`)],
    ["{{checkout}}", hashOf(team.repo)],
    ["{{dir}}", team.dir],
  ];
}

export function freeze(team, clients) {
  const pairs = placeholders(team, clients);
  const general = (text) => pairs.reduce((next, [mark, value]) => next.replaceAll(value, mark), text);
  const paths = ["home", "repo"]
    .flatMap((top) => readdirSync(team.path(top), { recursive: true }).map((path) => `${top}/${path}`))
    .filter((path) => !path.startsWith("repo/.git/") && path !== "repo/.git");
  const files = paths.sort().map((path) => [general(path), statSync(team.path(path)).isFile() && team.read(path)]);
  return { at: Date.now(), files: Object.fromEntries(files.map(([path, text]) => [path, text && general(text)])) };
}

/** Writes the store of format `version` into `team`, with `clients` as the processes of ann and bob. */
export async function thaw(version, team, clients) {
  const { at, files } = JSON.parse(readFileSync(`${import.meta.dir}/format-${version}.frozen`, "utf8"));
  const pairs = placeholders(team, clients);
  const shift = Date.now() - at;
  const local = (text) => pairs.reduce((next, [mark, value]) => next.replaceAll(mark, value), text);
  const moved = (text) =>
    text
      .replace(/(?<=": ?)1\d{12}\b/g, (time) => Number(time) + shift)
      .replace(/(?<=_epoch": ?)\d+/g, (time) => Number(time) + Math.floor(shift / 1000));
  for (const [path, text] of Object.entries(files)) if (text !== false) team.write(local(path), moved(local(text)));
  const folders = Object.keys(files).filter((path) => files[path] === false);
  await team.run("mkdir", ["-p", ...folders.map(local)]);
}
