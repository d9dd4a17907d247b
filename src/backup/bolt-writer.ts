/**
 * Streams a snapshot file from front to back. Its first pages must give the root and the number of
 * pages, so the trees are laid out twice: from the sizes alone, and then for real. Each node is
 * written as soon as it is full, before its parent, so memory holds one node for each level.
 */
import { createHash } from "node:crypto";
import { KiB, MiB } from "../base/bytes.ts";
import { invariant } from "../base/invariant.ts";
import { NO_BYTES } from "../wire/protobuf.ts";
import { ELEMENT_BYTES, HASH_BYTES, HEADER_BYTES, MAX_KEY_BYTES } from "./bolt-pages.ts";
import { META_PAGES, encodeBucket, encodeMeta, encodeNode } from "./bolt-pages.ts";
import type { BoltRecord, Element, Node } from "./bolt-pages.ts";

/** A record whose bytes are asked for only when its page is written, and never kept. */
export interface LazyRecord {
  readonly keyBytes: number;
  readonly valueBytes: number;
  key(): Buffer;
  value(): Buffer;
}

export interface BucketSource {
  readonly name: string;
  /** In key order, and the same at every call. `undefined` stands for work that found nothing. */
  readonly records: () => Iterable<LazyRecord | undefined>;
}

export interface Chunk {
  /** At most 1 MiB, and valid until the next step. */
  readonly bytes: Buffer;
  readonly remainingBytes: number;
}

type LazyElement = LazyRecord & Pick<Element, "child" | "isBucket">;

interface LazyNode extends Omit<Node, "elements"> {
  readonly elements: readonly LazyElement[];
  /** The last element of its left neighbour. */
  readonly before: LazyRecord;
}

/** A node that still takes elements. */
interface OpenNode {
  readonly elements: LazyElement[];
  readonly before: LazyRecord;
  sizeBytes: number;
}

const PAGE_BYTES = 4096;
const CHUNK_BYTES = MiB;
/** A node of several pages wastes less at its end: with 1 KB values, the file is a fifth smaller. */
const NODE_BYTES = 8 * PAGE_BYTES;
const SLICE_BYTES = 768 * KiB;
/** What a record adds to a slice beyond its value, even if it is left out. */
const RECORD_EFFORT_BYTES = 256;

export function lazy({ key, value }: BoltRecord): LazyRecord {
  return { keyBytes: key.length, valueBytes: value.length, key: () => key, value: () => value };
}

/** Each step is a slice of work, and may give a chunk. The last is the SHA-256 of the others. */
export function* writeBolt(
  buckets: readonly BucketSource[],
  nodeBytes: number = NODE_BYTES,
): Generator<Chunk | undefined, void, void> {
  const plan = new Layout(nodeBytes);
  for (const _ of plan.nodes(buckets)) yield;

  const hash = createHash("sha256");
  let remainingBytes = plan.pageCount * PAGE_BYTES + HASH_BYTES;
  for (const run of pages(buckets, plan)) {
    if (run.length === 0) yield;
    for (let start = 0; start < run.length; start += CHUNK_BYTES) {
      const bytes = run.subarray(start, start + CHUNK_BYTES);
      hash.update(bytes);
      remainingBytes -= bytes.length;
      yield { bytes, remainingBytes };
    }
  }
  yield { bytes: hash.digest(), remainingBytes: 0 };
}

function* pages(buckets: readonly BucketSource[], plan: Layout): Generator<Buffer, void, void> {
  const meta = { pageBytes: PAGE_BYTES, root: plan.root, pageCount: plan.pageCount };
  yield Buffer.concat(
    [0, 1].map((page) => encodeMeta(page, { ...meta, transaction: BigInt(page) })),
  );
  const layout = new Layout(plan.nodeBytes);
  // A fresh buffer for each slice would soon cost a collection of the member's whole heap.
  let scratch: Buffer = NO_BYTES;
  for (const nodes of layout.nodes(buckets)) {
    const length = nodes.reduce((sum, node) => sum + node.pageCount, 0) * PAGE_BYTES;
    if (scratch.length < length) scratch = Buffer.allocUnsafe(2 * length);
    const run = scratch.subarray(0, length).fill(0);
    for (const node of nodes) {
      encodeNode(filled(node), run.subarray((node.page - nodes[0]!.page) * PAGE_BYTES));
    }
    yield run;
  }
  invariant(
    layout.root === plan.root && layout.pageCount === plan.pageCount,
    "a backup's records are the same in both passes",
  );
}

