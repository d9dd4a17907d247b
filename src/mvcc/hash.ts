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
export class EtcdRecord {
  readonly keyBytes: number;
  readonly valueBytes: number;
  readonly #store: Store;
  readonly #version: Version;

  constructor(store: Store, version: Version) {
    this.keyBytes = version.isDeletion ? 18 : 17;
    this.valueBytes = version.isDeletion ? nestedSize(version.key.length) : version.length;
    this.#store = store;
    this.#version = version;
  }

  key(): Buffer {
    const { modRevision, sub, isDeletion } = this.#version;
    const key = Buffer.allocUnsafe(this.keyBytes);
    key[0] = key[1] = key[9] = key[10] = 0;
    key.writeUIntBE(modRevision, 2, 6);
    key[8] = "_".charCodeAt(0);
    key.writeUIntBE(sub, 11, 6);
    if (isDeletion) key[17] = "t".charCodeAt(0);
    return key;
  }

  value(): Buffer {
    if (!this.#version.isDeletion) return this.#store.peekEncoded(this.#version);
    return new FieldWriter(Buffer.allocUnsafe(this.valueBytes)).key(1, this.#version.key).buffer;
  }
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
      const record = new EtcdRecord(store, version);
      hash = crc32c.buf(record.value(), crc32c.buf(record.key(), hash));
    }
    if ((effort += 256 + version.length) < SLICE_BYTES) continue;
    effort = 0;
    yield;
  }
  return hash >>> 0;
}
