import type { Work } from "../base/work.ts";
import type { State } from "../member/state.ts";
import { countAt, find, hasFilter } from "../mvcc/range.ts";
import { encodeChunk, rangeResult } from "../mvcc/results.ts";
import type { Row } from "../mvcc/rows.ts";
import type { Store } from "../mvcc/store.ts";
import { Code, EtcdError } from "../wire/errors.ts";
import type { Key } from "../wire/keys.ts";
import { SortOrder, SortTarget } from "../wire/messages.ts";
import type { Range } from "../wire/operations.ts";
import type { ApiContext } from "./context.ts";
import { checkTrusted, consistencyOf } from "./reading.ts";

/** The first chunk is small, so that the client can start early. */
const FIRST_CHUNK_KEYS = 10;
const MAX_CHUNK_KEYS = 16_384;

/** What the whole stream will hold. */
interface Extent {
  readonly request: Range;
  readonly headerRevision: number;
  readonly revision: number;
  /** Of the keys in the range, `total` are sent. */
  readonly count: number;
  readonly total: number;
}

/** How far the stream has got. */
interface Cursor {
  readonly start: Key;
  readonly sent: number;
  /** For the next chunk. */
  readonly limit: number;
}

/** Sends a range in chunks, all from one revision. A slow reader holds nothing but its place. */
export async function* streamRange(request: Range, context: ApiContext): AsyncIterable<Buffer> {
  const { member } = context;
  checkStreamable(request);
  const consistency = consistencyOf(request, member);
  const extent = await member.read(consistency, ({ store }) => measure(store, request));
  let cursor: Cursor = { start: request.start, sent: 0, limit: FIRST_CHUNK_KEYS };
  do {
    const { chunk, next } = await member.read("serializable", (state) =>
      chunkAt(cursor, extent, state, context),
    );
    cursor = next;
    yield chunk;
  } while (cursor.sent < extent.total);
}

function* measure(store: Store, request: Range): Work<Extent> {
  const headerRevision = store.revision;
  const revision = request.revision > 0 ? request.revision : headerRevision;
  store.checkReadable(revision);
  const count = yield* countAt(store, request, revision);
  const total = request.countOnly ? 0 : Math.min(count, request.limit > 0 ? request.limit : count);
  return { request, headerRevision, revision, count, total };
}

function* chunkAt(
  { start, sent, limit }: Cursor,
  { request, headerRevision, revision, count, total }: Extent,
  state: State,
  { member, maxRequestBytes }: ApiContext,
): Work<{ chunk: Buffer; next: Cursor }> {
  const { store } = state;
  checkTrusted(state);
  store.checkReadable(revision);
  const wanted = {
    ...request,
    start,
    sortTarget: SortTarget.KEY,
    limit: Math.min(limit, total - sent),
  };
  const found = sent === total ? [] : (yield* find(store, wanted, revision)).rows;
  const rows = fitting(store, found, maxRequestBytes);
  const keys = rows.length;
  const isLast = sent + keys === total;
  const ending = isLast
    ? { count, more: !request.countOnly && total < count }
    : { count: 0, more: false };
  const result = rangeResult(store, headerRevision, request, { rows, ...ending });
  const next = {
    start: keys === 0 ? start : `${store.rows.key(rows.at(-1)!)}\0`,
    sent: sent + keys,
    limit: Math.min(MAX_CHUNK_KEYS, keys * (keys < limit ? 1 : 4)),
  };
  return { chunk: yield* encodeChunk(store, result, isLast ? member.headers : undefined), next };
}

function checkStreamable(request: Range): void {
  const { sortOrder, sortTarget } = request;
  const isByKey = sortTarget === SortTarget.KEY && sortOrder === SortOrder.ASCEND;
  if (sortOrder !== SortOrder.NONE && !isByKey) throw unsupported("custom sort orders");
  if (hasFilter(request)) throw unsupported("revision filters");
}

function unsupported(feature: string): EtcdError {
  return new EtcdError(Code.Unimplemented, `RangeStream does not support ${feature}`);
}

/** As many as fit in `bytes`, and at least one. */
function fitting(store: Store, rows: readonly Row[], bytes: number): readonly Row[] {
  let size = 0;
  const past = rows.findIndex((row) => (size += store.rows.length(row) + 8) > bytes);
  return past < 0 ? rows : rows.slice(0, Math.max(1, past));
}
