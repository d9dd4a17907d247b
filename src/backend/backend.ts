// The state on disk: pages for the history of keys, and tables for everything else. Changes are
// made in memory, and `flush` writes all of them with the applied index in one atomic batch. A
// crash therefore goes back to the end of some entry, and the Raft log replays the rest.
import { crc32 } from "node:zlib";
import { MiB } from "../base/bytes.ts";
import { invariant } from "../base/invariant.ts";
import type { Checkpoint } from "../raft/types.ts";
import type { Database, Pair } from "./database.ts";
import { Pages } from "./pages.ts";
import type { Page, PageOptions } from "./pages.ts";
import { Audit, CONDEMNED_KEY, PAGE, ROW, RecordBatch, checksumOf } from "./records.ts";
import type { Summary } from "./records.ts";
import { Table } from "./table.ts";

const LEAST_RECLAIM_BYTES = 8 * MiB;

export class Backend {
  readonly pages: Pages;
  /** Old values that a reclaim would free. A page counts from the flush that replaces it. */
  staleBytes = 0;

  readonly #database: Database;
  readonly #pageBytes: number;
  readonly #tables = new Map<string, Table<unknown>>();
  #summary: Summary | undefined;
  #digest = 0;
  #isFlushing = false;
  #reclaims = 0;
  #unwrittenRowBytes = 0;

  /** Empty, until `load` reads what the database holds. */
  constructor(database: Database, options: PageOptions) {
    this.#database = database;
    this.#pageBytes = options.pageBytes;
    this.pages = new Pages(database, options, (bytes) => this.#addToDigest(bytes));
  }

  /** Reads and verifies every record. What `onPage` saw counts only if this succeeds. */
  async load(onPage: (page: Page, content: Buffer) => void): Promise<void> {
    const audit = new Audit();
    for await (const pairs of this.#database.scan()) {
      for (const pair of pairs) {
        const [key, value] = pair;
        const content = audit.check(pair);
        if (key[0] === PAGE) {
          onPage(this.pages.adopt(key, checksumOf(value), content.length), content);
        } else if (key[0] === ROW) {
          const [name, row] = Table.parseKey(key);
          this.table(name).adopt(row, checksumOf(value), content);
        }
      }
    }
    this.#summary = audit.finish();
    this.#digest = this.#summary.digest;
    this.staleBytes = Math.max(0, this.#database.leastSizeBytes - this.pages.totalBytes);
  }

  /** The last entry whose changes are safely on disk. */
  get durable(): Checkpoint {
    invariant(this.#summary !== undefined, "the backend was loaded or flushed");
    return this.#summary.applied;
  }

  /** Chains every change that entries have made. */
  get digest(): number {
    this.pages.reportAppended();
    return this.#digest;
  }

  get unwrittenBytes(): number {
    return this.pages.unwrittenBytes + this.#unwrittenRowBytes;
  }

  get hasChanges(): boolean {
    return this.pages.hasChanges || this.#unwrittenRowBytes > 0;
  }

  /** Each name has one owner, who knows the type of its values. */
  table<Value>(name: string): Table<Value> {
    let table = this.#tables.get(name);
    if (table === undefined) {
      table = new Table(name, (change) => {
        this.#unwrittenRowBytes += change.length;
        this.#countIfLarge(change.length);
        this.pages.reportAppended();
        this.#addToDigest(change);
      });
      this.#tables.set(name, table);
    }
    return table as Table<Value>;
  }

  /** Call it only between entries. Changes made after the call go in the next batch. */
  async flush(applied: Checkpoint): Promise<void> {
    invariant(!this.#isFlushing, "one batch is in flight at a time");
    this.#isFlushing = true;
    const batch = new RecordBatch(this.#database.batch(), this.#summary?.checksums ?? 0);
    this.staleBytes += this.pages.replacedBytes;
    this.#countIfLarge(applied.configuration.context.length);
    this.pages.writeTo(batch);
    for (const table of this.#tables.values()) table.writeTo(batch);
    this.#unwrittenRowBytes = 0;
    this.#summary = await batch.commit(applied, this.digest);
    this.pages.written();
    this.#isFlushing = false;
  }

  /** Makes every later `load` fail with this reason. Nothing else may write from now on. */
  condemn(reason: string): Promise<void> {
    const batch = this.#database.batch();
    batch.put(CONDEMNED_KEY, Buffer.from(reason));
    return batch.commit();
  }

  /** Every record as of the last flush, lent for one step. It never finishes a damaged copy. */
  async *export(): AsyncIterable<readonly Pair[]> {
    const audit = new Audit();
    for await (const pairs of this.#database.scan()) {
      for (const pair of pairs) audit.check(pair);
      yield pairs;
    }
    audit.finish();
  }

  /** Fills an empty database with what `export` gave, and tells which entry that state ends at. */
  static async import(
    target: Database,
    source: AsyncIterable<readonly Pair[]>,
  ): Promise<Checkpoint> {
    const audit = new Audit();
    for await (const pairs of source) {
      for (const pair of pairs) audit.check(pair);
      const batch = target.batch();
      for (const [key, value] of pairs) batch.put(key, value);
      await batch.commit();
    }
    return audit.finish().applied;
  }

  /** Reclaiming rewrites what is live, so it waits for enough stale bytes to pay for that. */
  get isWorthReclaiming(): boolean {
    const enoughBytes = Math.max(LEAST_RECLAIM_BYTES, this.pages.totalBytes / 2);
    return this.#reclaims === 0 && this.staleBytes > enoughBytes;
  }

  /** Shrinks the files, in the background of all other work. */
  async reclaim(): Promise<void> {
    this.staleBytes = 0;
    this.#reclaims++;
    await this.#database.reclaim().finally(() => this.#reclaims--);
  }

  close(): Promise<void> {
    return this.#database.close();
  }

  /** A record as large as a page is stored like one, and only a reclaim frees its old values. */
  #countIfLarge(recordBytes: number): void {
    if (recordBytes >= this.#pageBytes) this.staleBytes += recordBytes;
  }

  #addToDigest(change: Buffer | string): void {
    this.#digest = crc32(change, this.#digest);
  }
}
