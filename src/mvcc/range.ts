import type { Work } from "../base/work.ts";
import { contains } from "../wire/keys.ts";
import type { KeyRange } from "../wire/keys.ts";
import { SortOrder, SortTarget } from "../wire/messages.ts";
import type { Range } from "../wire/operations.ts";
import { Ranking } from "./ranking.ts";
import type { Rank } from "./ranking.ts";
import type { Row } from "./rows.ts";
import { SLICE, SLICE_BYTES } from "./store.ts";
import type { Store } from "./store.ts";
import type { Version } from "./version.ts";

export interface Found {
  /** Not versions, which in a large answer would live long enough to burden the collector. */
  readonly rows: readonly Row[];
  /** The number of keys in the range, whatever the limit and the filters. */
  readonly count: number;
  /** Whether the limit cut the result. */
  readonly more: boolean;
}

/** Answers a range request at `revision`. In key order and unfiltered, it costs its own size. */
export function* find(store: Store, request: Range, revision: number): Work<Found> {
  if (request.end === undefined) return findOne(store, request, revision);
  if (request.countOnly) {
    return { rows: [], count: yield* countAt(store, request, revision), more: false };
  }
  const limit = request.limit > 0 ? request.limit : Infinity;
  const found = yield* (request.sortTarget === SortTarget.KEY ? inKeyOrder : ranked)(
    store,
    request,
    revision,
    limit + 1,
  );
  const more = found.length > limit;
  const sawAll = !more && !hasFilter(request);
  const count = sawAll ? found.length : yield* countAt(store, request, revision);
  if (more) found.length = limit;
  return { rows: found, count, more };
}

function findOne(store: Store, request: Range, revision: number): Found {
  const version = store.index.at(request.start, revision);
  if (version === undefined) return { rows: [], count: 0, more: false };
  const isWanted = !request.countOnly && passesFilter(request, version);
  return { rows: isWanted ? [version.row] : [], count: 1, more: false };
}

function* inKeyOrder(store: Store, request: Range, revision: number, wanted: number): Work<Row[]> {
  const descending = request.sortOrder === SortOrder.DESCEND;
  const isFiltered = hasFilter(request);
  const found: Row[] = [];
  // Deleted and filtered keys take up looks, so only the first look is as short as the limit.
  let look = Math.min(SLICE, wanted);
  for (let range: KeyRange = request; ; look = SLICE) {
    const { rows, rest } = store.index.slice(range, revision, look, descending);
    for (const row of rows) {
      if (isFiltered && !passesFilter(request, store.rows.version(row))) continue;
      if (found.push(row) === wanted) return found;
    }
    if (rest === undefined) return found;
    range = rest;
    if (look === SLICE) yield;
  }
}

function* ranked(store: Store, request: Range, revision: number, wanted: number): Work<Row[]> {
  const ranking = new Ranking<Row>(wanted, request.sortOrder === SortOrder.DESCEND);
  const readsValues = request.sortTarget === SortTarget.VALUE;
  yield* visit(store, request, revision, readsValues, (version) => {
    if (passesFilter(request, version)) ranking.add(version.row, rankOf(store, request, version));
    return true;
  });
  return yield* ranking.finish();
}

function rankOf(store: Store, request: Range, version: Version): Rank {
  if (request.sortTarget === SortTarget.VERSION) return version.version;
  if (request.sortTarget === SortTarget.CREATE) return version.createRevision;
  if (request.sortTarget === SortTarget.MOD) return version.modRevision;
  // As strings, the values of a large database would overflow the heap.
  return store.value(version);
}

/** Shows `visitor` each version live at `revision`, in key order. Tells if it accepted all. */
export function* visit(
  store: Store,
  range: KeyRange,
  revision: number,
  readsValues: boolean,
  visitor: (version: Version) => boolean,
): Work<boolean> {
  let bytes = 0;
  for (let next = range; ; yield) {
    const { rows, rest } = store.index.slice(next, revision, SLICE, false);
    for (const row of rows) {
      const version = store.rows.version(row);
      if (!visitor(version)) return false;
      if (!readsValues || (bytes += version.page.size) < SLICE_BYTES) continue;
      bytes = 0;
      yield;
    }
    if (rest === undefined) return true;
    next = rest;
  }
}

/** The number of keys in the range at `revision`. */
export function* countAt(store: Store, range: KeyRange, revision: number): Work<number> {
  let count = store.index.countNow(range);
  if (store.timeline.lastRevision <= revision) return count;
  if (store.timeline.estimateFrom(revision + 1) > count + SLICE) {
    // More has changed than the range holds, so walking the range is the cheaper way.
    count = 0;
    yield* visit(store, range, revision, false, () => {
      count++;
      return true;
    });
    return count;
  }
  // Undo the creations and deletions since then.
  let seen = 0;
  for (const change of store.timeline.from(revision + 1)) {
    if (change.version <= 1 && contains(range, change.key)) count += change.isDeletion ? 1 : -1;
    if (++seen % (SLICE * 8) === 0) yield;
  }
  return count;
}

export function hasFilter(request: Range): boolean {
  const { minModRevision, maxModRevision, minCreateRevision, maxCreateRevision } = request;
  return (
    minModRevision !== 0 ||
    maxModRevision !== 0 ||
    minCreateRevision !== 0 ||
    maxCreateRevision !== 0
  );
}

function passesFilter(request: Range, { modRevision, createRevision }: Version): boolean {
  return (
    modRevision >= request.minModRevision &&
    createRevision >= request.minCreateRevision &&
    (request.maxModRevision === 0 || modRevision <= request.maxModRevision) &&
    (request.maxCreateRevision === 0 || createRevision <= request.maxCreateRevision)
  );
}
