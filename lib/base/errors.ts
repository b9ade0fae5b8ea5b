/** An expected failure. Its message says what failed and why, and is shown to the user as it stands. */
export class Failure extends Error {
  readonly exitCode: number = 1;
}

/** A wait that reached its `--timeout`. The exit code is that of timeout(1). */
export class TimedOut extends Failure {
  override readonly exitCode = 124;
}

/** A wait that cannot get its answer: what it waits for is blocked, abandoned or waiting on it. */
export class Unanswered extends Failure {
  override readonly exitCode = 3;
}

/** A stored file that does not have its format. It is left as found, for a person to repair. */
export class CorruptFile extends Failure {
  constructor(
    readonly path: string,
    readonly reason: string,
  ) {
    super(`Cannot read "${path}": ${reason}; repair the file or move it aside`);
  }
}

/** Whether `error` is a system error with one of `codes`, such as `ENOENT`. `EACCES` includes `EPERM`, by which macOS refuses. */
export function hasCode(error: unknown, ...codes: string[]): error is NodeJS.ErrnoException {
  const code = error instanceof Error && "code" in error ? String(error.code) : "";
  return codes.includes(code) || (code === "EPERM" && codes.includes("EACCES"));
}

/** Runs `action`, giving `undefined` if it fails with one of the system error `codes`. */
export function ignoring<T>(codes: string[], action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  }
}

/** Runs `action`, and says whether it got through without one of the system error `codes`. */
export function succeeds(codes: string[], action: () => void): boolean {
  return ignoring(codes, () => [action()]) !== undefined;
}

/** How a sandbox, a file's mode or a read-only disk refuses a write. */
export const WRITE_REFUSALS = ["EACCES", "EPERM", "EROFS"];

/** Whether the system refused access, as a sandbox does outside its writable folders. */
export function isRefusal(error: unknown): boolean {
  return hasCode(error, ...WRITE_REFUSALS);
}

const REMEDIES: Record<string, string> = {
  ENOSPC: "the disk is full; free some space and try again",
  EDQUOT: "the disk quota is used up; free some space and try again",
  EROFS: "the file system is read-only; use a folder that can be written",
  EACCES: "permission denied; check the owner and mode of that path",
  EPERM: "not permitted; check the owner and mode of that path",
  ENOENT: "no such file or folder",
  ENOTDIR: "part of that path is a file where a folder should be; move it aside",
  EISDIR: "that is a folder where a file should be",
  EPIPE: "the reader closed the pipe",
};

/** One line about `error`: for a system error, the action, the path, the cause and the remedy. */
export function describeError(error: unknown): string {
  if (hasCode(error, "ENOENT") && error.syscall === "uv_cwd")
    return "Cannot work in this folder: it has been deleted; cd to another";
  if (!hasCode(error, ...Object.keys(REMEDIES))) return error instanceof Error ? error.message : String(error);
  const action = [error.syscall ?? "use", error.path && `"${error.path}"`].filter(Boolean).join(" ");
  return `Cannot ${action}: ${REMEDIES[String(error.code)]}`;
}

/** The results of `work` on each of `items`. One that fails in an expected way is reported, and does not stop the rest. */
export function eachReporting<Item, Result>(
  items: Iterable<Item>,
  work: (item: Item) => Result,
  report: Log,
): Result[] {
  return [...items].flatMap((item) => {
    try {
      return [work(item)];
    } catch (error) {
      if (!(error instanceof Failure) && !hasCode(error, "EACCES", "EISDIR", "ELOOP")) throw error;
      report(describeError(error));
      return [];
    }
  });
}

export type Log = (problem: string) => void;

/** Runs one of several independent steps. If it fails, `log` hears why and the others still run. */
export function attempt<T>(log: Log, step: () => Promise<T>): Promise<T | undefined>;
export function attempt<T>(log: Log, step: () => T): T | undefined;
export function attempt(log: Log, step: () => unknown): unknown {
  const report = (error: unknown) => void log(describeError(error));
  try {
    const result = step();
    return result instanceof Promise ? result.catch(report) : result;
  } catch (error) {
    return report(error);
  }
}

/** As `attempt`, for a step whose failure is nobody's concern. */
export function quietly<T>(step: () => T): T | undefined {
  return attempt(() => {}, step);
}
