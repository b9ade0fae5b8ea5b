import type { View } from "./screen.ts";

export interface Glance {
  view: View;
  /** Time since the screen last changed, and since the person last pressed a key. */
  stillMs: number;
  untouchedMs: number;
}

export interface Terminal {
  /** What it shows, or why nothing may be typed into it now. */
  look(): Glance | string;
  paste(text: string): void;
  press(key: "Enter" | "C-c"): void;
}
