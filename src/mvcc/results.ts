// Responses to reads and writes. A result knows its encoded size, so a response is allocated once
// and the stored bytes of each version are copied straight into it.
import type { Work } from "../base/work.ts";
import { Code, EtcdError } from "../wire/errors.ts";
import type { Headers } from "../wire/header.ts";
import { keyValueSize, writeKeyValue } from "../wire/key-value.ts";
import type { KeyFacts } from "../wire/key-value.ts";
import { SortTarget } from "../wire/messages.ts";
import type { Range } from "../wire/operations.ts";
import { FieldWriter, NO_BYTES, countSize, nestedSize } from "../wire/protobuf.ts";
import type { Found } from "./range.ts";
import type { Row } from "./rows.ts";
import { SLICE, SLICE_BYTES } from "./store.ts";
import type { Store } from "./store.ts";
import type { Version } from "./version.ts";

/** The most that protobuf allows. */
export const MAX_RESPONSE_BYTES = 2 ** 31 - 1024;

/** Keys only, as in etcd: without the lease, unless the values had to be read for sorting. */
type Shape = "whole" | "key" | "key and lease";

interface Sized {
  readonly revision: number;
  /** Of all fields but the header. */
  readonly bodySize: number;
}

export type Result = Sized &
  (
    | ({ readonly kind: "range"; readonly shape: Shape } & Found)
    | { readonly kind: "put"; readonly previous: Version | undefined }
    | { readonly kind: "delete"; readonly deleted: number; readonly previous: readonly Row[] }
    | { readonly kind: "txn"; readonly succeeded: boolean; readonly results: readonly Result[] }
  );

export function rangeResult(store: Store, revision: number, request: Range, found: Found): Result {
  const { rows, count, more } = found;
  const keysOnly = request.sortTarget === SortTarget.VALUE ? "key and lease" : "key";
  const shape = request.keysOnly ? keysOnly : "whole";
  const bodySize = versionsSize(store, rows, shape) + countSize(Number(more)) + countSize(count);
  return { kind: "range", revision, bodySize, shape, rows, count, more };
}

export function putResult(revision: number, previous: Version | undefined): Result {
  const bodySize = previous === undefined ? 0 : nestedSize(previous.length);
  return { kind: "put", revision, bodySize, previous };
}

export function deleteResult(
  store: Store,
  revision: number,
  deleted: number,
  previous: Row[],
): Result {
  const bodySize = countSize(deleted) + versionsSize(store, previous, "whole");
  return { kind: "delete", revision, bodySize, deleted, previous };
}

export function txnResult(revision: number, succeeded: boolean, results: Result[]): Result {
  let bodySize = countSize(Number(succeeded));
  for (const result of results) bodySize += nestedSize(nestedSize(innerSize(result)));
  return { kind: "txn", revision, bodySize, succeeded, results };
}

/** Sets memory aside for a response, and tells whether there was any. */
export interface Recipient {
  reserve?(bytes: number): boolean;
}

export function* encodeResult(
  store: Store,
  result: Result,
  headers: Headers,
  recipient?: Recipient,
): Work<Buffer> {
  if (result.bodySize > MAX_RESPONSE_BYTES) {
    throw new EtcdError(
      Code.ResourceExhausted,
      "the response would exceed 2 GiB; ask for fewer keys (any changes in the request were made)",
    );
  }
  if (recipient?.reserve?.(result.bodySize) === false) {
    throw new EtcdError(
      Code.ResourceExhausted,
      "too many large responses are unread; try again, or ask for fewer keys (any changes in the request were made)",
    );
  }
  const writer = headers.begin(result.revision, result.bodySize);
  yield* writeBody(store, result, writer);
  return writer.buffer;
}

/** A `RangeStreamResponse`. Only the last of a stream has a header. */
export function* encodeChunk(
  store: Store,
  result: Result,
  headers: Headers | undefined,
): Work<Buffer> {
  const header = headers?.begin(result.revision, 0).buffer ?? NO_BYTES;
  const size = header.length + result.bodySize;
  const writer = new FieldWriter(Buffer.allocUnsafe(nestedSize(size))).nested(1, size).raw(header);
  yield* writeBody(store, result, writer);
  return writer.buffer;
}

const RESPONSE_OP_FIELD = { range: 1, put: 2, delete: 3, txn: 4 };

/** The numbers are those of the responses' fields in proto/kv.proto. */
function* writeBody(store: Store, result: Result, writer: FieldWriter): Work<void> {
  switch (result.kind) {
    case "range":
      yield* writeVersions(store, result.rows, result.shape, 2, writer);
      writer.count(3, Number(result.more)).count(4, result.count);
      return;
    case "put":
      if (result.previous !== undefined)
        writeVersion(store, result.previous.row, "whole", 2, writer);
      return;
    case "delete":
      writer.count(2, result.deleted);
      yield* writeVersions(store, result.previous, "whole", 3, writer);
      return;
    case "txn": {
      writer.count(2, Number(result.succeeded));
      let sliceStart = writer.position;
      for (const inner of result.results) {
        const size = innerSize(inner);
        const revision = innerRevision(inner);
        writer.nested(3, nestedSize(size)).nested(RESPONSE_OP_FIELD[inner.kind], size);
        writer.nested(1, countSize(revision)).count(3, revision);
        yield* writeBody(store, inner, writer);
        if (writer.position - sliceStart < SLICE_BYTES) continue;
        sliceStart = writer.position;
        yield;
      }
    }
  }
}

/** Inside a txn a header holds only the revision, and a nested txn's is empty. */
function innerRevision(result: Result): number {
  return result.kind === "txn" ? 0 : result.revision;
}

function innerSize(result: Result): number {
  return nestedSize(countSize(innerRevision(result))) + result.bodySize;
}

function versionsSize(store: Store, rows: readonly Row[], shape: Shape): number {
  let size = 0;
  for (const row of rows) {
    const isWhole = shape === "whole";
    size += nestedSize(
      isWhole ? store.rows.length(row) : keyValueSize(factsOf(store, row, shape), 0),
    );
  }
  return size;
}

function factsOf(store: Store, row: Row, shape: Shape): KeyFacts {
  const facts = store.rows.version(row);
  if (shape !== "key" || facts.lease === 0n) return facts;
  const { key, createRevision, modRevision, version } = facts;
  return { key, createRevision, modRevision, version, lease: 0n };
}

function* writeVersions(
  store: Store,
  rows: readonly Row[],
  shape: Shape,
  field: number,
  writer: FieldWriter,
): Work<void> {
  let effort = 0;
  for (const row of rows) {
    if (effort >= SLICE_BYTES) {
      effort = 0;
      yield;
    }
    // A page that must come from disk costs far more than the bytes that are wanted from it.
    const isCold = shape === "whole" && store.rows.page(row).slab === undefined;
    const start = writer.position;
    writeVersion(store, row, shape, field, writer);
    effort += SLICE_BYTES / SLICE + (isCold ? 16 * 1024 : 0) + writer.position - start;
  }
}

function writeVersion(
  store: Store,
  row: Row,
  shape: Shape,
  field: number,
  writer: FieldWriter,
): void {
  if (shape === "whole") {
    writer.nested(field, store.rows.length(row));
    writer.position += store.copyEncoded(row, writer.buffer, writer.position);
  } else {
    const facts = factsOf(store, row, shape);
    writeKeyValue(writer.nested(field, keyValueSize(facts, 0)), facts, NO_BYTES);
  }
}
