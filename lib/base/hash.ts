/** 64-bit FNV-1a, for file names. Loading node:crypto would cost half as much again as a whole hook. */
export function hashOf(text: string): string {
  const step = (hash: bigint, byte: number) => BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return Buffer.from(text).reduce(step, 0xcbf29ce484222325n).toString(16);
}

/** The 32-bit kind, for longer text. */
export function quickHashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash;
}
