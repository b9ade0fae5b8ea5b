import { readdirSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { ignoring } from "../../../lib/base/errors.ts";

function lockFolders(root) {
  const folders = ignoring(["ENOENT"], () => readdirSync(root, { withFileTypes: true }))?.filter((entry) =>
    entry.isDirectory(),
  );
  return (folders ?? []).flatMap(({ name }) => {
    const path = join(root, name);
    if (name.endsWith(".lock") || root.endsWith("/locks")) return [path];
    return name === "archive" || name === ".git" ? [] : lockFolders(path);
  });
}

/**
 * A kill between a lock's mkdir and its signing leaves it empty, and an empty lock goes by age. This backdates those that
 * have been empty for `minAgeMs`, in place of waiting five seconds for each. Returns how many there were.
 */
export function ageEmptyLocks(roots, minAgeMs = 0) {
  const aged = roots.flatMap(lockFolders).filter((path) =>
    ignoring(["ENOENT"], () => {
      const age = Date.now() - statSync(path).mtimeMs;
      if (age < minAgeMs - 1 || age > 60_000 || readdirSync(path).length > 0) return false;
      utimesSync(path, 1, 1);
      return true;
    }),
  );
  return aged.length;
}