function filled(node: LazyNode): Node {
  let previous = node.before.key();
  const elements = node.elements.map((element): Element => {
    const [key, value] = [element.key(), element.value()];
    invariant(key.compare(previous) > 0, "a bucket's keys ascend, and none is empty");
    invariant(key.length <= MAX_KEY_BYTES, "a key is short enough for bbolt");
    previous = key;
    return { key, value, child: element.child, isBucket: element.isBucket };
  });
  return { ...node, elements };
}

/** Packs records into nodes and gives those their pages. It looks at nothing but lengths. */
class Layout {
  readonly nodeBytes: number;
  pageCount = META_PAGES;
  root = 0;
  /** The open node at each level of the tree that is being built, from its leaf upwards. */
  #levels: OpenNode[] = [];
  readonly #finished: LazyNode[] = [];

  constructor(nodeBytes: number) {
    this.nodeBytes = nodeBytes;
  }

  /** Yields all nodes, in the order of their pages, a slice of work at a time. */
  *nodes(buckets: readonly BucketSource[]): Generator<LazyNode[], void, void> {
    const directory: BoltRecord[] = [];
    for (const bucket of buckets) {
      const records = bucket.records()[Symbol.iterator]();
      while (this.#addSlice(records)) yield this.#finished.splice(0);
      directory.push({ key: Buffer.from(bucket.name), value: encodeBucket(this.#finishTree()) });
    }
    for (const entry of directory.sort((a, b) => a.key.compare(b.key))) {
      this.#add(0, { ...lazy(entry), isBucket: true });
    }
    this.root = this.#finishTree();
    yield this.#finished.splice(0);
  }

  /** Returns whether more may follow. */
  #addSlice(records: Iterator<LazyRecord | undefined, unknown>): boolean {
    for (let effort = 0; effort < SLICE_BYTES; effort += RECORD_EFFORT_BYTES) {
      const { done, value: record } = records.next();
      if (done === true) return false;
      if (record === undefined) continue;
      this.#add(0, record);
      effort += record.valueBytes;
    }
    return true;
  }

  #add(height: number, element: LazyElement): void {
    let level = (this.#levels[height] ??= openNode(NOTHING));
    // bbolt needs two children in every branch. Closing a node one element late ensures that
    // both it and the next one have two, even if the tree ends here.
    if (level.sizeBytes > this.nodeBytes && level.elements.length > 2) {
      const spilled = level.elements.pop()!;
      level.sizeBytes -= sizeOf(spilled);
      this.#add(height + 1, this.#close(height));
      level = this.#levels[height] = openNode(level.elements.at(-1)!);
      this.#add(height, spilled);
    }
    level.elements.push(element);
    level.sizeBytes += sizeOf(element);
  }

  /** Returns the root's page. */
  #finishTree(): number {
    this.#levels[0] ??= openNode(NOTHING);
    let height = 0;
    for (; height < this.#levels.length - 1; height++) this.#add(height + 1, this.#close(height));
    const { child } = this.#close(height);
    this.#levels = [];
    return child;
  }

  /** Returns the element by which a parent points to the closed node. */
  #close(height: number): LazyElement & { child: number } {
    const { elements, before, sizeBytes } = this.#levels[height]!;
    const page = this.pageCount;
    const pageCount = Math.ceil(sizeBytes / PAGE_BYTES);
    this.pageCount += pageCount;
    this.#finished.push({ page, pageCount, isLeaf: height === 0, elements, before });
    const [first = NOTHING] = elements;
    return { ...NOTHING, keyBytes: first.keyBytes, key: () => first.key(), child: page };
  }
}

const NOTHING = lazy({ key: NO_BYTES, value: NO_BYTES });

function openNode(before: LazyRecord): OpenNode {
  return { elements: [], before, sizeBytes: HEADER_BYTES };
}

function sizeOf({ keyBytes, valueBytes }: LazyRecord): number {
  return ELEMENT_BYTES + keyBytes + valueBytes;
}
