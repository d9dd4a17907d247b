import type { Work } from "../base/work.ts";
import type { Version } from "../mvcc/version.ts";
import type { KeyRange } from "../wire/keys.ts";
import type { Batch } from "./batch.ts";
import type { Outlet, Watcher } from "./watcher.ts";

/** Both are called in the midst of delivery: they must be quick, and must not change the store. */
export interface Subscriber {
  /** The version's value can be read during the call, and maybe not later. */
  onChange(version: Version, endsRevision: boolean): void;
  /** The changes that were due next are gone. Nothing follows this. */
  onCompacted(compactRevision: number): void;
}

const NEVER_FULL: Outlet = { isFull: false };

/** A watcher inside the server. Nothing is encoded for it. */
export class Subscription implements Watcher<Version> {
  readonly range: KeyRange;
  readonly outlet = NEVER_FULL;
  cursor: number;
  isCanceled = false;

  readonly #subscriber: Subscriber;

  constructor(range: KeyRange, fromRevision: number, subscriber: Subscriber) {
    this.range = range;
    this.cursor = fromRevision;
    this.#subscriber = subscriber;
  }

  // A pause could fall inside a revision, which a cursor cannot express.
  // oxlint-disable-next-line require-yield
  *take(batch: Batch<Version>): Work<number> {
    const { changes } = batch;
    for (let next = batch.positionOf(this.cursor); next < changes.length && !this.isCanceled;) {
      const change = changes[next]!;
      const cursor = batch.cursorAt(++next);
      this.#subscriber.onChange(change, cursor > change.modRevision);
      this.cursor = cursor;
    }
    return 0;
  }

  onCompacted(compactRevision: number): void {
    this.#subscriber.onCompacted(compactRevision);
  }
}
