// What a stream and a source of changes know of each other. On a member the source is the
// WatchableStore, but nothing here or in the stream's code depends on that.
import type { Work } from "../base/work.ts";
import type { KeyRange } from "../wire/keys.ts";
import type { Batch, Change } from "./batch.ts";

/** Where the events of one or more watchers go. */
export interface Outlet {
  readonly isFull: boolean;
}

export interface Watcher<C extends Change = Change> {
  readonly range: KeyRange;
  readonly outlet: Outlet;
  /** It needs no revision before this one. While it is synced, `cursorOf` knows a later one. */
  cursor: number;
  /**
   * Takes the changes from its cursor on, until its outlet is full, and moves the cursor past
   * those that it took. Returns the number of bytes that it sent.
   */
  take(batch: Batch<C>): Work<number>;
  /** The changes that it needs are gone, and the source has dropped it. */
  onCompacted(compactRevision: number): void;
}

export interface WatchSource {
  /** The current revision, or undefined while the source cannot serve. */
  readonly revision: number | undefined;
  hasRoomFor(range: KeyRange): boolean;
  /** The watcher hears nothing before this returns. */
  add(watcher: Watcher): void;
  remove(watcher: Watcher): void;
  /** The next revision that the watcher needs: it has been given all earlier ones. */
  cursorOf(watcher: Watcher): number;
  /** The outlet was full, and has room again. */
  resume(outlet: Outlet): void;
  /** Calls `listener` once, when cursors have next moved or the source serves again. */
  afterAdvance(listener: () => void): void;
}
