// How much room the state takes, on disk and on the heap. Each member judges by its own limits,
// before it proposes a write. The alarm that it raises is an entry, and so holds for all of them.
import type { Sizes } from "./environment.ts";
import type { State } from "./state.ts";

/** Every version and lease counts for this much more than its bytes. */
const RECORD_OVERHEAD_BYTES = 64;

// Measured on Node 20, and rounded up. A version's row is outside the heap, but counts all the same.
const HEAP_PER_VERSION = 100;
const HEAP_PER_KEY = 150;
const HEAP_PER_LEASE = 700;

/** What the quota counts, and what Status reports as the size of the database. */
export function databaseSize({ backend, store, leases }: State): number {
  const records = store.timeline.length + leases.all.size;
  return backend.pages.totalBytes + records * RECORD_OVERHEAD_BYTES;
}

function heapSize({ store, leases }: State): number {
  const { timeline, index } = store;
  const versions = timeline.length * HEAP_PER_VERSION + timeline.keyBytes;
  return versions + index.liveKeys * HEAP_PER_KEY + leases.all.size * HEAP_PER_LEASE;
}

/** Why `costBytes` more would not fit, or undefined if they would. */
export function whyFull(state: State, costBytes: number, sizes: Sizes): string | undefined {
  if (databaseSize(state) + costBytes >= sizes.quotaBytes) {
    return "the database has reached --quota-backend-bytes; compact it, or raise the quota";
  }
  return heapSize(state) >= sizes.indexHeapBytes
    ? "the index has filled its share of the heap; compact, or raise Node's --max-old-space-size"
    : undefined;
}
