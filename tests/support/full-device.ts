import { existsSync } from "node:fs";

/** Whether /dev/full is there. If not, a note says why tests are skipped. */
export function hasFullDevice() {
  if (!existsSync("/dev/full")) console.warn("note: this system has no /dev/full, so what needs it is skipped");
  return existsSync("/dev/full");
}
