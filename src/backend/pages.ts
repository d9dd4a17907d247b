import { FieldWriter } from "../wire/protobuf.ts";
import { DamageError } from "./database.ts";
import type { Database } from "./database.ts";
import { PageCache } from "./page-cache.ts";
import type { Slab } from "./page-cache.ts";
import { PAGE, checksumOf, contentOf } from "./records.ts";
import type { RecordBatch, Slot } from "./records.ts";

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
  /** Undefined while the page is only on disk. */
  slab: Slab | undefined;
  /** Within the slab. */
  start = 0;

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
 * a Buffer every time; a page shares both among dozens.
 */
export class Pages {
  /** The size of all pages together. */
  totalBytes = 0;
  /** Bytes that have changed since the last batch was taken. */
  unwrittenBytes = 0;
  /** The old content of the pages that were replaced since the last batch was taken. */
  replacedBytes = 0;
  /** The page that `append` last wrote to, while it can take more. */
  open: Page | undefined;

  readonly #database: Database;
  readonly #pageBytes: number;
  readonly #cache: PageCache;
  readonly #onAppended: (bytes: Buffer) => void;
  #unreportedBytes = 0;
  #nextNumber = 0;
  /** The open page must be the last in its slab, so pages that are read go to another. */
  #appending: Slab | undefined;
  #reading: Slab | undefined;
  #unwritten = new Set<Page>();
  #beingWritten = new Set<Page>();
  #peeked: { readonly page: Page; readonly content: Buffer } | undefined;

  constructor(
    database: Database,
    { pageBytes, cacheBytes }: PageOptions,
    onAppended: (bytes: Buffer) => void,
  ) {
    const isOnDisk = (page: Page): boolean =>
      !this.#unwritten.has(page) && !this.#beingWritten.has(page);
    this.#database = database;
    this.#pageBytes = pageBytes;
    this.#onAppended = onAppended;
    this.#cache = new PageCache(cacheBytes, isOnDisk);
  }

  get hasChanges(): boolean {
    return this.#unwritten.size > 0;
  }

  /** Takes in a page that was found on disk. */
  adopt(key: Buffer, checksum: number, size: number): Page {
    const page = new Page(key.readUIntBE(1, 6));
    page.checksum = checksum;
    this.#nextNumber = page.number + 1;
    this.#resize(page, size);
    return page;
  }

  /** Adds `size` bytes to the end of `open`, for the caller to fill at once. */
  append(size: number): FieldWriter {
    if (this.#appending?.hasRoom(size) !== true) {
      this.reportAppended();
      this.#appending = this.#cache.exchange(this.#appending, size);
      this.open = undefined;
    }
    const slab = this.#appending;
    if (this.open === undefined || this.open.size >= this.#pageBytes) {
      slab.admit((this.open = new Page(this.#nextNumber++)));
    }
    const writer = new FieldWriter(slab.bytes, slab.usedBytes);
    slab.usedBytes += size;
    this.#resize(this.open, this.open.size + size);
    this.#unwritten.add(this.open);
    this.unwrittenBytes += size;
    this.#unreportedBytes += size;
    return writer;
  }

  /** Shows `onAppended` all that it has not seen. One call for many items costs far less. */
  reportAppended(): void {
    if (this.#unreportedBytes === 0) return;
    const { bytes, usedBytes } = this.#appending!;
    this.#onAppended(bytes.subarray(usedBytes - this.#unreportedBytes, usedBytes));
    this.#unreportedBytes = 0;
  }

  /** Copies a part of the page to `target`. */
  copy(page: Page, offset: number, length: number, target: Buffer, position: number): void {
    const { bytes } = page.slab ?? this.#keep(page, this.#read(page));
    bytes.copy(target, position, page.start + offset, page.start + offset + length);
  }

  /**
   * For a pass over all pages, which would push the useful ones out of the cache. The view must be
   * used up before any page is next copied or changed.
   */
  peek(page: Page, offset = 0, length: number = page.size): Buffer {
    const { slab, start } = page;
    if (slab !== undefined) return slab.bytes.subarray(start + offset, start + offset + length);
    if (this.#peeked?.page !== page) this.#peeked = { page, content: this.#read(page) };
    return this.#peeked.content.subarray(offset, offset + length);
  }

  /** Gives the page new content. An empty page is deleted. */
  replace(page: Page, content: Buffer): void {
    if (page === this.open) this.open = undefined;
    this.#peeked = page.slab = undefined;
    this.replacedBytes += page.size;
    this.#resize(page, content.length);
    this.#unwritten.add(page);
    this.unwrittenBytes += content.length;
    if (content.length > 0) this.#keep(page, content);
  }

  /** The pages stay in memory until `written` is called. */
  writeTo(batch: RecordBatch): void {
    for (const page of this.#unwritten)
      batch.write(page, keyOf(page), page.slab && this.peek(page));
    this.#beingWritten = this.#unwritten;
    this.#unwritten = new Set();
    this.unwrittenBytes = this.replacedBytes = 0;
  }

  written(): void {
    this.#beingWritten.clear();
  }

  #keep(page: Page, content: Buffer): Slab {
    if (this.#reading?.hasRoom(content.length) !== true) {
      this.#reading = this.#cache.exchange(this.#reading, content.length);
    }
    const slab = this.#reading;
    slab.admit(page);
    slab.usedBytes += content.copy(slab.bytes, page.start);
    return slab;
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
}
