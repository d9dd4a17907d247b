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

/** Says what is wrong with the file, in words that can follow "is malformed:". */
export class MalformedError extends Error {}

export const HASH_BYTES = 32;
export const META_PAGES = 2;
export const META_BYTES = 80;
export const HEADER_BYTES = 16;
export const ELEMENT_BYTES = 16;
export const MAX_KEY_BYTES = 32_768;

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
  writePageNumber(bytes, page, HEADER.page);
  bytes.writeUInt16LE(KIND.meta, HEADER.kind);
  bytes.writeUInt32LE(MAGIC, META.magic);
  bytes.writeUInt32LE(VERSION, META.version);
  bytes.writeUInt32LE(meta.pageBytes, META.pageBytes);
  writePageNumber(bytes, meta.root, META.root);
  bytes.writeBigInt64LE(-1n, META.freelist); // None: bbolt works it out when it opens the file.
  writePageNumber(bytes, meta.pageCount, META.pageCount);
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

/** `bytes` must be zeroed, and as long as the node's pages. */
export function encodeNode({ page, pageCount, isLeaf, elements }: Node, bytes: Buffer): void {
  writePageNumber(bytes, page, HEADER.page);
  bytes.writeUInt16LE(isLeaf ? KIND.leaf : KIND.branch, HEADER.kind);
  bytes.writeUInt16LE(elements.length, HEADER.count);
  bytes.writeUInt32LE(pageCount - 1, HEADER.overflow);
  const fields = isLeaf ? LEAF : BRANCH;
  let at = HEADER_BYTES;
  let data = HEADER_BYTES + elements.length * ELEMENT_BYTES;
  for (const { key, value, child, isBucket } of elements) {
    bytes.writeUInt32LE(data - at, at + fields.position);
    bytes.writeUInt32LE(key.length, at + fields.keySize);
    if (child === undefined) bytes.writeUInt32LE(value.length, at + LEAF.valueSize);
    else writePageNumber(bytes, child, at + BRANCH.child);
    if (isBucket) bytes.writeUInt32LE(BUCKET_FLAG, at + LEAF.flags);
    bytes.set(key, data);
    bytes.set(value, data + key.length);
    at += ELEMENT_BYTES;
    data += key.length + value.length;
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
  writePageNumber(bytes, root, 0);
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

function writePageNumber(bytes: Buffer, page: number, at: number): void {
  bytes.writeBigUInt64LE(BigInt(page), at);
}
