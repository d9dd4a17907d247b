import { join } from "node:path";
import type { Folder } from "../base/folder.ts";
import { OperatorError } from "../base/operator-error.ts";

export const HOW_TO_REPLACE =
  "replace this member: run `etcdctl member remove`, move its data folder away, run " +
  "`etcdctl member add` and start it with --initial-cluster-state existing " +
  "(if it is the only member, run `quorate snapshot restore` on a backup)";

/** A member that has lost votes or entries must not go on under its old ID. */
export function damaged(folder: Folder, name: string, problem: string): OperatorError {
  const file = join(folder.path, name);
  return new OperatorError(`the Raft log is damaged: ${file} ${problem}; ${HOW_TO_REPLACE}`);
}

/** The disk gave no answer, which may pass. File systems with checksums report rot so, too. */
export class UnreadableError extends OperatorError {}

export async function readWhole(folder: Folder, name: string): Promise<Buffer> {
  try {
    return await folder.read(name);
  } catch (error) {
    if (!(error instanceof Error && "code" in error && error.code === "EIO")) throw error;
    throw new UnreadableError(
      `cannot read ${join(folder.path, name)} (${error.message}); check the disk, and start the ` +
        `member again; if the file is lost, ${HOW_TO_REPLACE}`,
    );
  }
}
