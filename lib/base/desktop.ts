import { oneLine } from "./display.ts";
import { hasCode } from "./errors.ts";
import { childProcess } from "./launch.ts";

/** A notifier that cannot reach the desktop fails well within this. */
const PATIENCE_MS = 300;

/** Runs a notifier with `input`. One that has not ended after `patienceMs` is taken to work, and left running. */
export async function runNotifier(
  [file = "", ...args]: string[],
  env: NodeJS.ProcessEnv,
  patienceMs: number,
  input = "",
) {
  const child = childProcess().spawn(file, args, {
    cwd: "/",
    env,
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  child.stdin?.on("error", () => {}).end(input);
  let timer: NodeJS.Timeout | undefined;
  const outcome = await new Promise<"shown" | "failed" | "absent">((resolve) => {
    timer = setTimeout(resolve, patienceMs, "shown");
    child.on("exit", (code) => resolve(code === 0 ? "shown" : "failed"));
    child.on("error", (error) => resolve(hasCode(error, "ENOENT") ? "absent" : "failed"));
  });
  clearTimeout(timer);
  child.unref();
  return outcome;
}

/** Shows a desktop notification through the first notifier present. Says whether that seems to have worked. */
export async function notifyDesktop(title: string, text: string, env: NodeJS.ProcessEnv): Promise<boolean> {
  const [heading, body] = [oneLine(title), oneLine(text)];
  const script = "on run {heading, body}\ndisplay notification body with title heading\nend run";
  const notifiers = [
    // terminal-notifier reads a value that starts with punctuation as an option or a property list.
    ["terminal-notifier", "-title", heading, "-message", body.replace(/^\W/, "\\$&")],
    ["osascript", "-e", script, "--", heading, body],
    // notify-send's body is markup.
    ["notify-send", "--", heading, body.replaceAll("&", "&amp;").replaceAll("<", "&lt;")],
  ];
  for (const words of notifiers) {
    const outcome = await runNotifier(words, env, PATIENCE_MS);
    if (outcome !== "absent") return outcome === "shown";
  }
  return false;
}

export function areAlertsOff(env: NodeJS.ProcessEnv): boolean {
  return /^(1|true|yes|on)$/i.test(env.MW_QUIET?.trim() ?? "");
}
