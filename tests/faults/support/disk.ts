/** A small disk that a test can fill. */
import { spawn, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ignoring } from "../../../lib/base/errors.ts";

const MOUNT = ["--map-root-user", "--mount", "sh", "-c"];
export const canMount = spawnSync("unshare", [...MOUNT, "mount -t tmpfs tmpfs /mnt"]).status === 0;
if (!canMount) console.warn("note: user namespaces are not allowed here, so a full disk is not tested");

/**
 * The team that `create` makes, with its stores on a disk of `size`. That is mounted in a namespace of its own, which any
 * process of ours can reach through the holder's entry in /proc.
 */
export async function onSmallDisk(create, size) {
  const mountPoint = mkdtempSync(join(tmpdir(), "ct-disk-"));
  const holder = spawn("unshare", [
    ...MOUNT,
    `mount -t tmpfs -o size=${size} tmpfs ${mountPoint} && echo ready && exec cat`,
  ]);
  await new Promise((done) => holder.stdout.once("data", done));
  const disk = `/proc/${holder.pid}/root${mountPoint}`;
  const team = create({
    env: { CROSSTALK_HOME: `${disk}/own`, MW_STATE: `${disk}/watch`, CATALYST_DIR: `${disk}/catalyst` },
  });
  const dispose = team[Symbol.dispose];
  return Object.assign(team, {
    disk,
    own: `${disk}/own`,
    fillDisk: () =>
      ignoring(["ENOSPC"], () => writeFileSync(`${disk}/filler`, Buffer.alloc(Number.parseInt(size, 10) * 2 ** 20))),
    clearDisk: () => rmSync(`${disk}/filler`, { force: true }),
    [Symbol.dispose]() {
      dispose();
      holder.kill();
      rmSync(mountPoint, { recursive: true });
    },
  });
}
