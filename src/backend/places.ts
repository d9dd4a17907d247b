// What LevelDB holds under a key: a tag, and then the value itself or its place in the value files.
import { DamageError } from "./database.ts";
import type { Place } from "./value-files.ts";

const INLINE = Buffer.of(0);
const PLACED = 1;
const [FILE_AT, OFFSET_AT, LENGTH_AT, PLACE_BYTES] = [1, 7, 13, 17];

export function isPlace(where: Buffer | Place | undefined): where is Place {
  return where !== undefined && !Buffer.isBuffer(where);
}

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
  const isPlaced = stored[0] === PLACED && stored.length === PLACE_BYTES;
  if (!isPlaced || stored.readUInt32LE(LENGTH_AT) === 0) {
    throw new DamageError("a record holds neither a value nor its place");
  }
  return {
    file: stored.readUIntLE(FILE_AT, 6),
    offset: stored.readUIntLE(OFFSET_AT, 6),
    length: stored.readUInt32LE(LENGTH_AT),
  };
}
