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

/** Sends a range in chunks, all from one revision. A slow reader holds nothing but its place. */
export async function* streamRange(request: Range, context: ApiContext): AsyncIterable<Buffer> {
  const { member, maxRequestBytes } = context;
  checkStreamable(request);
  const { headerRevision, revision, count } = await member.read(
    consistencyOf(request, member),
    function* ({ store }) {
      const headerRevision = store.revision;
      const revision = request.revision > 0 ? request.revision : headerRevision;
      store.checkReadable(revision);
      return { headerRevision, revision, count: yield* countAt(store, request, revision) };
    },
  );
  const total = request.countOnly ? 0 : Math.min(count, request.limit > 0 ? request.limit : count);
  let start: Key = request.start;
  let sent = 0;
  let limit = FIRST_CHUNK_KEYS;

  function* nextChunk(state: State): Work<{ chunk: Buffer; keys: number; lastKey: Key }> {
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
    const isLast = sent + rows.length === total;
    const ending = isLast
      ? { count, more: !request.countOnly && total < count }
      : { count: 0, more: false };
    const result = rangeResult(store, headerRevision, request, { rows, ...ending });
    return {
      chunk: yield* encodeChunk(store, result, isLast ? member.headers : undefined),
      keys: rows.length,
      lastKey: rows.length === 0 ? start : store.rows.key(rows.at(-1)!),
    };
  }

  do {
    const { chunk, keys, lastKey } = await member.read("serializable", nextChunk);
    sent += keys;
    start = `${lastKey}\0`;
    limit = Math.min(MAX_CHUNK_KEYS, keys * (keys < limit ? 1 : 4));
    yield chunk;
  } while (sent < total);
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
