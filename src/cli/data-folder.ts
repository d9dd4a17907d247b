import { constants, existsSync } from "node:fs";
import { access } from "node:fs/promises";
import { join } from "node:path";
import { ClassicLevel } from "classic-level";
import { refuseUnfinishedRestore } from "../backup/new-folder.ts";
import { makeDirectory } from "../base/directories.ts";
import { messageOf } from "../base/message-of.ts";
import { OperatorError } from "../base/operator-error.ts";

// Each as Node words it, and as LevelDB does.
const REFUSAL =
  /^(EACCES|EPERM|EROFS): |^IO error: .*(Permission denied|not permitted|Read-only file system)$/;
const NO_ROOM = /^(ENOSPC|EDQUOT|EFBIG): |^IO error: .*(No space left|quota exceeded|too large)/;

/** Makes the folder if needed, and keeps other processes out of it until `release`. */
export async function claimDataFolder(path: string): Promise<{ release(): Promise<void> }> {
  refuseEtcdFolder(path);
  await refuseUnfinishedRestore(path);
  try {
    await makeDirectory(path);
    await access(path, constants.R_OK | constants.W_OK | constants.X_OK);
  } catch (error) {
    throw unusable(path, error);
  }
  // Node has no file locks, but LevelDB holds one that the kernel drops when the process dies.
  // It is a database of its own, because the state's is closed whenever that is replaced.
  const lock = new ClassicLevel(join(path, "lock"));
  try {
    await lock.open();
  } catch (error) {
    const { cause } = error as { cause?: { code?: string } };
    if (cause?.code === "LEVEL_LOCKED") {
      throw new OperatorError(
        `the data folder ${path} is in use by another process; stop that, or set another --data-dir`,
      );
    }
    throw unusable(path, cause ?? error);
  }
  return { release: () => lock.close() };
}

/**
 * Rethrows an error, as the operator's if the system refused or had no room. The folder may be
 * writable while files in it are not, as after one run under sudo.
 */
export function blameAccess(path: string, error: unknown): never {
  for (let cause = error; cause instanceof Error; cause = cause.cause) {
    if (REFUSAL.test(cause.message) || NO_ROOM.test(cause.message)) throw unusable(path, cause);
  }
  throw error;
}

function unusable(path: string, error: unknown): OperatorError {
  const problem = messageOf(error);
  const fix = NO_ROOM.test(problem) ? "free some space" : "make it writable";
  return new OperatorError(
    `cannot write to the data folder ${path} (${problem}); ${fix}, or set another --data-dir`,
  );
}

/** etcd's database file lags its log, so reading it in place could lose acknowledged writes. */
function refuseEtcdFolder(path: string): void {
  if (!["snap", "wal"].some((name) => existsSync(join(path, "member", name)))) return;
  throw new OperatorError(
    [
      `${path} is a data folder of etcd, and was left unchanged. To move its data to quorate:`,
      "  1. Start etcd on it again, and stop everything that writes to the cluster.",
      "  2. Run `etcdctl snapshot save backup.db`, then stop etcd.",
      "  3. On every member, with that one file and a new --data-dir, run `quorate snapshot restore backup.db`.",
    ].join("\n"),
  );
}
