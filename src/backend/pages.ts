import { FieldWriter } from "../wire/protobuf.ts";
import { DamageError } from "./database.ts";
import type { Database } from "./database.ts";
import { PAGE, checksumOf, contentOf } from "./records.ts";
import type { RecordBatch, Slot } from "./records.ts";

const SLAB_BYTES = 256 * 1024;

export interface PageOptions {
  /** A page takes no more items once it has this size. */
  readonly pageBytes: number;
  readonly cacheBytes: number;
}

/** A run of items that were appended one after another, stored as one record. */
export class Page implements Slot {
  readonly number: number;
  size = 0;
  checksum = 0;
  /** Undefined while the page is only on disk. It may be longer than `size`. */
  bytes: Buffer | undefined;

  constructor(number: number) {
    this.number = number;
  }
}

function keyOf(page: Page): Buffer {
  const key = Buffer.allocUnsafe(7);
  key[0] = PAGE;
  key.writeUIntBE(page.number, 1, 6);
  return key;
}

/**
 * An append-only heap of bytes behind a cache. A record for each item would cost a LevelDB put and
 * a Buffer every time; a page shares both among dozens. Bytes never change in place, so a view of
 * them stays valid for good.
 */
export class Pages {
  /** The size of all pages together. */
  totalBytes = 0;
  /** Bytes that have changed since the last batch was taken. */
  unwrittenBytes = 0;
  /** The old content of replaced pages, which the database holds until it is told to reclaim it. */
  staleBytes = 0;
  /** The page that `append` last wrote to, while it can take more. */
  open: Page | undefined;

  readonly #database: Database;
  readonly #options: PageOptions;
  #nextNumber = 0;
  #slab: Buffer = Buffer.alloc(0);
  #unwritten = new Set<Page>();
  #beingWritten = new Set<Page>();
  // First in, first out. Neighbours share a slab, which is freed only when all of them have left.
  readonly #cached = new Set<Page>();
  #cachedBytes = 0;
  #peeked: { readonly page: Page; readonly content: Buffer } | undefined;

  constructor(database: Database, options: PageOptions) {
    this.#database = database;
    this.#options = options;
  }

  get hasChanges(): boolean {
    return this.#unwritten.size > 0;
  }

  /** Takes in a page that was found on disk. */
  adopt(key: Buffer, checksum: number, content: Buffer): Page {
    const page = new Page(key.readUIntBE(1, 6));
    page.checksum = checksum;
    this.#nextNumber = page.number + 1;
    this.#resize(page, content.length);
    this.#cache(page, content);
    return page;
  }

  /** Adds `size` bytes to the end of `open`, for the caller to fill at once. */
  append(size: number): FieldWriter {
    let page = this.open;
    if (page === undefined || page.size >= this.#options.pageBytes || !fits(page, size)) {
      page = this.#startPage(size);
    }
    const writer = new FieldWriter(this.bytesOf(page), page.size);
    this.#resize(page, page.size + size);
    this.#unwritten.add(page);
    this.unwrittenBytes += size;
    return writer;
  }

  bytesOf(page: Page): Buffer {
    if (page.bytes !== undefined) return page.bytes;
    const content = this.#read(page);
    this.#cache(page, content);
    return content;
  }

  /** Like `bytesOf`, for a pass over all pages, which would push the useful ones out of the cache. */
  peek(page: Page): Buffer {
    if (page.bytes !== undefined) return page.bytes;
    if (this.#peeked?.page !== page) this.#peeked = { page, content: this.#read(page) };
    return this.#peeked.content;
  }

  /** Gives the page new content. An empty page is deleted. */
  replace(page: Page, content: Buffer): void {
    if (page === this.open) this.#closePage();
    this.#evict(page);
    this.#peeked = undefined;
    this.staleBytes += page.size;
    this.#resize(page, content.length);
    this.#unwritten.add(page);
    this.unwrittenBytes += content.length;
    if (content.length > 0) this.#cache(page, content);
  }

  /** The pages stay in memory until `written` is called. */
  writeTo(batch: RecordBatch): void {
    for (const page of this.#unwritten) {
      batch.write(page, keyOf(page), page.bytes?.subarray(0, page.size));
    }
    this.#beingWritten = this.#unwritten;
    this.#unwritten = new Set();
    this.unwrittenBytes = 0;
  }

  written(): void {
    this.#beingWritten.clear();
  }

  #startPage(firstSize: number): Page {
    this.#closePage();
    if (this.#slab.length < firstSize) {
      // A whole number of items this size, so that large ones leave little unused.
      this.#slab = Buffer.allocUnsafeSlow(Math.ceil(SLAB_BYTES / firstSize) * firstSize + 64);
    }
    const page = new Page(this.#nextNumber++);
    page.bytes = this.#slab;
    return (this.open = page);
  }

  #closePage(): void {
    const page = this.open;
    if (page === undefined) return;
    this.open = undefined;
    this.#cache(page, this.#slab);
    this.#slab = this.#slab.subarray(page.size);
  }

  #read(page: Page): Buffer {
    const key = keyOf(page);
    const value = this.#database.get(key);
    if (value === undefined) throw new DamageError(`page ${page.number} is missing`);
    const content = contentOf([key, value]);
    if (checksumOf(value) !== page.checksum) throw new DamageError(`page ${page.number} is stale`);
    return content;
  }

  #resize(page: Page, size: number): void {
    this.totalBytes += size - page.size;
    page.size = size;
  }

  #cache(page: Page, bytes: Buffer): void {
    if (this.#cachedBytes > this.#options.cacheBytes) this.#shrinkCache();
    page.bytes = bytes;
    this.#cached.add(page);
    this.#cachedBytes += page.size;
  }

  #shrinkCache(): void {
    // Many at a time, because finding the oldest member of a Set is not free.
    const target = this.#options.cacheBytes * (15 / 16);
    for (const page of this.#cached) {
      if (this.#cachedBytes <= target) return;
      if (!this.#unwritten.has(page) && !this.#beingWritten.has(page)) this.#evict(page);
    }
  }

  #evict(page: Page): void {
    if (this.#cached.delete(page)) this.#cachedBytes -= page.size;
    page.bytes = undefined;
  }
}

function fits(page: Page, size: number): boolean {
  return page.size + size <= (page.bytes?.length ?? 0);
}
