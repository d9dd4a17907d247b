// protobufjs reads and writes through objects and copies. Stored versions and the responses that
// splice them are written in place instead, with these few primitives.
import protobuf from "protobufjs";
import type { Key } from "./keys.ts";

export const VARINT = 0;
export const BYTES = 2;
export const NO_BYTES: Buffer = Buffer.alloc(0);

export const tag = (field: number, wireType: number): number => (field << 3) | wireType;

/** A protobufjs reader that yields quorate's own types. */
export class FieldReader extends protobuf.BufferReader {
  declare buf: Buffer;
  declare bytes: () => Buffer;

  /** Reads the length of a nested message or string, and returns where that ends. */
  limit(): number {
    const end = this.uint32() + this.pos;
    if (end > this.len) throw new RangeError("a field runs past the end of the message");
    return end;
  }

  /** Whether the message that ends at `end` has another field. */
  before(end: number): boolean {
    if (this.pos > end) throw new RangeError("a field runs past the end of its message");
    return this.pos < end;
  }

  key(): Key {
    const end = this.limit();
    const key = this.buf.toString("latin1", this.pos, end);
    this.pos = end;
    return key;
  }

  /** An int64 that counts something. Past 2^53 it is rounded, which keeps it above any real count. */
  count(): number {
    // Up to four bytes need no Long, whose two objects were a tenth of a restore's work.
    const end = Math.min(this.pos + 4, this.len);
    for (let at = this.pos; at < end; at++) if (this.buf[at]! < 0x80) return this.uint32();
    const { low, high } = this.#wholeInt64();
    return high * 2 ** 32 + (low >>> 0);
  }

  /** An int64 that names something, and so needs every bit. */
  id(): bigint {
    const { low, high } = this.#wholeInt64();
    return (BigInt(high) << 32n) | BigInt(low >>> 0);
  }

  /** protobufjs takes a varint that the buffer cuts off after four bytes for a whole one. */
  #wholeInt64(): protobuf.Long {
    const value = this.int64();
    if (!(this.buf[this.pos - 1]! < 0x80)) throw new RangeError("a number is cut short");
    return value;
  }
}

function varintSize(value: number): number {
  let size = 1;
  for (let rest = value; rest >= 0x80; rest /= 0x80) size++;
  return size;
}

/** The size of a numeric field, with its one-byte tag. Zero is left out. */
export function countSize(value: number): number {
  return value === 0 ? 0 : 1 + varintSize(value);
}

export function idSize(value: bigint): number {
  if (value === 0n) return 0;
  const high = highOf(value);
  return 1 + (high === 0 ? varintSize(lowOf(value)) : 4 + varintSize(high));
}

// An ID as two numbers: the 28 bits of its varint's first four bytes, and the rest.
const lowOf = (id: bigint): number => Number(BigInt.asUintN(28, id));
const highOf = (id: bigint): number => Number(BigInt.asUintN(64, id) >> 28n);

/** The size of a nested message or of bytes, with tag and length. */
export function nestedSize(length: number): number {
  return 1 + varintSize(length) + length;
}

/** Writes fields numbered below 16 into a buffer that was sized with the functions above. */
export class FieldWriter {
  readonly buffer: Buffer;
  position: number;

  constructor(buffer: Buffer, position = 0) {
    this.buffer = buffer;
    this.position = position;
  }

  count(field: number, value: number): this {
    return value === 0 ? this : this.#varint(tag(field, VARINT)).#varint(value);
  }

  id(field: number, value: bigint): this {
    if (value === 0n) return this;
    this.#varint(tag(field, VARINT));
    const low = lowOf(value);
    const high = highOf(value);
    if (high === 0) return this.#varint(low);
    for (let shift = 0; shift < 28; shift += 7)
      this.buffer[this.position++] = (low >> shift) | 0x80;
    return this.#varint(high);
  }

  /** Opens a nested message or bytes. The next `length` bytes written are its content. */
  nested(field: number, length: number): this {
    return this.#varint(tag(field, BYTES)).#varint(length);
  }

  key(field: number, key: Key): this {
    this.nested(field, key.length);
    this.position += this.buffer.write(key, this.position, "latin1");
    return this;
  }

  bytes(field: number, bytes: Uint8Array): this {
    return this.nested(field, bytes.length).raw(bytes);
  }

  /** Bytes that are already encoded. */
  raw(bytes: Uint8Array): this {
    this.buffer.set(bytes, this.position);
    this.position += bytes.length;
    return this;
  }

  #varint(value: number): this {
    let rest = value;
    for (; rest >= 0x80; rest = Math.floor(rest / 0x80)) {
      this.buffer[this.position++] = (rest & 0x7f) | 0x80;
    }
    this.buffer[this.position++] = rest;
    return this;
  }
}
