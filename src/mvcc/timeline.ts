import type { Backend } from "../backend/backend.ts";
import type { Page } from "../backend/pages.ts";
import { invariant } from "../base/invariant.ts";
import { partitionPoint } from "../base/search.ts";
import { keyValueSize, readKeyFacts, writeKeyValue } from "../wire/key-value.ts";
import type { KeyFacts } from "../wire/key-value.ts";
import { FieldReader, FieldWriter, VARINT, countSize, nestedSize, tag } from "../wire/protobuf.ts";
import { NO_ROW } from "./rows.ts";
import type { Row, Rows } from "./rows.ts";
import type { Version } from "./version.ts";

// A page is a protobuf message. Each version is its sub-revision, unless 0, then its `KeyValue`.
const SUB = 1;
const KEY_VALUE = 2;

const storedSize = (sub: number, length: number): number => countSize(sub) + nestedSize(length);

/** Adds a version to the open page alone, which is all that a restore needs. Returns its length. */
export function writeVersion(
  backend: Backend,
  facts: KeyFacts,
  value: Buffer,
  sub: number,
): number {
  const length = keyValueSize(facts, value.length);
  const writer = backend.pages.append(storedSize(sub, length));
  const start = writer.count(SUB, sub).nested(KEY_VALUE, length).position;
  writeKeyValue(writer, facts, value);
  invariant(writer.position === start + length, "a version fills the room that it asked for");
  return length;
}

/** The versions in one page. Each row leads to its neighbour. */
interface Run {
  readonly page: Page;
  /** The number of versions that were added before this run's first. */
  readonly ordinal: number;
  /** The revision of the last version that it was given. */
  lastRevision: number;
  first: Row;
}

/** Versions in the order that they were made: what watches, hashes and the disk need. */
export class Timeline {
  /** The number of versions that are held. */
  length = 0;
  /** The size of their keys together. */
  keyBytes = 0;
  /** Of the version that was added last. */
  lastRevision = 0;

  readonly #backend: Backend;
  readonly #rows: Rows;
  #runs: Run[] = [];
  #added = 0;
  #lastRow = NO_ROW;

  constructor(backend: Backend, rows: Rows) {
    this.#backend = backend;
    this.#rows = rows;
  }

  append(facts: KeyFacts, value: Buffer, sub: number): Row {
    const length = writeVersion(this.#backend, facts, value, sub);
    const page = this.#backend.pages.open!;
    return this.#add(facts, sub, page, page.size - length, length);
  }

  /** Takes in the versions of a page that was found on disk. */
  adopt(page: Page, content: Buffer, onRow: (row: Row) => void): void {
    const reader = new FieldReader(content);
    for (let sub = 0; reader.before(content.length);) {
      if (reader.uint32() === tag(SUB, VARINT)) {
        sub = reader.uint32();
        continue;
      }
      const end = reader.limit();
      const offset = reader.pos;
      onRow(this.#add(readKeyFacts(reader, end), sub, page, offset, end - offset));
      sub = 0;
    }
  }

  /**
   * Every version from `revision` on that had been added by its first step. It may be resumed in a
   * later turn, and then skips nothing that a pin has kept.
   */
  *from(revision: number): Generator<Version, void, void> {
    const last = this.#runs.at(-1);
    if (last === undefined) return;
    const lastVersions = this.#versionsOf(last, revision);
    for (
      let run = this.#runAt(revision);
      run !== undefined && run.page.number < last.page.number;
      run = this.#runAfter(run.page.number)
    ) {
      for (const version of this.#versionsOf(run, revision)) yield version;
    }
    for (const version of lastVersions) yield version;
  }

  /** The first row of each page. Its neighbours must be read before the next sweep. */
  *firstRows(): Generator<Row, void, void> {
    for (let run = this.#runs[0]; run !== undefined; run = this.#runAfter(run.page.number)) {
      yield run.first;
    }
  }

  /** About how many versions `from` would give. */
  estimateFrom(revision: number): number {
    return this.#added - (this.#runAt(revision)?.ordinal ?? this.#added);
  }

  /**
   * Rewrites the pages that hold garbage as of `revision`, and yields how much each page held. It
   * goes oldest first, so that a crash cannot lose a deletion but keep the put before it.
   */
  *sweep(revision: number, onGarbage: (row: Row) => void): Generator<number, void, void> {
    const rows = this.#rows;
    for (let run = this.#runs[0]; run !== undefined; run = this.#runAfter(run.page.number)) {
      if (rows.modRevision(run.first) >= revision) break;
      const [garbage, kept]: [Row[], Row[]] = [[], []];
      for (let row = run.first; row !== NO_ROW; row = rows.neighbour(row)) {
        (rows.garbageAt(row) <= revision ? garbage : kept).push(row);
      }
      if (garbage.length > 0) this.#keepOnly(run, kept);
      for (const row of garbage) {
        onGarbage(row);
        this.length--;
        this.keyBytes -= rows.key(row).length;
        rows.free(row);
      }
      yield garbage.length;
    }
    this.#runs = this.#runs.filter((run) => run.first !== NO_ROW);
  }

  #keepOnly(run: Run, kept: readonly Row[]): void {
    const { pages } = this.#backend;
    const rows = this.#rows;
    const size = kept.reduce((sum, row) => sum + storedSize(rows.sub(row), rows.length(row)), 0);
    const writer = new FieldWriter(Buffer.allocUnsafe(size));
    for (const [position, row] of kept.entries()) {
      const [offset, length] = [rows.offset(row), rows.length(row)];
      const bytes = pages.peek(run.page, offset, length);
      rows.setOffset(
        row,
        writer.count(SUB, rows.sub(row)).bytes(KEY_VALUE, bytes).position - length,
      );
      rows.setNeighbour(row, kept[position + 1] ?? NO_ROW);
    }
    pages.replace(run.page, writer.buffer);
    run.first = kept[0] ?? NO_ROW;
  }

  #add(facts: KeyFacts, sub: number, page: Page, offset: number, length: number): Row {
    const row = this.#rows.add(facts, sub, page, offset, length);
    const run = this.#runs.at(-1);
    const lastRevision = (this.lastRevision = facts.modRevision);
    if (run?.page === page) {
      this.#rows.setNeighbour(this.#lastRow, row);
      run.lastRevision = lastRevision;
    } else {
      this.#runs.push({ page, ordinal: this.#added, lastRevision, first: row });
    }
    this.#added++;
    this.length++;
    this.keyBytes += facts.key.length;
    return (this.#lastRow = row);
  }

  #versionsOf({ first }: Run, fromRevision: number): Version[] {
    const rows = this.#rows;
    const versions: Version[] = [];
    for (let row = first; row !== NO_ROW; row = rows.neighbour(row)) {
      if (rows.modRevision(row) >= fromRevision) versions.push(rows.version(row));
    }
    return versions;
  }

  #runAt(revision: number): Run | undefined {
    return this.#runs[partitionPoint(this.#runs, (run) => run.lastRevision < revision)];
  }

  #runAfter(pageNumber: number): Run | undefined {
    return this.#runs[partitionPoint(this.#runs, (run) => run.page.number <= pageNumber)];
  }
}
