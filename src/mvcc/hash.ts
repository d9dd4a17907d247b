// HashKV gives the same number as etcd does for the same history, so the two can be compared.
import { crc32c } from "../base/crc32c.ts";
import type { Work } from "../base/work.ts";
import { AFTER_ALL_KEYS } from "../wire/keys.ts";
import { FieldWriter } from "../wire/protobuf.ts";
import { EtcdRecords } from "./etcd-records.ts";
import { countAt } from "./range.ts";
import type { Store } from "./store.ts";

const GATHERED_BYTES = 256 * 1024;

/** A CRC-32C of the history up to `revision`. It does not depend on how far a sweep has got. */
export function* hashHistory(store: Store, revision: number): Work<number> {
  const { compactRevision, rows } = store;
  const liveKeys = yield* countAt(store, { start: "", end: AFTER_ALL_KEYS }, revision);
  // Of compacted versions, etcd counts those still live; if no key is live, all that it has kept.
  const survivesTo = liveKeys > 0 ? revision : compactRevision;
  const records = yield* EtcdRecords.select(
    store,
    revision,
    (row) => rows.modRevision(row) > compactRevision || rows.version(row).isLiveAt(survivesTo),
  );
  let hash = crc32c("key");
  // A call costs as much as hashing a small record, so records are gathered first.
  let gathered = new FieldWriter(Buffer.allocUnsafe(GATHERED_BYTES));
  for (let at = 0; at < records.length; at++) {
    const size = records.keyBytes(at) + records.valueBytes(at);
    if (gathered.position + size > gathered.buffer.length) {
      const { buffer, position } = gathered;
      hash = crc32c(buffer.subarray(0, position), hash);
      gathered = new FieldWriter(size > buffer.length ? Buffer.allocUnsafe(size) : buffer);
      yield;
    }
    records.writeKey(at, gathered);
    records.writeValue(at, gathered);
  }
  return crc32c(gathered.buffer.subarray(0, gathered.position), hash);
}
