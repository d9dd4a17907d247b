// The memory that holds pages: a queue of slabs, whose oldest is emptied and filled again. Fresh
// Buffers would live long enough to grow old, and V8 collects its whole heap for each 64 MiB of
// those. The price is that no view of a slab may be kept.
import { MiB } from "../base/bytes.ts";
import type { Page } from "./pages.ts";

const LARGEST_SLAB_BYTES = 4 * MiB;
const FEWEST_SLABS = 16;

export class Slab {
  readonly bytes: Buffer;
  /** Some may have moved on to another slab. */
  readonly pages: Page[] = [];
  usedBytes = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
  }

  hasRoom(size: number): boolean {
    return this.usedBytes + size <= this.bytes.length;
  }

  /** The page begins where the used bytes end. */
  admit(page: Page): void {
    page.slab = this;
    page.start = this.usedBytes;
    this.pages.push(page);
  }
}

export class PageCache {
  readonly #limitBytes: number;
  readonly #slabBytes: number;
  readonly #isOnDisk: (page: Page) => boolean;
  /** Oldest first. A slab that is still being filled is not among them. */
  readonly #full = new Set<Slab>();
  #heldBytes = 0;

  constructor(limitBytes: number, isOnDisk: (page: Page) => boolean) {
    this.#limitBytes = limitBytes;
    this.#slabBytes = Math.min(Math.floor(limitBytes / FEWEST_SLABS), LARGEST_SLAB_BYTES);
    this.#isOnDisk = isOnDisk;
  }

  /** Takes back a slab that is full, and gives one with room for at least `size` bytes. */
  exchange(full: Slab | undefined, size: number): Slab {
    if (full !== undefined) this.#full.add(full);
    const slabBytes = Math.max(size, this.#slabBytes);
    let reusable: Buffer | undefined;
    this.#heldBytes += slabBytes;
    for (const slab of this.#full) {
      if (this.#heldBytes <= this.#limitBytes) break;
      if (this.#evict(slab) && slab.bytes.length === slabBytes) reusable = slab.bytes;
    }
    return new Slab(reusable ?? Buffer.allocUnsafeSlow(slabBytes));
  }

  /** Fails while the slab holds the only copy of a page. */
  #evict(slab: Slab): boolean {
    const pages = slab.pages.filter((page) => page.slab === slab);
    if (!pages.every(this.#isOnDisk)) return false;
    for (const page of pages) page.slab = undefined;
    this.#full.delete(slab);
    this.#heldBytes -= slab.bytes.length;
    return true;
  }
}
