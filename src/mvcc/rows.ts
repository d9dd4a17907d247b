// The facts of every version, as rows of numbers outside the JavaScript heap. Millions of objects
// would have to be copied as they aged, and visited by each full collection.
//
// The rows of one key form a chain. Besides its predecessor, each can jump to one that is 1, 3, 7,
// 15... steps back, so that the chain is searched in a logarithm of its length (Myers, "An
// applicative random-access stack"):
//
//     1 <- 2 <- 3 <- 4 <- 5 <- 6 <- 7 <- 8      4 jumps to 1, 7 to 4, and 8 to 1
import type { Page } from "../backend/pages.ts";
import { invariant } from "../base/invariant.ts";
import type { KeyFacts } from "../wire/key-value.ts";
import type { Key } from "../wire/keys.ts";
import { Version } from "./version.ts";

/** Names a version until that is swept. Then it is used again. */
export type Row = number;
export const NO_ROW: Row = 0;

/** Where each field is. These are eight bytes wide... */
const enum Wide {
  ModRevision = 0,
  CreateRevision = 8,
  Version = 16,
  JumpRevision = 24,
}
const LEASE_AT = 32;
/** ...and these four. */
const enum Narrow {
  Sub = 40,
  Offset = 44,
  Length = 48,
  Previous = 52,
  Next = 56,
  Jump = 60,
  JumpSteps = 64,
  /** The next row in its page, or among the free ones. */
  Neighbour = 68,
}
const ROW_BYTES = 72;
const BLOCK_BITS = 10;
const BLOCK_ROWS = 1 << BLOCK_BITS;

class Block {
  readonly numbers = new DataView(new ArrayBuffer(BLOCK_ROWS * ROW_BYTES));
  readonly keys: Key[] = [""];
  readonly pages: (Page | undefined)[] = [undefined];
}

const slotOf = (row: Row): number => row & (BLOCK_ROWS - 1);

export class Rows {
  readonly #blocks = [new Block()];
  #highest = NO_ROW;
  #firstFree = NO_ROW;

  add(facts: KeyFacts, sub: number, page: Page, offset: number, length: number): Row {
    const row = this.#take();
    const block = this.#blockOf(row);
    block.keys[slotOf(row)] = facts.key;
    block.pages[slotOf(row)] = page;
    block.numbers.setBigInt64(slotOf(row) * ROW_BYTES + LEASE_AT, facts.lease, true);
    this.#setWide(row, Wide.ModRevision, facts.modRevision);
    this.#setWide(row, Wide.CreateRevision, facts.createRevision);
    this.#setWide(row, Wide.Version, facts.version);
    this.#setNarrow(row, Narrow.Sub, sub);
    this.#setNarrow(row, Narrow.Offset, offset);
    this.#setNarrow(row, Narrow.Length, length);
    return row;
  }

  /** Makes `row` the successor of its key's latest. */
  chain(latest: Row, row: Row): void {
    this.#blockOf(row).keys[slotOf(row)] = this.key(latest);
    this.#setNarrow(latest, Narrow.Next, row);
    this.#setNarrow(row, Narrow.Previous, latest);
    // Two jumps of equal length, and one step, make the next longer jump.
    const near = this.#jumpOf(latest);
    const far = near && this.#jumpOf(near);
    const steps = this.#narrow(latest, Narrow.JumpSteps);
    const joins = far !== NO_ROW && steps === this.#narrow(near, Narrow.JumpSteps);
    const target = joins ? far : latest;
    this.#setNarrow(row, Narrow.Jump, target);
    this.#setNarrow(row, Narrow.JumpSteps, joins ? 2 * steps + 1 : 1);
    this.#setWide(row, Wide.JumpRevision, this.modRevision(target));
  }

  /** The last row of the chain that is no newer than `revision`. */
  asOf(latest: Row, revision: number): Row {
    let row = latest;
    while (row !== NO_ROW && this.modRevision(row) > revision) {
      const jump = this.#wide(row, Wide.JumpRevision) > revision ? this.#jumpOf(row) : NO_ROW;
      row = jump || this.#narrow(row, Narrow.Previous);
    }
    return row;
  }

