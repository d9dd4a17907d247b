export type Pair = readonly [key: Buffer, value: Buffer];

/** An ordered map of bytes on disk: LevelDB, or a simulation of it. */
export interface OrderedMap {
  get(key: Buffer): Buffer | undefined;
  batch(): Batch;
  /**
   * Every pair in key order, as they stand when the first of them is asked for. The values of one
   * step may be overwritten in the next.
   */
  scan(): AsyncIterable<readonly Pair[]>;
  /** Gives back the space of deleted pairs. */
  reclaim(): Promise<void>;
  close(): Promise<void>;
}

export interface Database extends OrderedMap {
  /** It takes at least this much of the disk, counting what `reclaim` would give back. */
  readonly leastSizeBytes: number;
}

/** It changes no key twice. */
export interface Batch {
  /** Copies the bytes at once. */
  put(key: Buffer, value: Buffer): void;
  delete(key: Buffer): void;
  /** All or nothing, and synced. */
  commit(): Promise<void>;
}

/** Where a member's database lives, and where its replacement is built. */
export interface DatabaseHome {
  /** For messages. */
  readonly path: string;
  /** Undefined if there is no database. One that cannot be opened throws `DamageError`. */
  open(): Promise<Database | undefined>;
  /** An empty database beside the current one. It replaces any earlier one that was staged. */
  stage(): Promise<Database>;
  /** From now on, across a crash too, `open` gives the staged database. Close both first. */
  promote(): Promise<void>;
  /** Removes the staged database. Close it first. */
  discard(): Promise<void>;
}

/** The state on disk is not what was written. It must never be served. */
export class DamageError extends Error {
  override readonly name = "DamageError";
}
