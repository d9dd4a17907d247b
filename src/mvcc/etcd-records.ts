// Versions as etcd stores them, which is what its hashes and its backups are made of.
import type { Work } from "../base/work.ts";
import { nestedSize } from "../wire/protobuf.ts";
import type { FieldWriter } from "../wire/protobuf.ts";
import { NO_ROW } from "./rows.ts";
import type { Row } from "./rows.ts";
import { SLICE } from "./store.ts";
import type { Store } from "./store.ts";

/** A key is the revision, `_`, and the place in that revision. A deletion's ends in `t`. */
export const REVISION_BYTES = 17;
export const SEPARATOR: number = "_".charCodeAt(0);
export const DELETION_MARK: number = "t".charCodeAt(0);

/** Part of the history, oldest first. A record is known by its position, and needs no object. */
export class EtcdRecords {
  length = 0;
  readonly #store: Store;
  readonly #rows: Int32Array;

  private constructor(store: Store) {
    this.#store = store;
    this.#rows = new Int32Array(store.timeline.length);
  }

  /** The wanted versions up to `revision`. A pin must keep them for as long as they are read. */
  static *select(
    store: Store,
    revision: number,
    isWanted: (row: Row) => boolean,
  ): Work<EtcdRecords> {
    const records = new EtcdRecords(store);
    let seen = 0;
    for (const first of store.timeline.firstRows()) {
      if (store.rows.modRevision(first) > revision) break;
      seen += records.#addPage(first, revision, isWanted);
      if (seen < 4 * SLICE) continue;
      seen = 0;
      yield;
    }
    return records;
  }

  /** Returns the number of versions that it looked at. */
  #addPage(first: Row, revision: number, isWanted: (row: Row) => boolean): number {
    const { rows } = this.#store;
    let seen = 0;
    for (let row = first; row !== NO_ROW; row = rows.neighbour(row), seen++) {
      if (rows.modRevision(row) <= revision && isWanted(row)) this.#rows[this.length++] = row;
    }
    return seen;
  }

  keyBytes(position: number): number {
    return REVISION_BYTES + Number(this.#store.rows.isDeletion(this.#rows[position]!));
  }

  valueBytes(position: number): number {
    const { rows } = this.#store;
    const row = this.#rows[position]!;
    return rows.isDeletion(row) ? nestedSize(rows.key(row).length) : rows.length(row);
  }

  writeKey(position: number, writer: FieldWriter): void {
    const { rows } = this.#store;
    const row = this.#rows[position]!;
    writeUint64(writer, rows.modRevision(row));
    writer.buffer[writer.position++] = SEPARATOR;
    writeUint64(writer, rows.sub(row));
    if (rows.isDeletion(row)) writer.buffer[writer.position++] = DELETION_MARK;
  }

  writeValue(position: number, writer: FieldWriter): void {
    const { rows } = this.#store;
    const row = this.#rows[position]!;
    if (rows.isDeletion(row)) writer.key(1, rows.key(row));
    else writer.raw(this.#store.peekEncoded(row));
  }
}

/** Big-endian. Buffer's own methods spend most of their time on checks. */
function writeUint64(writer: FieldWriter, value: number): void {
  const { buffer, position } = writer;
  const high = Math.floor(value / 2 ** 32);
  for (let byte = 0; byte < 4; byte++) {
    buffer[position + 3 - byte] = high >>> (8 * byte);
    buffer[position + 7 - byte] = value >>> (8 * byte);
  }
  writer.position += 8;
}
