// A data folder appears whole or not at all, and never in place of another.
import { existsSync } from "node:fs";
import { mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { makeDirectory, syncDirectory } from "../base/directories.ts";
import { messageOf } from "../base/message-of.ts";
import { OperatorError } from "../base/operator-error.ts";

/** A fresh volume has this. */
const HARMLESS = "lost+found";

const asidePrefix = (target: string): string => `${basename(target)}.restoring-`;

/** A member that started in place of an unfinished restore would found an empty cluster. */
export async function refuseUnfinishedRestore(path: string): Promise<void> {
  const target = resolve(path);
  if (existsSync(join(target, "wal"))) return;
  for (const parent of [target, dirname(target)]) {
    // The folder may not exist yet, and its parent need not be ours to list.
    const entries = await readdir(parent).catch(() => []);
    const aside = entries.find((entry) => entry.startsWith(asidePrefix(target)));
    if (aside === undefined) continue;
    throw new OperatorError(
      `${join(parent, aside)} is from a restore that has not finished; wait for it, or delete ` +
        "that folder and restore again",
    );
  }
}

export async function refuseUsedFolder(path: string, ownEntry?: string): Promise<void> {
  if (!existsSync(path)) return;
  const entries = await readdir(path).catch((error: unknown) => explain(path, error));
  const other = entries.find((entry) => entry !== HARMLESS && entry !== ownEntry);
  if (other === undefined) return;
  throw new OperatorError(
    `the data folder ${path} is not empty (it holds ${JSON.stringify(other)}), and was left ` +
      "unchanged; move it away, or set another --data-dir",
  );
}

/** `build` fills a folder that is set aside. If it throws, that folder is removed. */
export async function buildFolder(
  path: string,
  build: (aside: string) => Promise<void>,
): Promise<void> {
  const target = resolve(path);
  // A folder that exists may be a mount point, which no rename can replace.
  const exists = existsSync(target);
  const parent = exists ? target : dirname(target);
  try {
    await makeDirectory(parent);
    const aside = await mkdtemp(join(parent, asidePrefix(target)));
    try {
      await build(aside);
      await refuseUsedFolder(path, basename(aside));
      if (exists) await moveContent(aside, target);
      else await rename(aside, target);
    } finally {
      await rm(aside, { recursive: true, force: true });
    }
    await syncDirectory(parent);
  } catch (error) {
    explain(path, error);
  }
}

/** The log sorts last, and a member refuses a state that has no log. */
async function moveContent(from: string, to: string): Promise<void> {
  for (const entry of (await readdir(from)).sort()) {
    await rename(join(from, entry), join(to, entry));
    await syncDirectory(to);
  }
}

function explain(path: string, error: unknown): never {
  const isDiskError =
    error instanceof Error &&
    ("syscall" in error || ("code" in error && String(error.code).startsWith("LEVEL_")));
  if (!isDiskError) throw error;
  // When LevelDB fails to open, only the cause says why.
  const problem = messageOf(error.cause ?? error);
  throw new OperatorError(
    `cannot write to the data folder ${path} (${problem}); check its path, permissions and free space`,
  );
}
