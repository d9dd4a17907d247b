// What LevelDB holds under a key: a tag, and then the value itself or its place in the value files.
import { MiB } from "../base/bytes.ts";
import { DamageError } from "./database.ts";
import type { Place } from "./value-files.ts";

const INLINE = Buffer.of(0);
const PLACED = 1;
const [FILE_AT, OFFSET_AT, LENGTH_AT, PLACE_BYTES] = [1, 7, 13, 17];

/** The most that one read takes in, unless a single value is longer. */
export const SPAN_BYTES: number = MiB;

export function packInline(value: Buffer): Buffer {
  return Buffer.concat([INLINE, value]);
}

export function packPlace({ file, offset, length }: Place): Buffer {
  const stored = Buffer.allocUnsafe(PLACE_BYTES);
  stored[0] = PLACED;
  stored.writeUIntLE(file, FILE_AT, 6);
  stored.writeUIntLE(offset, OFFSET_AT, 6);
  stored.writeUInt32LE(length, LENGTH_AT);
  return stored;
}

export function unpackStored(stored: Buffer): Buffer | Place {
  if (stored[0] === INLINE[0]) return stored.subarray(INLINE.length);
  if (stored[0] !== PLACED || stored.length !== PLACE_BYTES) {
    throw new DamageError("a record holds neither a value nor its place");
  }
  return {
    file: stored.readUIntLE(FILE_AT, 6),
    offset: stored.readUIntLE(OFFSET_AT, 6),
    length: stored.readUInt32LE(LENGTH_AT),
  };
}

export type Located = readonly [key: Buffer, where: Buffer | Place];

/** Consecutive records, whose placed values all lie within one span. */
export interface Run {
  readonly records: Located[];
  span: Place | undefined;
}

/** Values that were written together lie together, so one read serves a hundred of them. */
export function inRuns(records: readonly Located[]): Run[] {
  const runs: Run[] = [{ records: [], span: undefined }];
  for (const record of records) {
    const [run, where] = [runs.at(-1)!, record[1]];
    if (!Buffer.isBuffer(where)) {
      const span = run.span === undefined ? where : extended(run.span, where);
      if (span === undefined) runs.push({ records: [], span: where });
      else run.span = span;
    }
    runs.at(-1)!.records.push(record);
  }
  return runs;
}

function extended({ file, offset, length }: Place, next: Place): Place | undefined {
  const longer = next.offset + next.length - offset;
  const follows = next.file === file && next.offset >= offset + length && longer <= SPAN_BYTES;
  return follows ? { file, offset, length: longer } : undefined;
}
