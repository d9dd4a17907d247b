// LevelDB writes each byte to its log, then to a table, and again whenever it merges tables. So
// large values are written once, to files of their own, and LevelDB holds only their places (Lu
// and others, "WiscKey"). A value is synced before its place is: a crash may leave bytes that
// nothing points to, but never a place without its bytes.
import { KiB } from "../base/bytes.ts";
import { deferred } from "../base/deferred.ts";
import { DamageError } from "./database.ts";
import type { Batch, Database, OrderedMap, Pair } from "./database.ts";
import { Gathering } from "./gathering.ts";
import { isPlace, packInline, packPlace, unpackStored } from "./places.ts";
import type { Place, ValueFiles } from "./value-files.ts";
import { ValueReader } from "./value-reader.ts";
import type { Located } from "./value-reader.ts";

/** The size of a full page. One that still grows is rewritten often, which suits LevelDB better. */
const LARGE_BYTES = 8 * KiB;
/** `reclaim` leaves a file alone if this share of a full one is in use. */
const DENSE_SHARE = 0.9;

type Placed = readonly [key: Buffer, place: Place];

export class SplitDatabase implements Database {
  readonly #map: OrderedMap;
  readonly #files: ValueFiles;
  /** The ends of the scans that are under way. */
  readonly #scans = new Set<Promise<void>>();
  readonly #closing = deferred();
  /** Resolves with the error, once any write has failed. */
  #lastWrite: Promise<Error | undefined> = Promise.resolve(undefined);
  #lastReclaim: Promise<void> = Promise.resolve();
  #isReclaimWaiting = false;
  #isClosing = false;

  constructor(map: OrderedMap, files: ValueFiles) {
    this.#map = map;
    this.#files = files;
  }

  get leastSizeBytes(): number {
    return this.#files.sizeBytes;
  }

  get(key: Buffer): Buffer | undefined {
    const where = this.#locate(key);
    return isPlace(where) ? this.#files.readNow(where) : where;
  }

  batch(): Batch {
    const batch = this.#unorderedBatch();
    return { ...batch, commit: () => this.#inOrder(() => batch.commit()) };
  }

  async *scan(): AsyncIterable<readonly Pair[]> {
    const end = deferred();
    this.#scans.add(end.promise);
    try {
      const reader = new ValueReader(this.#files);
      for await (const records of this.#records()) yield* reader.read(records);
    } finally {
      this.#scans.delete(end.promise);
      end.resolve();
    }
  }

  /** One at a time: each holds one of Node's few I/O threads, which the Raft log needs too. */
  reclaim(): Promise<void> {
    if (this.#isReclaimWaiting) return this.#lastReclaim;
    this.#isReclaimWaiting = true;
    this.#lastReclaim = this.#lastReclaim.then(async () => {
      this.#isReclaimWaiting = false;
      if (!this.#isClosing) await this.#emptySparseFiles();
      if (!this.#isClosing) await this.#map.reclaim();
    });
    return this.#lastReclaim;
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    this.#closing.resolve();
    await Promise.allSettled([this.#lastReclaim]);
    await this.#lastWrite;
    await this.#map.close();
    await this.#files.close();
  }

  #unorderedBatch(): Batch {
    const batch = this.#map.batch();
    const gathering = new Gathering();
    const large: [key: Buffer, start: number, length: number][] = [];
    return {
      put(key, value) {
        if (value.length < LARGE_BYTES) return batch.put(key, packInline(value));
        large.push([Buffer.from(key), gathering.length, value.length]);
        gathering.add(value);
      },
      delete: (key) => batch.delete(key),
      commit: async () => {
        if (large.length > 0) {
          const { file, offset } = await gathering.spend((chunks) => this.#files.append(chunks));
          for (const [key, start, length] of large) {
            batch.put(key, packPlace({ file, offset: offset + start, length }));
          }
        }
        await batch.commit();
      },
    };
  }

  /** A failed write may be visible and yet not durable, so nothing may build on it. */
  #inOrder<Result>(write: () => Promise<Result>): Promise<Result> {
    const written = this.#lastWrite.then((failure) =>
      failure === undefined ? write() : Promise.reject(failure),
    );
    this.#lastWrite = written.then(
      () => undefined,
      // Damage is met while reading, and the member must live to repair it.
      (error: Error) => (error instanceof DamageError ? undefined : error),
    );
    return written;
  }

  #locate(key: Buffer): Buffer | Place | undefined {
    const stored = this.#map.get(key);
    return stored && unpackStored(stored);
  }

  async *#records(): AsyncIterable<Located[]> {
    for await (const pairs of this.#map.scan()) {
      yield pairs.map(([key, stored]) => [key, unpackStored(stored)]);
    }
  }

  /** Each file goes as soon as it is empty, so this needs little room on the disk. */
  async #emptySparseFiles(): Promise<void> {
    const liveBytes = await this.#findSparseFiles();
    await this.#removeEmpty(liveBytes);
    const isLeaving = (where: Buffer | Place | undefined): where is Place =>
      isPlace(where) && liveBytes.has(where.file);
    const reader = new ValueReader(this.#files);
    for await (const records of this.#records()) {
      if (this.#isClosing || liveBytes.size === 0) return;
      const leaving = records.filter((record): record is Placed => isLeaving(record[1]));
      for await (const pairs of reader.read([...leaving])) {
        if (this.#isClosing) return;
        // Those files are sealed, so a key that still points into one has not changed.
        await this.#inOrder(() =>
          this.#rewrite(pairs.filter(([key]) => isLeaving(this.#locate(key)))),
        );
        for (const [, { file, length }] of leaving.splice(0, pairs.length)) {
          liveBytes.set(file, liveBytes.get(file)! - length);
        }
        await this.#removeEmpty(liveBytes);
      }
    }
    // The last values of these were replaced meanwhile.
    await this.#remove([...liveBytes.keys()]);
  }

  /** Seals the files, and tells how many bytes are in use in each that is worth emptying. */
  async #findSparseFiles(): Promise<Map<number, number>> {
    const files = this.#files;
    const liveBytes = new Map((await this.#inOrder(() => files.seal())).map((file) => [file, 0]));
    for await (const records of this.#records()) {
      for (const [, where] of records) {
        if (!isPlace(where) || !liveBytes.has(where.file)) continue;
        liveBytes.set(where.file, liveBytes.get(where.file)! + where.length);
      }
    }
    const isSparse = ([file, bytes]: [number, number]): boolean =>
      bytes < DENSE_SHARE * Math.max(files.fullBytes, files.sizeOf(file));
    return new Map([...liveBytes].filter(isSparse));
  }

  #rewrite(pairs: readonly Pair[]): Promise<void> {
    const batch = this.#unorderedBatch();
    for (const [key, value] of pairs) batch.put(key, value);
    return batch.commit();
  }

  #removeEmpty(liveBytes: Map<number, number>): Promise<void> {
    const empty = [...liveBytes.keys()].filter((file) => liveBytes.get(file) === 0);
    for (const file of empty) liveBytes.delete(file);
    return this.#remove(empty);
  }

  /** It waits for the scans that may need the files, and for the sync of the write that freed them. */
  async #remove(files: readonly number[]): Promise<void> {
    if (files.length === 0) return;
    if (this.#scans.size > 0) await Promise.race([Promise.all(this.#scans), this.#closing.promise]);
    for (const file of files) {
      if (!this.#isClosing) await this.#inOrder(() => this.#files.remove(file));
    }
  }
}
