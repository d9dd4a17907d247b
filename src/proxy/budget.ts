import { MiB } from "../base/bytes.ts";
import type { KeyRange } from "../wire/keys.ts";

/** Something that keeps changes for slow watchers. */
export interface Holder {
  readonly bytes: number;
  /** Drops what its watchers have had their chance to take. */
  shed(): void;
}

const MAX_WATCHER_BYTES = 512 * MiB;
const WATCHER_OVERHEAD_BYTES = 512;

/** What all the proxy's watches use together. */
export class Budget {
  streams = 0;
  watchers = 0;
  /** Watches on the cluster. */
  feeds = 0;
  heldBytes = 0;
  /** Of the requests that wait for the cluster. */
  waitingBytes = 0;

  readonly #maxHeldBytes: number;
  /** Those that have gone longest without being empty come first. */
  readonly #holders = new Set<Holder>();
  #watcherBytes = 0;

  constructor(maxHeldBytes: number) {
    this.#maxHeldBytes = maxHeldBytes;
  }

  hasRoomFor(range: KeyRange): boolean {
    return this.#watcherBytes + costOf(range) <= MAX_WATCHER_BYTES;
  }

  countWatcher(range: KeyRange, change: 1 | -1): void {
    this.watchers += change;
    this.#watcherBytes += change * costOf(range);
  }

  charge(holder: Holder, bytes: number): void {
    this.heldBytes += bytes;
    if (holder.bytes > 0) this.#holders.add(holder);
    else this.#holders.delete(holder);
  }

  /** Watchers that needed what is dropped will read it from the cluster again. */
  enforce(): void {
    for (const holder of this.#holders) {
      if (this.heldBytes <= this.#maxHeldBytes) return;
      holder.shed();
    }
  }
}

function costOf({ start, end }: KeyRange): number {
  return WATCHER_OVERHEAD_BYTES + start.length + (end?.length ?? 0);
}
