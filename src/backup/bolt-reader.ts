import { createHash } from "node:crypto";
import { readSync } from "node:fs";
import { type FileHandle, open, stat } from "node:fs/promises";
import { KiB, MiB } from "../base/bytes.ts";
import { OperatorError } from "../base/operator-error.ts";
import { NO_BYTES } from "../wire/protobuf.ts";
import {
  type BoltRecord,
  decodeBucket,
  decodeHeader,
  decodeMeta,
  decodeNode,
  type Element,
  ELEMENT_BYTES,
  HASH_BYTES,
  MalformedError,
  MAX_NODE_BYTES,
  type Meta,
  META_BYTES,
  META_PAGES,
  type Node,
} from "./bolt-pages.ts";

export interface ReadOptions {
  /** For a copy of etcd's own database file, which ends in no hash. */
  readonly skipHashCheck?: boolean;
  /** Follows the hashing, which reads the whole file. */
  readonly onProgress?: (doneBytes: number, totalBytes: number) => void;
}

const PAGE_SIZES = [512, 1024, 2048, 4096, 8192, 16_384, 32_768, 65_536];
const BATCH_BYTES = 256 * KiB;
const HASH_STEP_BYTES = MiB;
/** With two children to a branch, a deeper tree would not fit on any disk. */
const MAX_DEPTH = 48;
/** etcd has about ten. */
const MAX_BUCKETS = 1000;

/** Reads a snapshot file in bounded memory. Whatever is wrong with it is an `OperatorError`. */
export class BoltReader {
  private readonly roots = new Map<string, number | Node>();
  private pagesRead = 0;
  /** Nodes are cut from it, because a buffer for each keeps the garbage collector busy. */
  private slab: Buffer = NO_BYTES;

  private constructor(
    private readonly path: string,
    private readonly file: FileHandle,
    private readonly meta: Meta,
    /** Of the database, without the hash that follows it. */
    readonly sizeBytes: number,
    /** Computed from the database, so it names the backup even if the check was skipped. */
    readonly sha256: Buffer,
  ) {}

  static async open(path: string, options: ReadOptions = {}): Promise<BoltReader> {
    let file: FileHandle | undefined;
    try {
      // Asked first, because opening a pipe waits for a writer.
      if (!(await stat(path)).isFile()) {
        throw refusal(path, "is not a regular file", "name the backup's own file on disk");
      }
      file = await open(path);
      const { size } = await file.stat();
      const meta = await findMeta(file);
      if (!meta) {
        const fix = "check the path, and if it is compressed, unpack it first";
        throw refusal(path, "is not an etcd snapshot: it has no valid bbolt meta page", fix);
      }
      const neededBytes = meta.pageCount * meta.pageBytes;
      if (size < neededBytes) {
        throw refusal(path, `is cut short: it has ${size} of ${neededBytes} bytes`);
      }
      const sizeBytes = size % 512 === HASH_BYTES ? size - HASH_BYTES : size;
      if (sizeBytes === size && !options.skipHashCheck) {
        const fix = "for a copy of etcd's member/snap/db, pass --skip-hash-check";
        throw refusal(path, "does not end in a SHA-256, so it may be cut short", fix);
      }
      const sha256 = await hashOf(file, sizeBytes, options);
      if (!options.skipHashCheck && !sha256.equals(await readAt(file, sizeBytes, HASH_BYTES))) {
        throw refusal(path, "was altered: its SHA-256 does not match");
      }
      const reader = new BoltReader(path, file, meta, sizeBytes, sha256);
      reader.findBuckets();
      return reader;
    } catch (error) {
      await file?.close();
      throw explained(path, error);
    }
  }

  /** In key order. */
  get buckets(): string[] {
    return [...this.roots.keys()];
  }

  /** For a progress bar. Free pages are never read, so it may stop short of 1. */
  get shareRead(): number {
    return Math.min(1, this.pagesRead / this.meta.pageCount);
  }

  /**
   * In key order, in batches of about 256 KiB. A bucket that is not there has none. Keys and values
   * are views of larger buffers: copy what is kept.
   */
  async *records(bucket: string): AsyncGenerator<BoltRecord[], void, void> {
    const root = this.roots.get(bucket);
    if (root === undefined) return;
    let batch: BoltRecord[] = [];
    let batchBytes = 0;
    try {
      for (const leaf of this.leaves(root)) {
        for (const record of leaf) {
          if (record.isBucket) throw new MalformedError("one bucket holds another");
          batch.push(record);
          batchBytes += ELEMENT_BYTES + record.key.length + record.value.length;
        }
        if (batchBytes < BATCH_BYTES) continue;
        yield batch;
        batch = [];
        batchBytes = 0;
      }
    } catch (error) {
      throw explained(this.path, error);
    }
    if (batch.length > 0) yield batch;
  }

  close(): Promise<void> {
    return this.file.close();
  }

