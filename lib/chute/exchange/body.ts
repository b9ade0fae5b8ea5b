import { fstatSync } from "node:fs";
import { BODY_FILE_FLAG } from "../../base/command.ts";
import { Failure, ignoring } from "../../base/errors.ts";
import { readBody } from "../../base/input.ts";

export const BODY_FLAGS = {
  body: { type: "string", help: "The text; default: standard input, if that is a pipe or a file" },
  "body-file": BODY_FILE_FLAG,
} as const;

/** The body that the values of `BODY_FLAGS` lead to. It may be empty. */
export function chooseBody({ body, "body-file": path }: { body?: string; "body-file"?: string }): string {
  if (body && path) throw new Failure("Cannot use both --body and --body-file");
  if (body || path) return body || readBody(path ?? "-");
  const input = ignoring(["EBADF"], () => fstatSync(0));
  return input && !input.isCharacterDevice() ? readBody("-") : "";
}
