// Runs a request in two steps. `plan` picks the branches and makes every check that can fail, all
// against the state before the request. `run` then cannot fail, so nothing is ever undone.
import { unreachable } from "../base/invariant.ts";
import type { Work } from "../base/work.ts";
import { etcdError } from "../wire/errors.ts";
import type { DeleteRange, Operation, Put, Range } from "../wire/operations.ts";
import { allHold } from "./compare.ts";
import { find, visit } from "./range.ts";
import { deleteResult, putResult, rangeResult, txnResult } from "./results.ts";
import type { Result } from "./results.ts";
import { SLICE } from "./store.ts";
import type { Store } from "./store.ts";
import type { Version } from "./version.ts";

type Step =
  | Range
  | Put
  | DeleteRange
  | { readonly kind: "branch"; readonly succeeded: boolean; readonly steps: readonly Step[] };

/** Runs a request that changes nothing. A write may be under way; it sees none of that. */
export function* read(store: Store, operation: Operation): Work<Result> {
  const execution = new Execution(store, true);
  return yield* execution.run(yield* execution.plan(operation));
}

/** Runs a request as one revision. Without `isAnswered`, its result is not worth encoding. */
export function* write(store: Store, operation: Operation, isAnswered: boolean): Work<Result> {
  const execution = new Execution(store, isAnswered);
  const result = yield* execution.run(yield* execution.plan(operation));
  store.commit();
  return result;
}

const NOTHING_FOUND = { versions: [], count: 0, more: false };

class Execution {
  readonly #store: Store;
  readonly #isAnswered: boolean;
  readonly #before: number;
  /** What the next step sees: `#before`, until a step changes something. */
  #revision: number;
  /** Many small steps add up to a slice as well. */
  #effort = 0;

  constructor(store: Store, isAnswered: boolean) {
    this.#store = store;
    this.#isAnswered = isAnswered;
    this.#revision = this.#before = store.revision;
  }

  *plan(operation: Operation): Work<Step> {
    if (operation.kind !== "txn") return this.#check(operation);
    const succeeded = yield* allHold(this.#store, operation.compares, this.#before);
    const steps: Step[] = [];
    for (const each of succeeded ? operation.success : operation.failure) {
      steps.push(each.kind === "txn" ? yield* this.plan(each) : this.#check(each));
    }
    return { kind: "branch", succeeded, steps };
  }

  #check(step: Range | Put | DeleteRange): Step {
    if (step.kind === "range" && step.revision > 0) {
      this.#store.checkReadable(step.revision, this.#before);
    } else if (step.kind === "put") {
      if (step.lease !== 0n && !this.#store.leases.has(step.lease))
        throw etcdError("leaseNotFound");
      if (step.ignoreValue || step.ignoreLease) this.#existing(step);
    }
    return step;
  }

  *run(step: Step): Work<Result> {
    switch (step.kind) {
      case "put":
        return this.#put(step);
      case "delete":
        return yield* this.#delete(step);
      case "range": {
        const revision = step.revision > 0 ? step.revision : this.#revision;
        const found = this.#isAnswered ? yield* find(this.#store, step, revision) : NOTHING_FOUND;
        this.#effort += found.versions.length;
        return rangeResult(this.#revision, step, found);
      }
      case "branch": {
        const results: Result[] = [];
        for (const each of step.steps) {
          results.push(yield* this.run(each));
          if (++this.#effort < SLICE) continue;
          this.#effort = 0;
          yield;
        }
        return txnResult(this.#revision, step.succeeded, results);
      }
      default:
        return unreachable(step);
    }
  }

  #put(put: Put): Result {
    const value = put.ignoreValue ? this.#store.value(this.#existing(put)) : put.value;
    const lease = put.ignoreLease ? this.#existing(put).lease : put.lease;
    const previous = this.#store.put(put.key, value, lease);
    this.#revision = this.#store.writerRevision;
    return putResult(this.#revision, put.prevKv ? previous : undefined);
  }

  *#delete(request: DeleteRange): Work<Result> {
    const keepsPrevious = request.prevKv && this.#isAnswered;
    const previous: Version[] = [];
    let deleted = 0;
    yield* visit(this.#store, request, this.#before + 1, false, (version) => {
      this.#store.delete(version.key);
      if (keepsPrevious) previous.push(version);
      return ++deleted > 0;
    });
    this.#effort += deleted;
    this.#revision = this.#store.writerRevision;
    return deleteResult(this.#revision, deleted, previous);
  }

  #existing({ key }: Put): Version {
    const version = this.#store.index.at(key, this.#before);
    if (version === undefined) throw etcdError("keyNotFound");
    return version;
  }
}
