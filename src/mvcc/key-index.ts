import { endOf } from "../wire/keys.ts";
import type { Key, KeyRange } from "../wire/keys.ts";
import { RankedTree } from "./ranked-tree.ts";
import { NO_ROW } from "./rows.ts";
import type { Row, Rows } from "./rows.ts";
import type { Version } from "./version.ts";

export interface Slice {
  readonly rows: Row[];
  /** The part of the range that is still to be looked at, if any. */
  readonly rest: KeyRange | undefined;
}

/** Versions by key: what a read needs. */
export class KeyIndex {
  readonly #rows: Rows;
  /** Each key's latest row, from which its earlier ones are chained. */
  readonly #tree = new RankedTree<Row>();
  #lastRevision = 0;

  constructor(rows: Rows) {
    this.#rows = rows;
  }

  get liveKeys(): number {
    return this.#tree.count;
  }

  /** Adds a key's newest version, and returns the one that it supersedes. */
  add(row: Row): Row {
    const rows = this.#rows;
    const key = rows.key(row);
    const previous = this.#tree.get(key) ?? NO_ROW;
    if (previous !== NO_ROW) rows.chain(previous, row);
    this.#tree.set(key, row, !rows.isDeletion(row));
    this.#lastRevision = rows.modRevision(row);
    return previous;
  }

  /** The put that a read at `revision` finds. */
  at(key: Key, revision: number): Version | undefined {
    const row = this.#liveAt(this.#tree.get(key) ?? NO_ROW, revision);
    return row === NO_ROW ? undefined : this.#rows.version(row);
  }

  /** The number of keys in the range after the latest change. */
  countNow(range: KeyRange): number {
    return Math.max(0, this.#tree.rank(endOf(range)) - this.#tree.rank(range.start));
  }

  /** Looks at up to `limit` keys from one end of the range, for the puts live at `revision`. */
  slice(range: KeyRange, revision: number, limit: number, descending: boolean): Slice {
    const { start } = range;
    const end = endOf(range);
    const isPresent = revision >= this.#lastRevision;
    const latest = descending
      ? this.#tree.last(start, end, limit, isPresent)
      : this.#tree.first(start, end, limit, isPresent);
    const rows = isPresent
      ? latest
      : latest.map((row) => this.#liveAt(row, revision)).filter((row) => row !== NO_ROW);
    if (latest.length < limit) return { rows, rest: undefined };
    const lastKey = this.#rows.key(latest[limit - 1]!);
    return {
      rows,
      rest: descending ? { start, end: lastKey } : { start: `${lastKey}\0`, end },
    };
  }

  /** Call it before a row is freed. A key goes with its last one. */
  forget(row: Row): void {
    if (this.#rows.isLatest(row)) this.#tree.delete(this.#rows.key(row));
  }

  #liveAt(latest: Row, revision: number): Row {
    const row = this.#rows.asOf(latest, revision);
    return this.#rows.isDeletion(row) ? NO_ROW : row;
  }
}
