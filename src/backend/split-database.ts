// LevelDB writes each byte to its log, then to a table, and again whenever it merges tables. So
// large values are written once, to files of their own, and LevelDB holds only their places (Lu
// and others, "WiscKey"). A value is synced before its place is: a crash may leave bytes that
// nothing points to, but never a place without its bytes.
import { KiB } from "../base/bytes.ts";
import type { Batch, Database, OrderedMap, Pair } from "./database.ts";
import { Gathering } from "./gathering.ts";
import { SPAN_BYTES, inRuns, packInline, packPlace, unpackStored } from "./places.ts";
import type { Located, Run } from "./places.ts";
import type { Place, ValueFiles } from "./value-files.ts";

/** The size of a full page. One that still grows is rewritten often, which suits LevelDB better. */
const LARGE_BYTES = 8 * KiB;
/** `reclaim` leaves a file alone if this share of a full one is in use. */
const DENSE_SHARE = 0.9;

type Placed = readonly [key: Buffer, place: Place];

/** The disk fills one while the reader works on the other. */
const twoRooms = (): Buffer[] => [0, 1].map(() => Buffer.allocUnsafeSlow(SPAN_BYTES));

export class SplitDatabase implements Database {
  readonly #map: OrderedMap;
  readonly #files: ValueFiles;
  /** Emptied files, which the scans that are under way may still need. */
  readonly #emptied = new Set<number>();
  #scans = 0;
  #lastWrite: Promise<unknown> = Promise.resolve();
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
    return where === undefined || Buffer.isBuffer(where) ? where : this.#files.readNow(where);
  }

  batch(): Batch {
    const batch = this.#unorderedBatch();
    return { ...batch, commit: () => this.#inOrder(() => batch.commit()) };
  }

  async *scan(): AsyncIterable<readonly Pair[]> {
    const rooms = twoRooms();
    this.#scans++;
    try {
      for await (const records of this.#records()) yield* this.#read(records, rooms);
    } finally {
      this.#scans--;
      await this.#removeEmptied();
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

  #inOrder<Result>(write: () => Promise<Result>): Promise<Result> {
    const written = this.#lastWrite.then(write);
    this.#lastWrite = Promise.allSettled([written]);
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

  async *#read(records: readonly Located[], rooms: Buffer[]): AsyncIterable<readonly Pair[]> {
    let previous: Promise<Pair[]> | undefined;
    for (const [index, run] of inRuns(records).entries()) {
      const current = this.#readRun(run, rooms[index % 2]!);
      current.catch(() => {}); // The caller may leave before it is awaited.
      if (previous !== undefined) yield await previous;
      previous = current;
    }
    yield await previous!;
  }

  async #readRun({ records, span }: Run, room: Buffer): Promise<Pair[]> {
    const bytes = span && (await this.#files.read(span, room));
    return records.map(([key, where]) => {
      if (Buffer.isBuffer(where)) return [key, where];
      const start = where.offset - span!.offset;
      return [key, bytes!.subarray(start, start + where.length)];
    });
  }

  /** The emptiest go first, so that a disk that is nearly full gains room before it needs any. */
  async #emptySparseFiles(): Promise<void> {
    const sealed = await this.#inOrder(() => this.#files.seal());
    const uses = new Map(sealed.map((file) => [file, { bytes: 0, records: [] as Placed[] }]));
    for await (const records of this.#records()) {
      if (this.#isClosing) return;
      for (const [key, where] of records) {
        if (Buffer.isBuffer(where)) continue;
        const use = uses.get(where.file);
        if (use === undefined) continue;
        use.bytes += where.length;
        use.records.push([key, where]);
      }
    }
    const rooms = twoRooms();
    for (const [file, { bytes, records }] of [...uses].sort((a, b) => a[1].bytes - b[1].bytes)) {
      if (bytes >= DENSE_SHARE * Math.max(this.#files.fullBytes, this.#files.sizeOf(file)))
        continue;
      for await (const pairs of this.#read(records, rooms)) {
        if (this.#isClosing) return;
        await this.#inOrder(() => this.#moveOut(file, pairs));
      }
      this.#emptied.add(file);
      await this.#removeEmptied();
    }
  }

  /** The file is sealed, so a key that still points into it has not changed since it was read. */
  async #moveOut(file: number, pairs: readonly Pair[]): Promise<void> {
    const batch = this.#unorderedBatch();
    for (const [key, value] of pairs) {
      const where = this.#locate(key);
      if (!Buffer.isBuffer(where) && where?.file === file) batch.put(key, value);
    }
    await batch.commit();
  }

  async #removeEmptied(): Promise<void> {
    for (const file of this.#emptied) {
      if (this.#scans > 0 || this.#isClosing) return;
      this.#emptied.delete(file);
      await this.#files.remove(file);
    }
  }
}
