/** `word` as one literal word of a shell command. */
export function shellWord(word: string): string {
  return /^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/** `words` as a shell command in which nothing is expanded. */
export function shellCommand(words: string[]): string {
  return words.map(shellWord).join(" ");
}
