/** A hook that cannot record what it has said would say it again at every call, and could hold its agent for ever. */

import { statSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describeError, ignoring, isDiskTrouble, succeeds } from "../base/errors.ts";
import { DRAFT_PREFIX, removeFile } from "../base/files.ts";
import { homePath } from "./home.ts";
import type { Agent } from "./record.ts";
import { recordsFolder } from "./record.ts";

/** The time that the home folder is given, which takes no space, once the person has been told. */
const TOLD = new Date(0);

/** Why the record of `agent`, or the folders of its news, cannot be written now. */
export function whyUnwritable(agent: Agent): string | undefined {
  const paths = [recordsFolder(), ...Object.values(agent.parts).flatMap(({ paths }) => paths)];
  const folders = paths.flatMap((path) => {
    const stats = ignoring(["ENOTDIR", "EACCES"], () => statSync(path, { throwIfNoEntry: false }));
    return stats ? [[stats.dev, stats.isDirectory() ? path : dirname(path)] as const] : [];
  });
  for (const folder of new Map(folders.toReversed()).values()) {
    const probe = join(folder, `${DRAFT_PREFIX}${process.pid}-probe`);
    try {
      writeFileSync(probe, " ".repeat(8192));
    } catch (error) {
      if (isDiskTrouble(error) || folder === recordsFolder()) return describeError(error).replace(probe, folder);
    } finally {
      ignoring(["EROFS", "EIO", "EACCES"], () => removeFile(probe));
    }
  }
  return undefined;
}

/** Whether the person has yet to hear of this spell of trouble. From now on they count as told. */
export function isFirstNotice(): boolean {
  const home = statSync(homePath(), { throwIfNoEntry: false });
  return (
    home?.mtimeMs !== TOLD.getTime() &&
    succeeds(["EROFS", "EPERM", "EACCES", "ENOENT", "ENOSPC"], () => utimesSync(homePath(), TOLD, TOLD))
  );
}

export function noteRecovery(): void {
  if (statSync(homePath()).mtimeMs === TOLD.getTime()) utimesSync(homePath(), new Date(), new Date());
}
