/**
 * etcd's snapshot is a bbolt database followed by its SHA-256. The database is a row of pages:
 *
 *     meta | meta | node | node, running over several pages | node | ...
 *
 * The nodes form B+ trees. The meta pages name a root tree, whose records are the buckets, and each
 * bucket names a tree of its own. A node is a header, a table of elements, then keys and values.
 *
 * This file turns single pages into bytes and back. bolt-writer.ts and bolt-reader.ts do the trees.
 */
import { MiB } from "../base/bytes.ts";
import { invariant } from "../base/invariant.ts";
import { FieldWriter } from "../wire/protobuf.ts";

export interface BoltRecord {
  readonly key: Buffer;
  readonly value: Buffer;
}

export interface Meta {
  readonly pageBytes: number;
  readonly root: number;
  readonly pageCount: number;
  readonly transaction: bigint;
}

/** A record of a leaf or, with an empty value, the pointer from a branch to a `child` page. */
export interface Element extends BoltRecord {
  readonly child?: number;
  readonly isBucket?: boolean;
}

export interface Node {
  readonly page: number;
  readonly pageCount: number;
  readonly isLeaf: boolean;
  readonly elements: readonly Element[];
}

/** Records in key order, each known by its position. They write themselves straight into a node. */
export interface Records {
  readonly length: number;
  keyBytes(position: number): number;
  valueBytes(position: number): number;
  writeKey(position: number, writer: FieldWriter): void;
  writeValue(position: number, writer: FieldWriter): void;
}

/** A node that is yet to be written, with the records from `start` up to `end`. */
export interface NodePlan {
  readonly page: number;
  readonly pageCount: number;
  readonly records: Records;
  readonly start: number;
  readonly end: number;
  /** What the records are: a bucket's own, buckets, or the first keys of these children. */
  readonly holds: "records" | "buckets" | readonly NodePlan[];
}

/** Says what is wrong with the file, in words that can follow "is malformed:". */
export class MalformedError extends Error {}

export const HASH_BYTES = 32;
export const META_PAGES = 2;
export const META_BYTES = 80;
export const HEADER_BYTES = 16;
export const ELEMENT_BYTES = 16;
export const MAX_KEY_BYTES = 32_768;
/** Room for one value of the largest size that `--max-request-bytes` allows. */
export const MAX_NODE_BYTES: number = 1025 * MiB;

const HEADER = { page: 0, kind: 8, count: 10, overflow: 12 };
const KIND = { branch: 1, leaf: 2, meta: 4 };
const BRANCH = { position: 0, keySize: 4, child: 8 };
const LEAF = { flags: 0, position: 4, keySize: 8, valueSize: 12 };
const META = {
  magic: 16,
  version: 20,
  pageBytes: 24,
  root: 32,
  freelist: 48,
  pageCount: 56,
  transaction: 64,
  checksum: 72,
};
const MAGIC = 0xed0cdaed;
const VERSION = 2;
const BUCKET_FLAG = 1;
const BUCKET_HEADER_BYTES = 16;

export function encodeMeta(page: number, meta: Meta): Buffer {
  const bytes = Buffer.alloc(meta.pageBytes);
  writePageNumber(viewOf(bytes), page, HEADER.page);
  bytes.writeUInt16LE(KIND.meta, HEADER.kind);
  bytes.writeUInt32LE(MAGIC, META.magic);
  bytes.writeUInt32LE(VERSION, META.version);
  bytes.writeUInt32LE(meta.pageBytes, META.pageBytes);
  writePageNumber(viewOf(bytes), meta.root, META.root);
  bytes.writeBigInt64LE(-1n, META.freelist); // None: bbolt works it out when it opens the file.
  writePageNumber(viewOf(bytes), meta.pageCount, META.pageCount);
  bytes.writeBigUInt64LE(meta.transaction, META.transaction);
  bytes.writeBigUInt64LE(metaChecksum(bytes), META.checksum);
  return bytes;
}

export function decodeMeta(bytes: Buffer): Meta | undefined {
  const valid =
    bytes.length >= META_BYTES &&
    bytes.readUInt32LE(META.magic) === MAGIC &&
    bytes.readUInt32LE(META.version) === VERSION &&
    bytes.readBigUInt64LE(META.checksum) === metaChecksum(bytes);
  if (!valid) return undefined;
  return {
    pageBytes: bytes.readUInt32LE(META.pageBytes),
    root: readPageNumber(bytes, META.root),
    pageCount: readPageNumber(bytes, META.pageCount),
    transaction: bytes.readBigUInt64LE(META.transaction),
  };
}

/** FNV-1a, 64 bits. */
function metaChecksum(bytes: Buffer): bigint {
  let hash = 0xcbf29ce484222325n;
  for (const byte of bytes.subarray(META.magic, META.checksum)) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return hash;
}

