// LevelDB checks nothing on a read, and opens without a word after losing a batch. So each value
// starts with a CRC-32 of its key and content, and each batch rewrites a summary that holds the
// XOR of the checksums of all other records. A changed record fails its own checksum; a lost,
// stale or resurrected one fails the summary's.
import { crc32 } from "node:zlib";
import { OperatorError } from "../base/operator-error.ts";
import { packForNow, unpackCopies } from "../base/packing.ts";
import { packCheckpoint, unpackCheckpoint } from "../raft/codec.ts";
import type { Checkpoint } from "../raft/types.ts";
import { DamageError } from "./database.ts";
import type { Batch, Pair } from "./database.ts";

const STATE_FORMAT = 1;

/** A key's first byte. Pages sort first, so that a new LevelDB table overlaps no older pages. */
export const PAGE = 1;
export const ROW = 2;
const SUMMARY_KEY = Buffer.of(3);
/** Present if the state is wrong in a way that no checksum shows. It holds the reason. */
export const CONDEMNED_KEY: Buffer = Buffer.of(4);

const CHECKSUM_BYTES = 4;

export interface Summary {
  /** The last entry whose changes the database holds. */
  readonly applied: Checkpoint;
  /** Chains every change ever applied. Healthy members agree on it at equal indexes. */
  readonly digest: number;
  readonly checksums: number;
}

/** Remembers the checksum of what is on disk under one key: 0 if there is nothing. */
export interface Slot {
  checksum: number;
}

export const checksumOf = (value: Buffer): number => value.readInt32LE(0);

/** The content of a record, once its checksum is verified. */
export function contentOf([key, value]: Pair): Buffer {
  const content = value.subarray(CHECKSUM_BYTES);
  if (value.length < CHECKSUM_BYTES || checksumOf(value) !== checksum(key, content)) {
    throw new DamageError(`record ${key.toString("hex")} fails its checksum`);
  }
  return content;
}

const checksum = (key: Buffer, content: Buffer): number => crc32(content, crc32(key)) | 0;

/** Verifies a whole database as its records go by. */
export class Audit {
  #checksums = 0;
  #summary: Summary | undefined;

  check(pair: Pair): Buffer {
    if (pair[0].equals(CONDEMNED_KEY)) throw new DamageError(pair[1].toString());
    const content = contentOf(pair);
    if (pair[0].equals(SUMMARY_KEY)) this.#summary = unpackSummary(content);
    else this.#checksums ^= checksumOf(pair[1]);
    return content;
  }

  finish(): Summary {
    if (this.#summary?.checksums !== this.#checksums) {
      throw new DamageError("records are missing or out of date");
    }
    return this.#summary;
  }
}

function unpackSummary(content: Buffer): Summary {
  const [format, applied, digest, checksums] = unpackCopies(content) as [
    number,
    unknown,
    number,
    number,
  ];
  if (format !== STATE_FORMAT) {
    throw new OperatorError(
      `the state has format ${format}, but this release reads format ${STATE_FORMAT}; upgrade quorate`,
    );
  }
  return { applied: unpackCheckpoint(applied), digest, checksums };
}

let scratch = Buffer.alloc(0);

/** One atomic write of records, which keeps the summary true. */
export class RecordBatch {
  readonly #batch: Batch;
  #checksums: number;

  constructor(batch: Batch, checksums: number) {
    this.#batch = batch;
    this.#checksums = checksums;
  }

  /** No content deletes the record. */
  write(slot: Slot, key: Buffer, content: Buffer | undefined): void {
    const previous = slot.checksum;
    if (content === undefined) this.#batch.delete(key);
    slot.checksum = content === undefined ? 0 : this.#put(key, content);
    this.#checksums ^= previous ^ slot.checksum;
  }

  async commit(applied: Checkpoint, digest: number): Promise<Summary> {
    const checksums = this.#checksums;
    this.#put(SUMMARY_KEY, packForNow([STATE_FORMAT, packCheckpoint(applied), digest, checksums]));
    await this.#batch.commit();
    return { applied, digest, checksums };
  }

  #put(key: Buffer, content: Buffer): number {
    const size = CHECKSUM_BYTES + content.length;
    if (scratch.length < size) scratch = Buffer.allocUnsafeSlow(size * 2);
    const sum = checksum(key, content);
    scratch.writeInt32LE(sum, 0);
    scratch.set(content, CHECKSUM_BYTES);
    this.#batch.put(key, scratch.subarray(0, size));
    return sum;
  }
}
