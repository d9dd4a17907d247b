// A linearizable read waits until this member has applied all that was committed when the read
// arrived. Raft's ReadIndex tells how much that is. Reads that arrive while one question is out
// form a group, and share the next.
import type { Clock } from "../base/clock.ts";
import { deferred } from "../base/deferred.ts";
import type { Deferred } from "../base/deferred.ts";
import { etcdError } from "../wire/errors.ts";
import type { ErrorName } from "../wire/errors.ts";

/** A question may be lost without a trace, so it is asked again after this long. */
const RETRY_MS = 100;

interface Group extends Deferred<void> {
  readonly deadlineMs: number;
  /** The first question that was asked after all of its reads had arrived. Later ones serve too. */
  firstId: bigint;
  index: number;
}

export class ReadBarrier {
  readonly #clock: Clock;
  readonly #timeoutMs: number;
  #lastId: bigint;
  #retryAtMs = 0;
  #forming: Group | undefined;
  #asked: Group[] = [];
  #answered: Group[] = [];

  /** IDs count up from `session`, so that those of an earlier run cannot be mistaken for them. */
  constructor(session: bigint, clock: Clock, timeoutMs: number) {
    this.#lastId = session;
    this.#clock = clock;
    this.#timeoutMs = timeoutMs;
  }

  wait(): Promise<void> {
    if (this.#forming === undefined) {
      const { promise, resolve, reject } = deferred();
      const deadlineMs = this.#clock.now() + this.#timeoutMs;
      this.#forming = { promise, resolve, reject, deadlineMs, firstId: 0n, index: 0 };
    }
    return this.#forming.promise;
  }

  get canAsk(): boolean {
    return this.#asked.length === 0
      ? this.#forming !== undefined
      : this.#clock.now() >= this.#retryAtMs;
  }

  /** The ID of a question to ask Raft now, if one is due. */
  takeQuestion(): bigint | undefined {
    if (!this.canAsk) return undefined;
    this.#retryAtMs = this.#clock.now() + RETRY_MS;
    this.#lastId++;
    if (this.#forming !== undefined) {
      this.#forming.firstId = this.#lastId;
      this.#asked.push(this.#forming);
      this.#forming = undefined;
    }
    return this.#lastId;
  }

  /** There is a new leader, or a new link to it. */
  askAgain(): void {
    this.#retryAtMs = 0;
  }

  onAnswer(id: bigint, index: number): void {
    if (id > this.#lastId) return;
    while (this.#asked.length > 0 && this.#asked[0]!.firstId <= id) {
      const group = this.#asked.shift()!;
      group.index = index;
      this.#answered.push(group);
    }
  }

  onApplied(index: number): void {
    while (this.#answered.length > 0 && this.#answered[0]!.index <= index) {
      this.#answered.shift()!.resolve();
    }
  }

  checkDeadlines(): void {
    this.#failUntil(this.#clock.now(), "timeout");
  }

  stop(): void {
    this.#forming?.reject(etcdError("stopped"));
    this.#failUntil(Infinity, "stopped");
  }

  #failUntil(timeMs: number, error: ErrorName): void {
    for (const groups of [this.#answered, this.#asked]) {
      while (groups.length > 0 && groups[0]!.deadlineMs <= timeMs) {
        groups.shift()!.reject(etcdError(error));
      }
    }
  }
}
