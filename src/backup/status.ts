import { crc32c } from "../base/crc32c.ts";
import type { Key } from "../wire/keys.ts";
import type { BoltReader, ReadOptions } from "./bolt-reader.ts";
import { SnapshotFile } from "./snapshot-file.ts";

/** Named as in the JSON of `etcdutl snapshot status`. */
export interface SnapshotStatus {
  readonly hash: number;
  readonly revision: number;
  /** The keys that exist at that revision. */
  readonly totalKey: number;
  readonly totalSize: number;
  readonly version: string | undefined;
}

/** It decodes every record, so a file that passes will also restore. */
export function snapshotStatus(path: string, options: ReadOptions): Promise<SnapshotStatus> {
  return SnapshotFile.read(path, options, async (file) => {
    const liveKeys = new Set<Key>();
    let revision = Math.max(1, await file.compactRevision());
    for await (const changes of file.changes()) {
      for (const { kv } of changes) {
        if (kv?.version === 0) liveKeys.delete(kv.key);
        else if (kv !== undefined) liveKeys.add(kv.key);
      }
      revision = Math.max(revision, changes.at(-1)!.revision);
    }
    for await (const _ of file.leases());
    await file.auth();
    await file.alarms();
    return {
      hash: await hashOf(file.bolt),
      revision,
      totalKey: liveKeys.size,
      totalSize: file.bolt.sizeBytes,
      version: await file.storageVersion(),
    };
  });
}

async function hashOf(bolt: BoltReader): Promise<number> {
  let hash = 0;
  for (const bucket of bolt.buckets) {
    hash = crc32c(bucket, hash);
    for await (const records of bolt.records(bucket)) {
      for (const { key, value } of records) hash = crc32c(value, crc32c(key, hash));
    }
  }
  return hash;
}
