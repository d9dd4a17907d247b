// A multi-version store: no write overwrites anything.
//
// Each request that changes keys makes one new revision, and adds a version to each of them.
//
//   revision        2       3       4        5
//   key "a"       put x           delete   put z
//   key "b"               put y   delete
//
// A read at revision 3 finds a=x and b=y, whatever has happened since. So reads need no locks,
// long ones can run in slices between writes, and a watcher is only a place in this history.
// Compacting at 4 gives up the revisions before it, and with them x and y.
//
// Each version is held once, and found in two ways: by key and by revision. Only the order by
// revision is on disk; the index by key is rebuilt from it.
//
// Read in this order:
//
// 1. version.ts, and this file: a put, a delete and a compaction.
// 2. key-index.ts, timeline.ts: the two ways to a version.
// 3. range.ts: a read at any revision.
// 4. txn.ts, compare.ts: a request that happens whole or not at all.
// 5. rows.ts, ranked-tree.ts, results.ts: what makes it fast. The ideas above do not need them.
import type { Backend } from "../backend/backend.ts";
import type { Page } from "../backend/pages.ts";
import type { Work } from "../base/work.ts";
import { etcdError } from "../wire/errors.ts";
import { readKeyValue } from "../wire/key-value.ts";
import type { KeyFacts } from "../wire/key-value.ts";
import type { Key } from "../wire/keys.ts";
import { FieldReader, NO_BYTES } from "../wire/protobuf.ts";
import { KeyIndex } from "./key-index.ts";
import { NO_ROW, Rows } from "./rows.ts";
import type { Row } from "./rows.ts";
import { Timeline } from "./timeline.ts";
import type { Version } from "./version.ts";

/** What the store needs of leases. */
export interface LeaseBook {
  has(lease: bigint): boolean;
  attach(lease: bigint, key: Key): void;
  detach(lease: bigint, key: Key): void;
}

/** The work of one slice, in versions. */
export const SLICE = 2048;
/** The work of one slice, in bytes that are copied or hashed. */
export const SLICE_BYTES = 1024 * 1024;

const NEVER_COMPACTED = -1;

export class Store {
  readonly rows = new Rows();
  readonly index: KeyIndex;
  readonly timeline: Timeline;
  readonly leases: LeaseBook;
  /** Garbage has been removed up to this compaction. */
  sweptRevision = NEVER_COMPACTED;

  readonly #backend: Backend;
  #revision = 1;
  #compactRevision = NEVER_COMPACTED;
  /** The number of changes made so far towards the next revision. */
  #pendingChanges = 0;
  readonly #pins = new Set<{ readonly revision: number }>();

  constructor(backend: Backend, leases: LeaseBook) {
    this.#backend = backend;
    this.index = new KeyIndex(this.rows);
    this.timeline = new Timeline(backend, this.rows);
    this.leases = leases;
  }

  /** Loads the backend, and builds the index from its pages. */
  async load(): Promise<void> {
    const addToIndex = (row: Row): void => this.#addToIndex(row);
    await this.#backend.load((page: Page, content) =>
      this.timeline.adopt(page, content, addToIndex),
    );
    this.#compactRevision = this.#backend.table<number>("mvcc").get("compacted") ?? NEVER_COMPACTED;
    this.#revision = Math.max(1, this.timeline.lastRevision, this.#compactRevision);
  }

  /** The last revision that is whole. Readers and watchers see nothing later. */
  get revision(): number {
    return this.#revision;
  }

  /** The revision that the writer sees, which includes its own changes. */
  get writerRevision(): number {
    return this.#pendingChanges === 0 ? this.#revision : this.#revision + 1;
  }

  /** The oldest revision that can be read or watched, or -1 before any compaction. */
  get compactRevision(): number {
    return this.#compactRevision;
  }

  /** Returns the version that it replaces. */
  put(key: Key, value: Buffer, lease: bigint): Version | undefined {
    const modRevision = this.#revision + 1;
    const previous = this.index.at(key, modRevision);
    const createRevision = previous?.createRevision ?? modRevision;
    const version = (previous?.version ?? 0) + 1;
    this.#change({ key, createRevision, modRevision, version, lease }, value);
    return previous;
  }

  /** The key must exist. */
  delete(key: Key): void {
    const modRevision = this.#revision + 1;
    this.#change({ key, createRevision: 0, modRevision, version: 0, lease: 0n }, NO_BYTES);
  }

  /** Makes one revision of the changes since the last call, if there were any. */
  commit(): void {
    this.#revision = this.writerRevision;
    this.#pendingChanges = 0;
  }

  /** A copy of a version's encoded `KeyValue`. */
  encoded(version: Version): Buffer {
    const encoded = Buffer.allocUnsafe(version.length);
    this.copyEncoded(this.rows.of(version), encoded, 0);
    return encoded;
  }

  /** Like `encoded`, for a pass over the whole history. It is a view: use it at once. */
  peekEncoded(row: Row): Buffer {
    const { rows } = this;
    return this.#backend.pages.peek(rows.page(row), rows.offset(row), rows.length(row));
  }

  /** Like `encoded`, straight into `target`. Returns the number of bytes. */
  copyEncoded(row: Row, target: Buffer, position: number): number {
    const { rows } = this;
    const length = rows.length(row);
    this.#backend.pages.copy(rows.page(row), rows.offset(row), length, target, position);
    return length;
  }

  value(version: Version): Buffer {
    return readKeyValue(new FieldReader(this.encoded(version)), version.length).value;
  }

  /** Throws unless `revision` can be read by someone who sees the store at `current`. */
  checkReadable(revision: number, current = this.#revision): void {
    if (revision > current) throw etcdError("futureRevision");
    if (revision < this.#compactRevision) throw etcdError("compacted");
  }

  /** Takes effect at once, and alike on every member. `sweep` frees the space later. */
  compact(revision: number): void {
    if (revision <= this.#compactRevision) throw etcdError("compacted");
    this.checkReadable(revision);
    this.setCompactRevision(revision);
  }

  /** Unchecked, for a restore. If it is past the last version, the next `load` starts from it. */
  setCompactRevision(revision: number): void {
    this.#compactRevision = revision;
    this.#backend.table<number>("mvcc").set("compacted", revision);
  }

  /** Keeps every version that can be read now, until the returned function is called. */
  pin(): () => void {
    const pin = { revision: this.#compactRevision };
    this.#pins.add(pin);
    return () => void this.#pins.delete(pin);
  }

  /** The latest compaction whose garbage no pin holds. */
  get sweepableRevision(): number {
    // Pins are in the order that they were taken, so the first is the oldest.
    for (const pin of this.#pins) return pin.revision;
    return this.#compactRevision;
  }

  *sweep(): Work<void> {
    const revision = this.sweepableRevision;
    let effort = 0;
    for (const garbage of this.timeline.sweep(revision, (row) => this.index.forget(row))) {
      effort += garbage === 0 ? 1 : 32 + garbage;
      if (effort < SLICE) continue;
      effort = 0;
      yield;
    }
    this.sweptRevision = revision;
  }

  #change(facts: KeyFacts, value: Buffer): void {
    this.#addToIndex(this.timeline.append(facts, value, this.#pendingChanges++));
  }

  #addToIndex(row: Row): void {
    const { rows } = this;
    const previous = this.index.add(row);
    const oldLease = previous === NO_ROW ? 0n : rows.lease(previous);
    const newLease = rows.lease(row);
    if (oldLease !== 0n) this.leases.detach(oldLease, rows.key(row));
    if (newLease !== 0n) this.leases.attach(newLease, rows.key(row));
  }
}
