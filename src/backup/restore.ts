// Makes a member's data folder from a snapshot file. Members that restore one file get the same
// state, digest included, so they start as a cluster that has already agreed on its first entry.
import { join } from "node:path";
import { levelHome } from "../backend/level.ts";
import { MiB } from "../base/bytes.ts";
import { diskFolder } from "../base/folder.ts";
import type { Logger } from "../base/logger.ts";
import { OperatorError } from "../base/operator-error.ts";
import { DEFAULT_SIZES } from "../member/environment.ts";
import type { State } from "../member/state.ts";
import { createStorage } from "../member/storage.ts";
import type { Birth } from "../member/storage.ts";
import { writeVersion } from "../mvcc/timeline.ts";
import type { Checkpoint } from "../raft/types.ts";
import { buildFolder, refuseUsedFolder } from "./new-folder.ts";
import { MAX_REVISION } from "./records.ts";
import { SnapshotFile } from "./snapshot-file.ts";

const FLUSH_BYTES = 8 * MiB;
/** Nothing is read back, so the cache needs room only for the pages that are on their way. */
const SIZES = { ...DEFAULT_SIZES, cacheBytes: 3 * FLUSH_BYTES };

export interface RestoreOptions {
  readonly dataDir: string;
  /** Who this member would be in a new, empty cluster. */
  readonly founder: Birth;
  readonly skipHashCheck: boolean;
  /** Unless it is 0, the revision rises by this much, and all earlier ones are compacted. */
  readonly bump: number;
  readonly logger: Logger;
  /** It may throw, to give up. */
  readonly onProgress: (step: "checking" | "restoring", share: number) => void;
}

/** Resolves with the revision at which the member will start. */
export async function restoreBackup(path: string, options: RestoreOptions): Promise<number> {
  const { dataDir, founder, skipHashCheck, bump, logger } = options;
  await refuseUsedFolder(dataDir);
  const onProgress = (done: number, total: number): void =>
    options.onProgress("checking", done / total);
  return SnapshotFile.read(path, { skipHashCheck, onProgress }, async (file) => {
    const identity = { ...founder.identity, origin: `${file.bolt.sha256.toString("hex")}+${bump}` };
    // The log begins after an entry that it never held, so a later member is sent a snapshot.
    const base = { ...founder.base, index: 1, term: 1 };
    let revision = 0;
    await buildFolder(dataDir, async (folder) => {
      const walFolder = diskFolder(join(folder, "wal"));
      const disk = { walFolder, stateHome: levelHome(folder), logger, random: Math.random };
      const { wal } = await createStorage(disk, SIZES, { identity, base }, async (state) => {
        await copyTables(file, state);
        revision = await copyHistory(file, state, base, options);
      });
      await wal.close();
    });
    return revision;
  });
}

async function copyTables(file: SnapshotFile, { auth, alarms, leases }: State): Promise<void> {
  auth.import(await file.auth());
  for (const alarm of await file.alarms()) alarms.raise(alarm);
  for await (const batch of file.leases()) {
    for (const { id, ttlSeconds, remainingSeconds } of batch) {
      leases.import(id, ttlSeconds, remainingSeconds);
    }
  }
}

/** It builds no index and drops no garbage: the member does both when it starts. */
async function copyHistory(
  file: SnapshotFile,
  { backend, store }: State,
  base: Checkpoint,
  { bump, onProgress }: RestoreOptions,
): Promise<number> {
  let compactRevision = await file.compactRevision();
  let revision = Math.max(1, compactRevision);
  let flushing = Promise.resolve();
  try {
    for await (const changes of file.changes()) {
      for (const { kv, sub, revision: at } of changes) {
        if (kv !== undefined) writeVersion(backend, kv, kv.value, sub);
        else compactRevision = Math.max(compactRevision, at);
        revision = Math.max(revision, at);
      }
      onProgress("restoring", file.bolt.shareRead);
      if (backend.unwrittenBytes < FLUSH_BYTES) continue;
      // The disk works on one batch while the next is filled.
      await flushing;
      flushing = backend.flush(base);
      flushing.catch(() => {});
    }
  } finally {
    await flushing;
  }
  if (revision + bump > MAX_REVISION) {
    throw new OperatorError(`--bump-revision may be at most ${MAX_REVISION - revision}`);
  }
  if (bump > 0) compactRevision = revision += bump;
  if (compactRevision >= 0) store.setCompactRevision(compactRevision);
  return revision;
}
