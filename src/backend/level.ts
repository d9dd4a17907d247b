import { existsSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { ClassicLevel } from "classic-level";
import type { Iterator } from "classic-level";
import { MiB } from "../base/bytes.ts";
import { makeDirectory, syncDirectory } from "../base/directories.ts";
import { diskFolder } from "../base/folder.ts";
import { OperatorError } from "../base/operator-error.ts";
import { DamageError } from "./database.ts";
import type { Batch, Database, DatabaseHome, OrderedMap, Pair } from "./database.ts";
import { SplitDatabase } from "./split-database.ts";
import { ValueFiles } from "./value-files.ts";

const REFUSALS: readonly (readonly [words: RegExp, fix: string])[] = [
  [/(Permission denied|not permitted)$/, "let this user read and write the whole data folder"],
  [/Too many open files/, "raise the limit on open files"],
  [/Cannot allocate memory$/, "give it more memory"],
];

/** Keeps the state in `state/` inside the data folder. */
export function levelHome(dataDir: string): DatabaseHome {
  const current = join(dataDir, "state");
  const staged = join(dataDir, "state.staged");
  const promoted = join(dataDir, "state.promoted");
  const remove = (path: string): Promise<void> => rm(path, { recursive: true, force: true });
  const move = async (from: string, to: string): Promise<void> => {
    await rename(from, to);
    await syncDirectory(dataDir);
  };
  return {
    path: current,
    async open() {
      if (existsSync(promoted)) {
        await remove(current);
        await move(promoted, current);
      }
      await remove(staged);
      return existsSync(current) ? openDatabase(current, false) : undefined;
    },
    async stage() {
      await remove(staged);
      // LevelDB would let everyone read it, and a data folder that was there before may too.
      await makeDirectory(staged);
      return openDatabase(staged, true);
    },
    async promote() {
      await syncDirectory(staged);
      await move(staged, promoted);
    },
    discard: () => remove(staged),
  };
}

async function openDatabase(path: string, isNew: boolean): Promise<Database> {
  const map = await LevelMap.open(path, isNew);
  return new SplitDatabase(map, await ValueFiles.open(diskFolder(path)));
}

class LevelMap implements OrderedMap {
  readonly #level: ClassicLevel<Buffer, Buffer>;

  private constructor(level: ClassicLevel<Buffer, Buffer>) {
    this.#level = level;
  }

  static async open(path: string, isNew: boolean): Promise<OrderedMap> {
    const level = new ClassicLevel<Buffer, Buffer>(path, {
      keyEncoding: "buffer",
      valueEncoding: "buffer",
      // Otherwise a lost CURRENT file would open as an empty database.
      createIfMissing: isNew,
      writeBufferSize: 4 * MiB,
      // Each open table is mapped into memory. So they are small, and as few as LevelDB allows.
      maxOpenFiles: 74,
      maxFileSize: 2 * MiB,
      // Pages have a cache of their own.
      cacheSize: MiB,
      compression: false,
    });
    await level.open().catch((error: unknown) => {
      throw isNew || !isDamage(error) ? error : readFailure(path, error);
    });
    return new LevelMap(level);
  }

  get(key: Buffer): Buffer | undefined {
    try {
      return this.#level.getSync(key);
    } catch (error) {
      throw readFailure(this.#level.location, error);
    }
  }

  batch(): Batch {
    const batch = this.#level.batch();
    return {
      put: (key, value) => void batch.put(key, value),
      delete: (key) => void batch.del(key),
      commit: async () => {
        await batch.write({ sync: true });
        // The batch may have begun a new log file, whose name LevelDB leaves unsynced.
        await syncDirectory(this.#level.location);
      },
    };
  }

  async *scan(): AsyncIterable<readonly Pair[]> {
    const iterator = this.#iteratorWithoutSnapshot();
    const read = (): Promise<Pair[] | Error> =>
      iterator.nextv(4096).catch((error: unknown) => readFailure(this.#level.location, error));
    try {
      for (let next = read(); ;) {
        const pairs = await next;
        if (pairs instanceof Error) throw pairs;
        if (pairs.length === 0) return;
        // The disk works on the next batch while the caller works on this one.
        next = read();
        yield pairs;
      }
    } finally {
      await iterator.close();
    }
  }

  reclaim(): Promise<void> {
    return this.#level.compactRange(Buffer.of(0), Buffer.of(0xff));
  }

  close(): Promise<void> {
    return this.#level.close();
  }

  /**
   * While a snapshot is open, LevelDB 1.20 may split a key's versions between two tables, and later
   * move only the newer one down: the older value then comes back. classic-level gives each
   * iterator a snapshot, though only its creation reads that; it keeps its own tables from then on.
   */
  #iteratorWithoutSnapshot(): Iterator<unknown, Buffer, Buffer> {
    const snapshot = this.#level.snapshot();
    const iterator = this.#level.iterator({ snapshot, fillCache: false, highWaterMarkBytes: MiB });
    // Each read calls these, and they would refuse a closed snapshot.
    snapshot.ref = snapshot.unref = (): void => {};
    void snapshot.close();
    return iterator;
  }
}

function rootCause(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause === undefined ? error.message : rootCause(error.cause);
}

/** A full or read-only disk is not damage: a copy from a peer would not help. */
function isDamage(error: unknown): boolean {
  return /Corruption|Invalid argument|No such file/.test(rootCause(error));
}

/** LevelDB opens a table at its first use. One that it may not open is whole, and must be kept. */
function readFailure(path: string, error: unknown): Error {
  const cause = rootCause(error);
  const [, fix] = REFUSALS.find(([words]) => words.test(cause)) ?? [];
  return fix === undefined
    ? new DamageError(`${path}: ${cause}`)
    : new OperatorError(`cannot read the state (${cause}); ${fix}, then start the member again`);
}
