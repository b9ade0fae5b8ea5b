/** Splits what a program writes to its terminal into text and control sequences. */
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are the subject

export type Token =
  | { kind: "text"; text: string }
  /** A control character, or the letter after ESC. */
  | { kind: "control" | "escape"; code: string }
  /** `ESC [`. The `code` is its prefix, if any, and its last bytes, such as `?h`. */
  | { kind: "sequence"; code: string; parameters: string };

const TOKEN =
  /([^\x00-\x1f\x7f]+)|\x1b\[([<-?]?)([0-;]*)([ -/]*[@-~])|\x1b[\]P^_X][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b(?![[\]P^_X])([ -/]*[0-~])|([\s\S])/gy;
const UNFINISHED = /\x1b(?:\[[ -?]*|[\]P^_X][^\x07\x1b]*\x1b?|[ -/]*)$/y;
/** A title or an image that runs longer than this is taken for text, so that no input can grow the memory. */
const MAX_UNFINISHED = 65_536;

/** Gives each token of `text` to `take`, and returns the unfinished sequence at its end, to go before the next text. */
export function scanOutput(text: string, take: (token: Token) => void): string {
  for (const { index, 1: plain, 2: prefix, 3: parameters = "", 4: final, 5: letter, 6: code } of text.matchAll(TOKEN)) {
    if (plain) take({ kind: "text", text: plain });
    else if (final) take({ kind: "sequence", code: prefix + final, parameters });
    else if (letter) take({ kind: "escape", code: letter });
    else if (code) {
      UNFINISHED.lastIndex = index;
      if (text.length - index < MAX_UNFINISHED && UNFINISHED.test(text)) return text.slice(index);
      take({ kind: "control", code });
    }
  }
  return "";
}
