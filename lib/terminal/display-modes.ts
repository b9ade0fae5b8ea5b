/** Follows the modes that a program switches on its terminal, to undo those that it leaves behind. */

const BRACKETED_PASTE = "2004";
/** Line wrapping and the visible cursor. Every other private mode starts off. */
const ON_BY_DEFAULT = ["7", "25"];

export interface DisplayModes {
  note(code: string, parameters: string): void;
  /** Whether the program wants pasted text marked as such. */
  takesPaste(): boolean;
  /** What to write to put the terminal back; empty if it needs nothing. */
  undoing(): string;
}

export function trackDisplayModes(): DisplayModes {
  const undo = new Map<string, string>();
  const set = (mode: string, isChanged: boolean, sequence: string) =>
    isChanged ? undo.set(mode, `\x1b[${sequence}`) : undo.delete(mode);
  let keyboardDepth = 0;

  return {
    note(code, parameters) {
      if (code === "?h" || code === "?l") {
        for (const mode of parameters.split(";").filter((number) => /^\d{1,4}$/.test(number))) {
          const usual = ON_BY_DEFAULT.includes(mode) ? "h" : "l";
          set(mode, code !== `?${usual}`, `?${mode}${usual}`);
        }
      } else if (code === ">u" || code === "<u") {
        keyboardDepth = Math.max(0, keyboardDepth + (code === ">u" ? 1 : -(Number(parameters) || 1)));
        set("keyboard", keyboardDepth > 0, `<${keyboardDepth}u`);
      } else if (code === ">m") {
        set("modified keys", /^4;[1-9]/.test(parameters), ">4m");
      }
    },
    takesPaste: () => undo.has(BRACKETED_PASTE),
    // Last in, first out: the alternate screen has a keyboard mode of its own.
    undoing: () => (undo.size > 0 ? `${[...undo.values()].reverse().join("")}\x1b[m` : ""),
  };
}
