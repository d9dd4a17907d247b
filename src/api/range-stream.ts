import type { Work } from "../base/work.ts";
import type { State } from "../member/state.ts";
import { countAt, find, hasFilter } from "../mvcc/range.ts";
import { encodeChunk, rangeResult } from "../mvcc/results.ts";
import type { Version } from "../mvcc/version.ts";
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

  function* nextChunk(state: State): Work<{ chunk: Buffer; versions: readonly Version[] }> {
    const { store } = state;
    checkTrusted(state);
    store.checkReadable(revision);
    const wanted = {
      ...request,
      start,
      sortTarget: SortTarget.KEY,
      limit: Math.min(limit, total - sent),
    };
    const found = sent === total ? [] : (yield* find(store, wanted, revision)).versions;
    const versions = fitting(found, maxRequestBytes);
    const isLast = sent + versions.length === total;
    const ending = isLast
      ? { count, more: !request.countOnly && total < count }
      : { count: 0, more: false };
    const result = rangeResult(headerRevision, request, { versions, ...ending });
    return {
      chunk: yield* encodeChunk(store, result, isLast ? member.headers : undefined),
      versions,
    };
  }

  do {
    const { chunk, versions } = await member.read("serializable", nextChunk);
    sent += versions.length;
    start = `${versions.at(-1)?.key}\0`;
    limit = Math.min(MAX_CHUNK_KEYS, versions.length * (versions.length < limit ? 1 : 4));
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
function fitting(versions: readonly Version[], bytes: number): readonly Version[] {
  let size = 0;
  const past = versions.findIndex(({ length }) => (size += length + 8) > bytes);
  return past < 0 ? versions : versions.slice(0, Math.max(1, past));
}
