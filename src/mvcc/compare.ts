import type { Work } from "../base/work.ts";
import { CompareResult, CompareTarget } from "../wire/messages.ts";
import type { Compare } from "../wire/operations.ts";
import { NO_BYTES } from "../wire/protobuf.ts";
import { visit } from "./range.ts";
import type { Store } from "./store.ts";
import type { Version } from "./version.ts";

export function holdsForKey(store: Store, compare: Compare, revision: number): boolean {
  return holds(store, compare, store.index.at(compare.start, revision));
}

/** Whether the compare holds for every key that it covers at `revision`. */
export function* holdsForRange(store: Store, compare: Compare, revision: number): Work<boolean> {
  let isEmpty = true;
  const readsValues = compare.target === CompareTarget.VALUE;
  const held = yield* visit(store, compare, revision, readsValues, (version) => {
    isEmpty = false;
    return holds(store, compare, version);
  });
  return isEmpty ? holds(store, compare, undefined) : held;
}

function holds(store: Store, compare: Compare, version: Version | undefined): boolean {
  // An absent key is all zeros, but it has no value, not even an empty one.
  if (version === undefined && compare.target === CompareTarget.VALUE) return false;
  const order = orderOf(store, compare, version);
  switch (compare.result) {
    case CompareResult.EQUAL:
      return order === 0;
    case CompareResult.NOT_EQUAL:
      return order !== 0;
    case CompareResult.GREATER:
      return order > 0;
    case CompareResult.LESS:
      return order < 0;
    default:
      return true;
  }
}

function orderOf(store: Store, compare: Compare, version: Version | undefined): number {
  const operand = compare.operandOf === compare.target ? compare.operand : undefined;
  if (compare.target === CompareTarget.VALUE && version !== undefined) {
    return store.value(version).compare(typeof operand === "object" ? operand : NO_BYTES);
  }
  const actual = version === undefined ? 0 : numberOf(version, compare.target);
  const expected = typeof operand === "object" ? 0 : (operand ?? 0);
  return actual < expected ? -1 : actual > expected ? 1 : 0;
}

function numberOf(version: Version, target: CompareTarget): number | bigint {
  if (target === CompareTarget.VERSION) return version.version;
  if (target === CompareTarget.CREATE) return version.createRevision;
  if (target === CompareTarget.MOD) return version.modRevision;
  return target === CompareTarget.LEASE ? version.lease : 0;
}