/** `bytes` must be as long as the node's pages. */
export function encodeNode(node: NodePlan, bytes: Buffer): void {
  const { records, start, end, holds } = node;
  const isLeaf = typeof holds === "string";
  const fields = isLeaf ? LEAF : BRANCH;
  const table = viewOf(bytes);
  writePageNumber(table, node.page, HEADER.page);
  table.setUint16(HEADER.kind, isLeaf ? KIND.leaf : KIND.branch, true);
  table.setUint16(HEADER.count, end - start, true);
  table.setUint32(HEADER.overflow, node.pageCount - 1, true);
  const data = new FieldWriter(bytes, HEADER_BYTES + (end - start) * ELEMENT_BYTES);
  const order = new KeyOrder(records, start);
  for (let record = start, at = HEADER_BYTES; record < end; record++, at += ELEMENT_BYTES) {
    const keyAt = data.position;
    records.writeKey(record, data);
    const valueAt = data.position;
    invariant(order.ascendsTo(bytes, keyAt, valueAt), "a bucket's keys ascend, and none is empty");
    records.writeValue(record, data);
    table.setUint32(at + fields.position, keyAt - at, true);
    table.setUint32(at + fields.keySize, valueAt - keyAt, true);
    if (isLeaf) {
      table.setUint32(at + LEAF.flags, holds === "buckets" ? BUCKET_FLAG : 0, true);
      table.setUint32(at + LEAF.valueSize, data.position - valueAt, true);
    } else {
      writePageNumber(table, holds[record]!.page, at + BRANCH.child);
    }
  }
  invariant(data.position <= bytes.length, "records have the sizes that they gave");
  bytes.fill(0, data.position);
}

/** Compares each key with the one before, where they lie. A native call for each costs too much. */
class KeyOrder {
  #bytes: Buffer;
  #start = 0;
  #end: number;

  constructor(records: Records, first: number) {
    this.#end = first === 0 ? 0 : records.keyBytes(first - 1);
    this.#bytes = Buffer.allocUnsafe(this.#end);
    if (first > 0) records.writeKey(first - 1, new FieldWriter(this.#bytes));
  }

  ascendsTo(bytes: Buffer, start: number, end: number): boolean {
    const earlier = this.#bytes;
    let left = this.#start;
    let right = start;
    for (; left < this.#end && right < end && earlier[left] === bytes[right]; right++) left++;
    const ascends = right < end && (left === this.#end || earlier[left]! < bytes[right]!);
    this.#bytes = bytes;
    this.#start = start;
    this.#end = end;
    return ascends;
  }
}

export function decodeHeader(bytes: Buffer): Omit<Node, "elements"> {
  if (bytes.length < HEADER_BYTES) throw new MalformedError("a node has no header");
  const kind = bytes.readUInt16LE(HEADER.kind);
  if (kind !== KIND.leaf && kind !== KIND.branch) {
    throw new MalformedError("a tree leads to a page that is neither a branch nor a leaf");
  }
  return {
    page: readPageNumber(bytes, HEADER.page),
    pageCount: bytes.readUInt32LE(HEADER.overflow) + 1,
    isLeaf: kind === KIND.leaf,
  };
}

export function decodeNode(bytes: Buffer): Node {
  const header = decodeHeader(bytes);
  const { isLeaf, page } = header;
  const fields = isLeaf ? LEAF : BRANCH;
  const tableEnd = HEADER_BYTES + bytes.readUInt16LE(HEADER.count) * ELEMENT_BYTES;
  if (tableEnd > bytes.length) throw new MalformedError(`page ${page} has too many elements`);
  const elements: Element[] = [];
  let end = tableEnd;
  for (let at = HEADER_BYTES; at < tableEnd; at += ELEMENT_BYTES) {
    const start = at + bytes.readUInt32LE(at + fields.position);
    // Overlapping records would let a small file stand for any amount of data.
    if (start < end) throw new MalformedError(`page ${page} has records that overlap`);
    const keyEnd = start + bytes.readUInt32LE(at + fields.keySize);
    end = isLeaf ? keyEnd + bytes.readUInt32LE(at + LEAF.valueSize) : keyEnd;
    if (end > bytes.length) throw new MalformedError(`a record runs past the end of page ${page}`);
    const key = bytes.subarray(start, keyEnd);
    const value = bytes.subarray(keyEnd, end);
    if (!isLeaf) elements.push({ key, value, child: readPageNumber(bytes, at + BRANCH.child) });
    else if (bytes.readUInt32LE(at + LEAF.flags) === 0) elements.push({ key, value });
    else elements.push({ key, value, isBucket: true });
  }
  return { ...header, elements };
}

export function encodeBucket(root: number): Buffer {
  const bytes = Buffer.alloc(BUCKET_HEADER_BYTES);
  writePageNumber(viewOf(bytes), root, 0);
  return bytes;
}

/** The bucket's root page or, if it is small enough to be kept inline, its only leaf. */
export function decodeBucket(value: Buffer): number | Node {
  if (value.length < BUCKET_HEADER_BYTES) throw new MalformedError("a bucket has no header");
  const root = readPageNumber(value, 0);
  return root === 0 ? decodeNode(value.subarray(BUCKET_HEADER_BYTES)) : root;
}

/** Any number too large to be exact is far outside the file, and is refused for that. */
function readPageNumber(bytes: Buffer, at: number): number {
  return Number(bytes.readBigUInt64LE(at));
}

function writePageNumber(view: DataView, page: number, at: number): void {
  view.setBigUint64(at, BigInt(page), true);
}

/** Its methods are built in, where Buffer's must be compiled while a one-off job waits. */
function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}
