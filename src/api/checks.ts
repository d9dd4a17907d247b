// What can be wrong with a request by itself. It is refused before it reaches the log.
import { etcdError } from "../wire/errors.ts";
import { KeySet } from "../wire/key-set.ts";
import { AFTER_ALL_KEYS } from "../wire/keys.ts";
import type { Key } from "../wire/keys.ts";
import { SortOrder, SortTarget } from "../wire/messages.ts";
import type { DeleteRange, Operation, Txn } from "../wire/operations.ts";

/** Nesting multiplies the limit on operations, so all levels together have a limit too. */
const MAX_TOTAL_OPS = 16_384;

export function checkOperation(operation: Operation, maxTxnOps: number): void {
  const total = checkFields(operation, maxTxnOps);
  if (operation.kind !== "txn") return;
  if (total > Math.max(MAX_TOTAL_OPS, 2 * maxTxnOps)) throw etcdError("tooManyOps");
  for (const branch of [operation.success, operation.failure]) {
    if (branch.length > 1 || branch[0]?.kind === "txn") checkOverlaps(branch);
  }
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

interface Changes {
  readonly puts: ReadonlySet<Key>;
  readonly deletes: KeySet;
}

const NO_KEYS = new KeySet([]);

/** A branch may not put a key twice, or put one that it deletes. The details follow etcd's. */
function checkOverlaps(branch: readonly Operation[]): Changes {
  const puts = new Set<Key>();
  // etcd lets a delete with no upper bound through, and programs rely on that to replace all keys.
  const own = branch.filter(
    (each): each is DeleteRange => each.kind === "delete" && each.end !== AFTER_ALL_KEYS,
  );
  let deletes = NO_KEYS.with(own);
  const addPut = (key: Key): void => {
    if (puts.has(key) || deletes.covers({ start: key, end: undefined }))
      throw etcdError("duplicateKey");
    puts.add(key);
  };
  for (const operation of branch) {
    if (operation.kind !== "txn") continue;
    // Only one of its branches will run, so the two may put the same key.
    const [success, failure] = [checkOverlaps(operation.success), checkOverlaps(operation.failure)];
    for (const key of success.puts) addPut(key);
    for (const key of failure.puts) if (!success.puts.has(key)) addPut(key);
    deletes = deletes.with(success.deletes.ranges).with(failure.deletes.ranges);
  }
  for (const operation of branch) if (operation.kind === "put") addPut(operation.key);
  return { puts, deletes };
}
