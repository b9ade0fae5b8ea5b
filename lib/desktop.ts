import { oneLine } from "./display.ts";
import { startDetached } from "./launch.ts";

/** Shows a desktop notification through the first notifier present, without waiting for it. Says whether one started. */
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
  for (const words of notifiers) if (await startDetached(words, env)) return true;
  return false;
}
