/**
 * Streams a snapshot file from front to back. Its first pages must give the root and the number of
 * pages, so the trees are first laid out from the sizes alone, a level at a time from the leaves
 * up. Keys and values are read only when their node is written, and are never kept.
 */
import { createHash } from "node:crypto";
import { KiB } from "../base/bytes.ts";
import { invariant } from "../base/invariant.ts";
import type { Work } from "../base/work.ts";
import { ELEMENT_BYTES, HASH_BYTES, HEADER_BYTES, MAX_KEY_BYTES } from "./bolt-pages.ts";
import { MAX_NODE_BYTES, META_PAGES, encodeBucket, encodeMeta, encodeNode } from "./bolt-pages.ts";
import type { BoltRecord, NodePlan, Records } from "./bolt-pages.ts";

export interface Chunk {
  /** Valid until the next step. */
  readonly bytes: Buffer;
  readonly remainingBytes: number;
}

const PAGE_BYTES = 4096;
const CHUNK_BYTES = 256 * KiB;
/** A node of several pages wastes less at its end: with 1 KB values, the file is a fifth smaller. */
const NODE_BYTES = 8 * PAGE_BYTES;
const NODES_PER_SLICE = 64;

/** Records that are in memory, in key order. */
export function listed(list: readonly BoltRecord[]): Records {
  return {
    length: list.length,
    keyBytes: (at) => list[at]!.key.length,
    valueBytes: (at) => list[at]!.value.length,
    writeKey: (at, writer) => writer.raw(list[at]!.key),
    writeValue: (at, writer) => writer.raw(list[at]!.value),
  };
}

export const sorted = (records: BoltRecord[]): BoltRecord[] =>
  records.sort((a, b) => a.key.compare(b.key));

/** Each step is a slice of work, and may give a chunk. The last is the SHA-256 of the others. */
export function* writeBolt(
  buckets: ReadonlyMap<string, Records>,
  nodeBytes: number = NODE_BYTES,
): Generator<Chunk | void, void, void> {
  const layout = new Layout(nodeBytes);
  const directory: BoltRecord[] = [];
  for (const [name, records] of buckets) {
    const root = yield* layout.addTree(records, "records");
    directory.push({ key: Buffer.from(name), value: encodeBucket(root) });
  }
  const root = yield* layout.addTree(listed(sorted(directory)), "buckets");

  const hash = createHash("sha256");
  let remainingBytes = layout.pageCount * PAGE_BYTES + HASH_BYTES;
  for (const run of pages(layout, root)) {
    for (let start = 0; start < run.length; start += CHUNK_BYTES) {
      const bytes = run.subarray(start, start + CHUNK_BYTES);
      hash.update(bytes);
      remainingBytes -= bytes.length;
      yield { bytes, remainingBytes };
    }
  }
  yield { bytes: hash.digest(), remainingBytes: 0 };
}

function* pages({ nodes, pageCount }: Layout, root: number): Generator<Buffer, void, void> {
  const meta = { pageBytes: PAGE_BYTES, root, pageCount };
  yield Buffer.concat(
    [0, 1].map((page) => encodeMeta(page, { ...meta, transaction: BigInt(page) })),
  );
  // A fresh buffer for each run would soon cost a collection of the member's whole heap.
  let scratch = Buffer.allocUnsafe(CHUNK_BYTES);
  let used = 0;
  for (const node of nodes) {
    const length = node.pageCount * PAGE_BYTES;
    if (used + length > scratch.length) {
      yield scratch.subarray(0, used);
      used = 0;
      if (length > scratch.length) scratch = Buffer.allocUnsafe(2 * length);
    }
    encodeNode(node, scratch.subarray(used, (used += length)));
  }
  yield scratch.subarray(0, used);
}

/** Packs records into nodes and gives those their pages. It looks at nothing but lengths. */
class Layout {
  /** In the order of their pages. */
  readonly nodes: NodePlan[] = [];
  pageCount = META_PAGES;
  readonly #nodeBytes: number;

  constructor(nodeBytes: number) {
    this.#nodeBytes = nodeBytes;
  }

  /** Returns the root's page. */
  *addTree(records: Records, holds: NodePlan["holds"]): Work<number> {
    const level = [this.#addNode(records, 0, holds)];
    while (level.at(-1)!.end < records.length) {
      if (level.push(this.#addNode(records, level.at(-1)!.end, holds)) % NODES_PER_SLICE === 0)
        yield;
    }
    return level.length === 1 ? level[0]!.page : yield* this.addTree(firstKeys(level), level);
  }

  #addNode(records: Records, start: number, holds: NodePlan["holds"]): NodePlan {
    let sizeBytes = HEADER_BYTES;
    let end = start;
    for (; end < records.length; end++) {
      const keyBytes = records.keyBytes(end);
      invariant(keyBytes <= MAX_KEY_BYTES, "a key is short enough for bbolt");
      const grownBytes = sizeBytes + ELEMENT_BYTES + keyBytes + records.valueBytes(end);
      // bbolt needs two children in every branch: in this one, and in the next.
      if (grownBytes > this.#nodeBytes && end - start >= 2 && records.length - end >= 2) break;
      // Only a leaf can grow too large to be read back, and a leaf may hold a single record.
      if (grownBytes > MAX_NODE_BYTES && end > start) break;
      sizeBytes = grownBytes;
    }
    const pageCount = Math.ceil(sizeBytes / PAGE_BYTES);
    const node = { page: this.pageCount, pageCount, records, start, end, holds };
    this.pageCount += pageCount;
    this.nodes.push(node);
    return node;
  }
}

function firstKeys(nodes: readonly NodePlan[]): Records {
  const { records } = nodes[0]!;
  return {
    length: nodes.length,
    keyBytes: (at) => records.keyBytes(nodes[at]!.start),
    valueBytes: () => 0,
    writeKey: (at, writer) => records.writeKey(nodes[at]!.start, writer),
    writeValue() {},
  };
}