  private findBuckets(): void {
    for (const leaf of this.leaves(this.meta.root)) {
      for (const { key, value, isBucket } of leaf) {
        if (!isBucket) throw new MalformedError("a record lies outside all buckets");
        this.roots.set(key.toString(), decodeBucket(value));
        if (this.roots.size > MAX_BUCKETS) {
          throw new MalformedError(`it has more than ${MAX_BUCKETS} buckets`);
        }
      }
    }
  }

  /** Walks one tree from left to right. */
  private *leaves(root: number | Node): Generator<readonly Element[]> {
    const visited = new PageSet(this.meta.pageCount);
    const toVisit = [{ place: root, depth: 1 }];
    let previous: Buffer = NO_BYTES;
    for (let next = toVisit.pop(); next; next = toVisit.pop()) {
      const { place, depth } = next;
      if (depth > MAX_DEPTH) throw new MalformedError(`a tree is over ${MAX_DEPTH} levels deep`);
      const node = typeof place === "number" ? this.readNode(place, visited) : place;
      if (node.isLeaf) {
        for (const { key } of node.elements) {
          if (key.compare(previous) <= 0) {
            throw new MalformedError(`page ${node.page} has a key out of order`);
          }
          previous = key;
        }
        yield node.elements;
      } else {
        if (node.elements.length === 0) throw new MalformedError(`branch ${node.page} is empty`);
        for (const { child } of node.elements.toReversed()) {
          toVisit.push({ place: child!, depth: depth + 1 });
        }
      }
    }
  }

  private readNode(page: number, visited: PageSet): Node {
    visited.claim(page);
    const firstPage = this.readPages(page, 1);
    const header = decodeHeader(firstPage);
    if (header.page !== page) throw new MalformedError(`page ${page} bears another's number`);
    if (header.pageCount * this.meta.pageBytes > MAX_NODE_BYTES) {
      throw new MalformedError(`page ${page} runs on for over ${MAX_NODE_BYTES / MiB} MiB`);
    }
    for (let more = 1; more < header.pageCount; more++) visited.claim(page + more);
    this.pagesRead += header.pageCount;
    return decodeNode(header.pageCount === 1 ? firstPage : this.readPages(page, header.pageCount));
  }

  /** Only commands read, after the hash has cached the file. A thread would cost more than this. */
  private readPages(first: number, count: number): Buffer {
    const { pageBytes } = this.meta;
    const length = count * pageBytes;
    if (this.slab.length < length) this.slab = Buffer.allocUnsafe(Math.max(length, BATCH_BYTES));
    const bytes = this.slab.subarray(0, length);
    this.slab = this.slab.subarray(length);
    return bytes.subarray(0, readSync(this.file.fd, bytes, { position: first * pageBytes }));
  }
}

/** One bit for each page: 32 KiB for each GiB of the file. */
class PageSet {
  private readonly bits: Uint8Array;

  constructor(private readonly pageCount: number) {
    this.bits = new Uint8Array(Math.ceil(pageCount / 8));
  }

  claim(page: number): void {
    if (page < META_PAGES || page >= this.pageCount) {
      throw new MalformedError(`a tree leads to page ${page}, outside the data`);
    }
    const byte = Math.floor(page / 8);
    const bit = 1 << (page % 8);
    if (this.bits[byte]! & bit) throw new MalformedError(`a tree leads to page ${page} twice`);
    this.bits[byte]! |= bit;
  }
}

/** The newer of the valid meta pages. Without the first, the second's place must be guessed. */
async function findMeta(file: FileHandle): Promise<Meta | undefined> {
  const start = await readAt(file, 0, Math.max(...PAGE_SIZES) + META_BYTES);
  const metaAt = (offset: number): Meta | undefined => decodeMeta(start.subarray(offset));
  const first = metaAt(0);
  const pageBytes = PAGE_SIZES.find((size) => (first ?? metaAt(size))?.pageBytes === size);
  if (pageBytes === undefined) return undefined;
  const second = metaAt(pageBytes);
  if (second?.pageBytes !== pageBytes) return first;
  return first && first.transaction >= second.transaction ? first : second;
}

async function hashOf(file: FileHandle, sizeBytes: number, options: ReadOptions): Promise<Buffer> {
  const hash = createHash("sha256");
  const buffer = Buffer.allocUnsafe(Math.min(HASH_STEP_BYTES, sizeBytes));
  for (let start = 0; start < sizeBytes; start += HASH_STEP_BYTES) {
    const length = Math.min(HASH_STEP_BYTES, sizeBytes - start);
    const { bytesRead } = await file.read(buffer, 0, length, start);
    hash.update(buffer.subarray(0, bytesRead));
    options.onProgress?.(start + length, sizeBytes);
  }
  return hash.digest();
}

async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}

export function explained(path: string, error: unknown): unknown {
  if (error instanceof MalformedError) return refusal(path, `is malformed: ${error.message}`);
  if (error instanceof Error && "syscall" in error) {
    return refusal(path, `cannot be read (${error.message})`, "check the path and its permissions");
  }
  return error;
}

function refusal(
  path: string,
  problem: string,
  fix = "use another copy, or take a new one with `etcdctl snapshot save`",
): OperatorError {
  return new OperatorError(`${path} ${problem}; ${fix}`);
}
