// Runs a request in two steps. `plan` picks the branches and makes every check that can fail, all
// against the state before the request. `run` then cannot fail, so nothing is ever undone.
// A generator costs about as much as a put, so steps that cannot be long are called directly.
import { MiB } from "../base/bytes.ts";
import { unreachable } from "../base/invariant.ts";
import type { Work } from "../base/work.ts";
import { etcdError } from "../wire/errors.ts";
import type { Compare, DeleteRange, Operation, Put, Range, Txn } from "../wire/operations.ts";
import { holdsForKey, holdsForRange } from "./compare.ts";
import { find, visit } from "./range.ts";
import { MAX_RESPONSE_BYTES, deleteResult, putResult, rangeResult, txnResult } from "./results.ts";
import type { Result } from "./results.ts";
import type { Row } from "./rows.ts";
import { SLICE, SLICE_BYTES } from "./store.ts";
import type { Store } from "./store.ts";
import type { Version } from "./version.ts";

type Step =
  | Range
  | Put
  | DeleteRange
  | { readonly kind: "branch"; readonly succeeded: boolean; readonly steps: readonly Step[] };

/**
 * A put with `ignoreValue` is tiny, but copies a whole value. All that one log entry writes stays
 * in memory until the entry ends, so its requests share a limit. Every member must have the same.
 */
export interface Allowance {
  copyBytes: number;
}

export const newAllowance = (): Allowance => ({ copyBytes: 256 * MiB });

/** Runs a request that changes nothing. A write may be under way; it sees none of that. */
export function* read(store: Store, operation: Operation): Work<Result> {
  const execution = new Execution(store, true);
  const plan =
    operation.kind === "txn" ? yield* execution.plan(operation) : execution.check(operation);
  return yield* execution.run(plan);
}

/** Runs a request as one revision. Without `isAnswered`, its result is not worth encoding. */
export function* write(
  store: Store,
  operation: Operation,
  isAnswered: boolean,
  allowance: Allowance = newAllowance(),
): Work<Result> {
  const execution = new Execution(store, isAnswered);
  const plan =
    operation.kind === "txn" ? yield* execution.plan(operation) : execution.check(operation);
  if (execution.copyBytes > allowance.copyBytes) throw etcdError("tooManyRequests");
  allowance.copyBytes -= execution.copyBytes;
  const result = plan.kind === "put" ? execution.put(plan) : yield* execution.run(plan);
  store.commit();
  return result;
}

const NOTHING_FOUND = { rows: [], count: 0, more: false };

/** A look at a range may pass nearly a slice of keys, and neither pause nor find any. */
const effortOf = ({ end }: Range | Compare): number => (end === undefined ? 1 : SLICE / 16);

class Execution {
  copyBytes = 0;

  readonly #store: Store;
  readonly #isAnswered: boolean;
  readonly #before: number;
  /** What the next step sees: `#before`, until a step changes something. */
  #revision: number;
  /** Many small steps add up to a slice as well. */
  #effort = 0;
  #responseBytes = 0;

  constructor(store: Store, isAnswered: boolean) {
    this.#store = store;
    this.#isAnswered = isAnswered;
    this.#revision = this.#before = store.revision;
  }

  *plan(operation: Txn): Work<Step> {
    let succeeded = true;
    for (const compare of operation.compares) {
      if (this.#endsSlice(effortOf(compare))) yield;
      succeeded =
        compare.end === undefined
          ? holdsForKey(this.#store, compare, this.#before)
          : yield* holdsForRange(this.#store, compare, this.#before);
      if (!succeeded) break;
    }
    const steps: Step[] = [];
    for (const each of succeeded ? operation.success : operation.failure) {
      steps.push(each.kind === "txn" ? yield* this.plan(each) : this.check(each));
    }
    return { kind: "branch", succeeded, steps };
  }

  #endsSlice(effort: number): boolean {
    if ((this.#effort += effort) < SLICE) return false;
    this.#effort = 0;
    return true;
  }

  check(step: Range | Put | DeleteRange): Step {
    if (step.kind === "range" && step.revision > 0) {
      this.#store.checkReadable(step.revision, this.#before);
    } else if (step.kind === "put") {
      if (step.lease !== 0n && !this.#store.leases.has(step.lease))
        throw etcdError("leaseNotFound");
      if (step.ignoreValue) this.copyBytes += this.#existing(step).length;
      else if (step.ignoreLease) this.#existing(step);
    }
    return step;
  }

  *run(step: Step): Work<Result> {
    switch (step.kind) {
      case "put":
        return this.put(step);
      case "delete":
        return yield* this.#delete(step);
      case "range":
        return yield* this.#range(step);
      case "branch": {
        const results: Result[] = [];
        for (const each of step.steps) {
          results.push(each.kind === "put" ? this.put(each) : yield* this.run(each));
          if (this.#endsSlice(1)) yield;
        }
        return txnResult(this.#revision, step.succeeded, results);
      }
      default:
        return unreachable(step);
    }
  }

  *#range(range: Range): Work<Result> {
    // A response that is too large will be refused, so gathering more would only fill the heap.
    if (!this.#isAnswered || this.#responseBytes > MAX_RESPONSE_BYTES) {
      return rangeResult(this.#store, this.#revision, range, NOTHING_FOUND);
    }
    const revision = range.revision > 0 ? range.revision : this.#revision;
    const found = yield* find(this.#store, range, revision);
    const result = rangeResult(this.#store, this.#revision, range, found);
    this.#effort += effortOf(range) + found.rows.length;
    this.#responseBytes += result.bodySize;
    return result;
  }

  put(put: Put): Result {
    const value = put.ignoreValue ? this.#store.value(this.#existing(put)) : put.value;
    const lease = put.ignoreLease ? this.#existing(put).lease : put.lease;
    const previous = this.#store.put(put.key, value, lease);
    this.#effort += Math.floor(value.length / (SLICE_BYTES / SLICE));
    this.#revision = this.#store.writerRevision;
    return putResult(this.#revision, put.prevKv ? previous : undefined);
  }

  *#delete(request: DeleteRange): Work<Result> {
    const keepsPrevious = request.prevKv && this.#isAnswered;
    const previous: Row[] = [];
    let deleted = 0;
    yield* visit(this.#store, request, this.#before + 1, false, (version) => {
      this.#store.delete(version.key);
      if (keepsPrevious) previous.push(version.row);
      deleted++;
      return true;
    });
    this.#effort += deleted;
    this.#revision = this.#store.writerRevision;
    return deleteResult(this.#store, this.#revision, deleted, previous);
  }

  #existing({ key }: Put): Version {
    const version = this.#store.index.at(key, this.#before);
    if (version === undefined) throw etcdError("keyNotFound");
    return version;
  }
}
