// What can be wrong with a request by itself. It is refused before it reaches the log.
import { partitionPoint } from "../base/search.ts";
import { etcdError } from "../wire/errors.ts";
import { AFTER_ALL_KEYS, endOf } from "../wire/keys.ts";
import type { Key } from "../wire/keys.ts";
import { SortOrder, SortTarget } from "../wire/messages.ts";
import type { Operation, Txn } from "../wire/operations.ts";

/** Nesting multiplies the limit on operations, so all levels together have a limit too. */
const MAX_TOTAL_OPS = 16_384;

export function checkOperation(operation: Operation, maxTxnOps: number): void {
  const total = checkFields(operation, maxTxnOps);
  if (operation.kind !== "txn") return;
  if (total > Math.max(MAX_TOTAL_OPS, 2 * maxTxnOps)) throw etcdError("tooManyOps");
  checkOverlaps(operation.success);
  checkOverlaps(operation.failure);
}

/** Returns the number of operations in it. */
function checkFields(operation: Operation, maxOps: number): number {
  if (operation.kind === "txn") return checkTxnFields(operation, maxOps);
  if ((operation.kind === "put" ? operation.key : operation.start) === "")
    throw etcdError("emptyKey");
  if (operation.kind === "put") {
    if (operation.ignoreValue && operation.value.length > 0) throw etcdError("valueProvided");
    if (operation.ignoreLease && operation.lease !== 0n) throw etcdError("leaseProvided");
  } else if (operation.kind === "range") {
    const isKnown = operation.sortOrder in SortOrder && operation.sortTarget in SortTarget;
    if (!isKnown) throw etcdError("invalidSortOption");
  }
  return 1;
}

function checkTxnFields({ compares, success, failure }: Txn, maxOps: number): number {
  const longest = Math.max(compares.length, success.length, failure.length);
  if (longest > maxOps) throw etcdError("tooManyOps");
  for (const { start } of compares) if (start === "") throw etcdError("emptyKey");
  let total = 0;
  for (const operation of success) total += checkFields(operation, maxOps - longest);
  for (const operation of failure) total += checkFields(operation, maxOps - longest);
  return total;
}

type Span = readonly [start: Key, end: Key];

interface Changes {
  readonly puts: ReadonlySet<Key>;
  readonly deletes: readonly Span[];
}

/** A branch may not put a key twice, or put one that it deletes. The details follow etcd's. */
function checkOverlaps(branch: readonly Operation[]): Changes {
  const puts = new Set<Key>();
  let deletes: Span[] = [];
  const addPut = (key: Key): void => {
    if (puts.has(key) || covers(deletes, key)) throw etcdError("duplicateKey");
    puts.add(key);
  };
  for (const operation of branch) {
    // etcd lets a delete with no upper bound through, and programs rely on that to replace all keys.
    if (operation.kind === "delete" && operation.end !== AFTER_ALL_KEYS) {
      deletes.push([operation.start, endOf(operation)]);
    }
  }
  deletes = merged(deletes);
  for (const operation of branch) {
    if (operation.kind !== "txn") continue;
    // Only one of its branches will run, so the two may put the same key.
    const [success, failure] = [checkOverlaps(operation.success), checkOverlaps(operation.failure)];
    for (const key of success.puts) addPut(key);
    for (const key of failure.puts) if (!success.puts.has(key)) addPut(key);
    const nested = success.deletes.concat(failure.deletes);
    if (nested.length > 0) deletes = merged(deletes.concat(nested));
  }
  for (const operation of branch) if (operation.kind === "put") addPut(operation.key);
  return { puts, deletes };
}

/** The same keys, as sorted spans that do not touch. */
function merged(spans: Span[]): Span[] {
  if (spans.length < 2) return spans;
  const result: Span[] = [];
  for (const [start, end] of spans.sort(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0))) {
    const last = result.at(-1);
    if (start >= end) continue;
    if (last === undefined || last[1] < start) result.push([start, end]);
    else if (last[1] < end) result[result.length - 1] = [last[0], end];
  }
  return result;
}

function covers(spans: readonly Span[], key: Key): boolean {
  if (spans.length === 0) return false;
  const span = spans[partitionPoint(spans, ([start]) => start <= key) - 1];
  return span !== undefined && key < span[1];
}
