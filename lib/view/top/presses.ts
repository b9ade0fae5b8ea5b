/** Turns what a terminal sends into key presses. node:readline would do this too, but adds 22 MB to the binary. */

/** `name` is a character, or a word such as `up`, `escape` or `ctrl-c`. `text` is what it types, if anything. */
export interface Press {
  name: string;
  text: string;
}

const ESC = "\x1b";
const [PASTE_START, PASTE_END] = [`${ESC}[200~`, `${ESC}[201~`];
const TOKEN = new RegExp(`${ESC}(?:\\[[0-?]*[ -/]*[@-~]|O[A-Z])|.`, "gsu");
const UNFINISHED = new RegExp(`${ESC}(?:\\[[0-?]*|O)?$`);

/** A sequence is listed without its first two characters. */
const SPELLINGS = {
  up: ["A"],
  down: ["B"],
  home: ["H", "1~", "7~"],
  end: ["F", "4~", "8~"],
  pageup: ["5~"],
  pagedown: ["6~"],
  enter: ["\r", "\n"],
  tab: ["\t"],
  backspace: ["\x7f", "\b"],
  escape: [ESC],
};

function pressOf(token: string): Press {
  if (/^\P{Cc}$/u.test(token)) return { name: token, text: token };
  const spelling = token.slice(2) || token;
  const [name] = Object.entries(SPELLINGS).find(([, known]) => known.includes(spelling)) ?? [];
  const control = token.length === 1 ? `ctrl-${String.fromCharCode(token.charCodeAt(0) + 96)}` : "unknown";
  return { name: name ?? control, text: "" };
}

/**
 * Makes a function from each piece of input to its presses. It keeps back a sequence that is unfinished, until it is
 * called with no input, which says that no more has come.
 */
export function pressDecoder(): (input: string) => Press[] {
  let [kept, isPasting] = ["", false];
  return (input) => {
    const text = kept + input;
    kept = ((input || isPasting) && UNFINISHED.exec(text)?.[0]) || "";
    const tokens = text.slice(0, text.length - kept.length).match(TOKEN) ?? [];
    return tokens.flatMap((token) => {
      const isMark = token === PASTE_START || token === PASTE_END;
      if (isMark) isPasting = token === PASTE_START;
      if (!isMark && !isPasting) return pressOf(token);
      // What is pasted is only ever text, or it could press the keys that restore a file.
      return /^[\P{Cc}\r\n\t]$/u.test(token) ? { name: "", text: token.replace("\r", "\n") } : [];
    });
  };
}