  /** It must be the oldest of its chain. */
  free(row: Row): void {
    const next = this.#narrow(row, Narrow.Next);
    if (next !== NO_ROW) this.#setNarrow(next, Narrow.Previous, NO_ROW);
    const { numbers, keys, pages } = this.#blockOf(row);
    for (let at = 0; at < ROW_BYTES; at += 8) numbers.setFloat64(slotOf(row) * ROW_BYTES + at, 0);
    keys[slotOf(row)] = "";
    pages[slotOf(row)] = undefined;
    this.setNeighbour(row, this.#firstFree);
    this.#firstFree = row;
  }

  version(row: Row): Version {
    return new Version(
      row,
      this.key(row),
      this.#wide(row, Wide.CreateRevision),
      this.modRevision(row),
      this.#wide(row, Wide.Version),
      this.lease(row),
      this.sub(row),
      this.#supersededAt(row),
      this.page(row),
      this.length(row),
    );
  }

  of({ row, modRevision }: Version): Row {
    invariant(this.modRevision(row) === modRevision, "a version is read before it is swept");
    return row;
  }

  page(row: Row): Page {
    return this.#blockOf(row).pages[slotOf(row)]!;
  }

  key(row: Row): Key {
    return this.#blockOf(row).keys[slotOf(row)]!;
  }

  modRevision(row: Row): number {
    return this.#wide(row, Wide.ModRevision);
  }

  lease(row: Row): bigint {
    return this.#blockOf(row).numbers.getBigInt64(slotOf(row) * ROW_BYTES + LEASE_AT, true);
  }

  isDeletion(row: Row): boolean {
    return this.#wide(row, Wide.Version) === 0;
  }

  isLatest(row: Row): boolean {
    return this.#narrow(row, Narrow.Next) === NO_ROW;
  }

  /**
   * The first compaction that may drop a version. Reads need a put until it is superseded, and a
   * watch that starts at the compaction revision needs every change made there.
   */
  garbageAt(row: Row): number {
    const nextRevision = this.modRevision(row) + 1;
    if (this.isDeletion(row)) return nextRevision;
    const supersededAt = this.#supersededAt(row);
    return supersededAt === 0 ? Infinity : Math.max(supersededAt, nextRevision);
  }

  sub(row: Row): number {
    return this.#narrow(row, Narrow.Sub);
  }

  length(row: Row): number {
    return this.#narrow(row, Narrow.Length);
  }

  /** Within its page. A sweep may move it. */
  offset(row: Row): number {
    return this.#narrow(row, Narrow.Offset);
  }

  setOffset(row: Row, offset: number): void {
    this.#setNarrow(row, Narrow.Offset, offset);
  }

  neighbour(row: Row): Row {
    return this.#narrow(row, Narrow.Neighbour);
  }

  setNeighbour(row: Row, neighbour: Row): void {
    this.#setNarrow(row, Narrow.Neighbour, neighbour);
  }

  #take(): Row {
    const row = this.#firstFree;
    if (row === NO_ROW) {
      if (slotOf(++this.#highest) === 0) this.#blocks.push(new Block());
      return this.#highest;
    }
    this.#firstFree = this.neighbour(row);
    this.setNeighbour(row, NO_ROW);
    return row;
  }

  /** The row that it led to may have been swept, and its place taken by a newer one. */
  #jumpOf(row: Row): Row {
    const jump = this.#narrow(row, Narrow.Jump);
    return this.modRevision(jump) === this.#wide(row, Wide.JumpRevision) ? jump : NO_ROW;
  }

  /** The fields of `NO_ROW` are all 0. */
  #supersededAt(row: Row): number {
    return this.modRevision(this.#narrow(row, Narrow.Next));
  }

  #blockOf(row: Row): Block {
    return this.#blocks[row >>> BLOCK_BITS]!;
  }

  #wide(row: Row, field: Wide): number {
    return this.#blockOf(row).numbers.getFloat64(slotOf(row) * ROW_BYTES + field, true);
  }

  #setWide(row: Row, field: Wide, value: number): void {
    this.#blockOf(row).numbers.setFloat64(slotOf(row) * ROW_BYTES + field, value, true);
  }

  #narrow(row: Row, field: Narrow): number {
    return this.#blockOf(row).numbers.getInt32(slotOf(row) * ROW_BYTES + field, true);
  }

  #setNarrow(row: Row, field: Narrow, value: number): void {
    this.#blockOf(row).numbers.setInt32(slotOf(row) * ROW_BYTES + field, value, true);
  }
}
