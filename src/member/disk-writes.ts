// What a running member writes, and in which order. The log comes first, and the state follows a
// moment later. Only once the state is durable may the log be cut behind it.
import { DamageError } from "../backend/database.ts";
import { OperatorError } from "../base/operator-error.ts";
import type { Checkpoint, LogWrite } from "../raft/types.ts";
import type { Replica } from "./replica.ts";
import type { State } from "./state.ts";

export async function writeLog(replica: Replica, write: LogWrite): Promise<void> {
  const { wal, replacement } = replica;
  // Until a snapshot has replaced the state on disk, that state needs the old log.
  const written =
    write.restartAt === undefined
      ? wal.write(write)
      : replacement.swapped.then(() => wal.write(write));
  await sync(replica, "log", replica.environment.walFolder.path, written);
  if (replica.isStopped) return;
  replica.raft.writeFinished();
  replica.wake();
}

export async function flushState(replica: Replica, state: State, at: Checkpoint): Promise<void> {
  const { store, backend } = state;
  const isSwept = store.sweptRevision >= store.sweepableRevision;
  await sync(replica, "state", replica.environment.stateHome.path, backend.flush(at));
  if (replica.isStopped || state !== replica.applier.state) return;
  replica.wal.trim(replica.raft.trim(at.index, replica.options.sizes));
  if (isSwept && backend.isWorthReclaiming) void reclaim(replica, state);
}

/** Gives back the disk space of compacted history, and tells whether that went well. */
export async function reclaim(replica: Replica, state: State): Promise<boolean> {
  try {
    await state.backend.reclaim();
    // More was compacted meanwhile, and an idle member may never flush again.
    if (!replica.isStopped && state.backend.isWorthReclaiming) void reclaim(replica, state);
    return true;
  } catch (error) {
    if (replica.isStopped || state !== replica.applier.state) return false;
    if (error instanceof DamageError) replica.onDamage(error);
    else replica.fail(explainWriteFailure(replica.environment.stateHome.path, error));
    return false;
  }
}

/** A failed sync is never retried: the retry could report success for data that was dropped. */
async function sync(
  replica: Replica,
  of: "log" | "state",
  path: string,
  written: Promise<void>,
): Promise<void> {
  const { clock, onSync } = replica.environment;
  const startMs = clock.now();
  try {
    await written;
    onSync?.(of, clock.now() - startMs);
  } catch (error) {
    replica.fail(explainWriteFailure(path, error));
  }
}

/** What the disk refused is the operator's to mend. Any other error is passed on as it is. */
export function explainWriteFailure(path: string, error: unknown): unknown {
  if (!(error instanceof Error && "code" in error)) return error;
  const advice = "free some space or repair the disk, then start the member again";
  return new OperatorError(`cannot write to ${path} (${error.message}); ${advice}`);
}
