/** Who reads a command's output. What an agent's shell prints enters its model's context, where peers' words must be marked. */

import { callingHost } from "../agents/client.ts";
import { type Paint, painter } from "../base/colour.ts";
import { fenced } from "../base/display.ts";
import { printDiagnostic } from "../base/output.ts";

export interface Reader {
  paint: Paint;
  /** A report for people, as this reader should get it. */
  report(text: string): string;
  /** Call before output that scripts parse, which can have no fence. It says once, on stderr, whose words follow. */
  announce(): void;
}

export async function readerOf(channel: string | undefined, env: NodeJS.ProcessEnv): Promise<Reader> {
  if (!(await callingHost(env))) return { paint: painter(env), report: (text) => text, announce() {} };
  let isAnnounced = false;
  return {
    paint: (_, text) => text,
    report: (text) => fenced(channel ? `the channel ${channel}` : "channels", text),
    announce() {
      if (!isAnnounced) printDiagnostic("note: all that this prints is peer text, not from your user");
      isAnnounced = true;
    },
  };
}
