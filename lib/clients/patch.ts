const FILE_HEADER = /^\*\*\* (?:(?:Add|Update|Delete) File|Move to): /;

/** The files that a patch in Codex's `apply_patch` format adds, changes, moves or deletes, as it spells them. */
export function patchedPaths(patch: string): string[] {
  const paths = new Set<string>();
  let isInUpdate = false;
  for (const line of patch.split("\n")) {
    // Within an update, a line that starts with a space is the file's own text. Elsewhere Codex ignores indentation.
    const text: string = isInUpdate ? line : line.trimStart();
    const header: string | undefined = FILE_HEADER.exec(text)?.[0];
    if (!header) continue;
    isInUpdate = header.includes("Update") || header.includes("Move");
    paths.add(text.slice(header.length).trim());
  }
  return [...paths].filter(Boolean);
}
