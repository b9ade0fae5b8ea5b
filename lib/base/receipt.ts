import { describeError } from "./errors.ts";
import { print, warn } from "./output.ts";

/** Reports what is already stored. It never fails, since exit 1 would make the caller do the thing twice. Says whether it printed. */
export function printReceipt(text: string): boolean {
  try {
    print(text);
    return true;
  } catch (error) {
    warn(`that is done and stored, but its report was not printed: ${describeError(error)}\n${text}`);
    return false;
  }
}
