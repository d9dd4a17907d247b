/**
 * Streams a snapshot file from front to back. Its first pages must give the root and the number of
 * pages, so the trees are laid out twice: from the sizes alone, and then for real. Each node is
 * written as soon as it is full, before its parent, so memory holds one node for each level.
 */
import { createHash } from "node:crypto";
import { invariant } from "../base/invariant.ts";
import {
  type BoltRecord,
  type Element,
  ELEMENT_BYTES,
  encodeBucket,
  encodeMeta,
  encodeNode,
  HASH_BYTES,
  HEADER_BYTES,
  MAX_KEY_BYTES,
  type Meta,
  META_PAGES,
  NO_BYTES,
  type Node,
} from "./bolt-pages.ts";

type Batches<Item> = AsyncIterable<readonly Item[]> | Iterable<readonly Item[]>;

interface Sized {
  readonly length: number;
}

export interface BucketSource {
  readonly name: string;
  /** In key order, and the same at every call. The buffers must not change afterwards. */
  readonly records: () => Batches<BoltRecord>;
  /** The same records by their lengths alone, if that is cheaper than reading them twice. */
  readonly sizes?: () => Batches<{ readonly key: Sized; readonly value: Sized }>;
}

export interface BoltStream {
  /** Of all the chunks together. */
  readonly sizeBytes: number;
  /** Each is at most 1 MiB, and valid until the next is taken. The last is the SHA-256 of the rest. */
  readonly chunks: AsyncGenerator<Buffer, void, void>;
}

const PAGE_BYTES = 4096;
const CHUNK_BYTES = 1 << 20;
/** A node of several pages wastes less at its end: with 1 KB values, the file is a fifth smaller. */
const NODE_BYTES = 8 * PAGE_BYTES;

/** Resolves after the first pass. The second runs as fast as the chunks are taken. */
export async function writeBolt(
  buckets: readonly BucketSource[],
  nodeBytes: number = NODE_BYTES,
): Promise<BoltStream> {
  const plan = new Layout<Sized>(nodeBytes);
  for await (const _ of plan.nodes(buckets, ({ sizes, records }) => (sizes ?? records)()));
  const { root, pageCount } = plan;
  return {
    sizeBytes: pageCount * PAGE_BYTES + HASH_BYTES,
    chunks: inHashedChunks(pages(buckets, nodeBytes, { pageBytes: PAGE_BYTES, root, pageCount })),
  };
}

async function* pages(
  buckets: readonly BucketSource[],
  nodeBytes: number,
  meta: Omit<Meta, "transaction">,
): AsyncGenerator<Buffer> {
  yield Buffer.concat(
    [0, 1].map((page) => encodeMeta(page, { ...meta, transaction: BigInt(page) })),
  );
  const layout = new Layout<Buffer>(nodeBytes);
  // A fresh buffer for each batch would soon cost a collection of the member's whole heap.
  let scratch: Buffer = NO_BYTES;
  for await (const nodes of layout.nodes(buckets, ({ records }) => checked(records()))) {
    const length = nodes.reduce((sum, node) => sum + node.pageCount, 0) * PAGE_BYTES;
    if (scratch.length < length) scratch = Buffer.allocUnsafe(2 * length);
    const bytes = scratch.subarray(0, length).fill(0);
    for (const node of nodes) {
      encodeNode(node, bytes.subarray((node.page - nodes[0]!.page) * PAGE_BYTES));
    }
    yield bytes;
  }
  invariant(
    layout.root === meta.root && layout.pageCount === meta.pageCount,
    "a backup's records are the same in both passes",
  );
}

async function* checked(batches: Batches<BoltRecord>): AsyncGenerator<readonly BoltRecord[]> {
  let previous: Buffer = NO_BYTES;
  for await (const batch of batches) {
    for (const { key } of batch) {
      invariant(key.compare(previous) > 0, "a bucket's keys ascend, and none is empty");
      invariant(key.length <= MAX_KEY_BYTES, "a bucket's keys are short enough for bbolt");
      previous = key;
    }
    yield batch;
  }
}

async function* inHashedChunks(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void, void> {
  const hash = createHash("sha256");
  for await (const bytes of source) {
    for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
      const chunk = bytes.subarray(start, start + CHUNK_BYTES);
      hash.update(chunk);
      yield chunk;
    }
  }
  yield hash.digest();
}

/** Packs records into nodes and gives those their pages. It looks at nothing but lengths. */
class Layout<Bytes extends Sized> {
  pageCount = META_PAGES;
  root = 0;
  /** The open node at each level of the tree that is being built, from its leaf upwards. */
  private levels: { elements: Element<Bytes | Buffer>[]; sizeBytes: number }[] = [];
  private readonly finished: Node<Bytes | Buffer>[] = [];

  constructor(private readonly nodeBytes: number) {}

  /** Yields all nodes, in the order of their pages. */
  async *nodes(
    buckets: readonly BucketSource[],
    read: (bucket: BucketSource) => Batches<Element<Bytes>>,
  ): AsyncGenerator<Node<Bytes | Buffer>[]> {
    const directory: Element[] = [];
    for (const bucket of buckets) {
      for await (const batch of read(bucket)) {
        for (const record of batch) this.add(0, record);
        yield this.finished.splice(0);
      }
      const value = encodeBucket(this.finishTree());
      directory.push({ key: Buffer.from(bucket.name), value, isBucket: true });
    }
    for (const entry of directory.sort((a, b) => a.key.compare(b.key))) this.add(0, entry);
    this.root = this.finishTree();
    yield this.finished.splice(0);
  }

  private add(height: number, element: Element<Bytes | Buffer>): void {
    const level = (this.levels[height] ??= { elements: [], sizeBytes: HEADER_BYTES });
    // bbolt needs two children in every branch. Closing a node one element late ensures that
    // both it and the next one have two, even if the tree ends here.
    if (level.sizeBytes > this.nodeBytes && level.elements.length > 2) {
      const spilled = level.elements.pop()!;
      level.sizeBytes -= sizeOf(spilled);
      this.add(height + 1, this.close(height));
      level.elements = [spilled];
      level.sizeBytes = HEADER_BYTES + sizeOf(spilled);
    }
    level.elements.push(element);
    level.sizeBytes += sizeOf(element);
  }

  /** Returns the root's page. */
  private finishTree(): number {
    this.levels[0] ??= { elements: [], sizeBytes: HEADER_BYTES };
    let height = 0;
    for (; height < this.levels.length - 1; height++) this.add(height + 1, this.close(height));
    const { child } = this.close(height);
    this.levels = [];
    return child;
  }

  /** Returns the element by which a parent points to the closed node. */
  private close(height: number): Element<Bytes | Buffer> & { child: number } {
    const { elements, sizeBytes } = this.levels[height]!;
    const page = this.pageCount;
    const pageCount = Math.ceil(sizeBytes / PAGE_BYTES);
    this.pageCount += pageCount;
    this.finished.push({ page, pageCount, isLeaf: height === 0, elements });
    return { key: elements[0]?.key ?? NO_BYTES, value: NO_BYTES, child: page };
  }
}

function sizeOf({ key, value }: Element<Sized>): number {
  return ELEMENT_BYTES + key.length + value.length;
}
