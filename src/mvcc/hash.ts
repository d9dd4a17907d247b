// HashKV gives the same number as etcd does for the same history, so the two can be compared.
import { crc32c } from "../base/crc32c.ts";
import type { Work } from "../base/work.ts";
import { FieldWriter, nestedSize } from "../wire/protobuf.ts";
import { countAt } from "./range.ts";
import { SLICE } from "./store.ts";
import type { Store } from "./store.ts";
import type { Version } from "./version.ts";
import { AFTER_ALL_KEYS } from "../wire/keys.ts";

const GATHERED_BYTES = 512 * 1024;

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
    return this.writeKey(new FieldWriter(Buffer.allocUnsafe(this.keyBytes))).buffer;
  }

  writeKey(writer: FieldWriter): FieldWriter {
    const { modRevision, sub, isDeletion } = this.#version;
    const { buffer, position } = writer;
    writeUint64(buffer, position, modRevision);
    buffer[position + 8] = "_".charCodeAt(0);
    writeUint64(buffer, position + 9, sub);
    if (isDeletion) buffer[position + 17] = "t".charCodeAt(0);
    writer.position += this.keyBytes;
    return writer;
  }

  value(): Buffer {
    if (!this.#version.isDeletion) return this.#store.peekEncoded(this.#version);
    return new FieldWriter(Buffer.allocUnsafe(this.valueBytes)).key(1, this.#version.key).buffer;
  }
}

/** Big-endian. Buffer's own methods spend most of their time on checks. */
function writeUint64(buffer: Buffer, position: number, value: number): void {
  const high = Math.floor(value / 2 ** 32);
  for (let byte = 0; byte < 4; byte++) {
    buffer[position + 3 - byte] = high >>> (8 * byte);
    buffer[position + 7 - byte] = value >>> (8 * byte);
  }
}

/** A CRC-32C of the history up to `revision`. It does not depend on how far a sweep has got. */
export function* hashHistory(store: Store, revision: number): Work<number> {
  const { compactRevision } = store;
  const liveKeys = yield* countAt(store, { start: "", end: AFTER_ALL_KEYS }, revision);
  // Of compacted versions, etcd counts those still live; if no key is live, all that it has kept.
  const survivesTo = liveKeys > 0 ? revision : compactRevision;
  let hash = crc32c("key");
  // A call costs as much as hashing a small record, so records are gathered first.
  let gathered = new FieldWriter(Buffer.allocUnsafe(GATHERED_BYTES));
  let seen = 0;
  for (const version of store.timeline.from(0)) {
    if (version.modRevision > revision) break;
    if (++seen % SLICE === 0) yield;
    if (version.modRevision <= compactRevision && !version.isLiveAt(survivesTo)) continue;
    const record = new EtcdRecord(store, version);
    const size = record.keyBytes + record.valueBytes;
    if (gathered.position + size > gathered.buffer.length) {
      const { buffer, position } = gathered;
      hash = crc32c(buffer.subarray(0, position), hash);
      gathered = new FieldWriter(size > buffer.length ? Buffer.allocUnsafe(size) : buffer);
      yield;
    }
    record.writeKey(gathered).raw(record.value());
  }
  return crc32c(gathered.buffer.subarray(0, gathered.position), hash);
}
