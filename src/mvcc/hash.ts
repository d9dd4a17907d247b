// HashKV gives the same number as etcd does for the same history, so the two can be compared.
import crc32c from "crc-32/crc32c.js";
import type { Work } from "../base/work.ts";
import { FieldWriter, nestedSize } from "../wire/protobuf.ts";
import { countAt } from "./range.ts";
import { SLICE_BYTES } from "./store.ts";
import type { Store } from "./store.ts";
import type { Version } from "./version.ts";
import { AFTER_ALL_KEYS } from "../wire/keys.ts";

/** A version as etcd stores it: under its revision, with a `t` after that for a deletion. */
export function etcdRecord(store: Store, version: Version): [key: Buffer, value: Buffer] {
  const key = Buffer.allocUnsafe(version.isDeletion ? 18 : 17).fill(0);
  key.writeUIntBE(version.modRevision, 2, 6);
  key[8] = "_".charCodeAt(0);
  key.writeUIntBE(version.sub, 11, 6);
  if (!version.isDeletion) return [key, store.peekEncoded(version)];
  key[17] = "t".charCodeAt(0);
  const writer = new FieldWriter(Buffer.allocUnsafe(nestedSize(version.key.length)));
  return [key, writer.key(1, version.key).buffer];
}

/** The sizes of what `etcdRecord` gives, without reading it. */
export function etcdRecordSizes(version: Version): [key: number, value: number] {
  return version.isDeletion ? [18, nestedSize(version.key.length)] : [17, version.length];
}

/** A CRC-32C of the history up to `revision`. It does not depend on how far a sweep has got. */
export function* hashHistory(store: Store, revision: number): Work<number> {
  const { compactRevision } = store;
  const liveKeys = yield* countAt(store, { start: "", end: AFTER_ALL_KEYS }, revision);
  // Of compacted versions, etcd counts those still live; if no key is live, all that it has kept.
  const survivesTo = liveKeys > 0 ? revision : compactRevision;
  let hash = crc32c.bstr("key");
  let effort = 0;
  for (const version of store.timeline.from(0)) {
    if (version.modRevision > revision) break;
    if (version.modRevision > compactRevision || version.isLiveAt(survivesTo)) {
      const [key, value] = etcdRecord(store, version);
      hash = crc32c.buf(value, crc32c.buf(key, hash));
    }
    if ((effort += 256 + version.length) < SLICE_BYTES) continue;
    effort = 0;
    yield;
  }
  return hash >>> 0;
}
