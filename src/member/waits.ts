import type { Clock } from "../base/clock.ts";
import { deferred } from "../base/deferred.ts";
import type { Deferred } from "../base/deferred.ts";
import { etcdError } from "../wire/errors.ts";

interface Wait extends Deferred<void> {
  readonly holds: () => boolean;
  readonly deadlineMs: number;
}

/** Rare waits for some condition of the member, looked at on every tick. */
export class Waits {
  readonly #clock: Clock;
  readonly #waits = new Set<Wait>();
  #isStopped = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Rejects with etcd's error for a timeout, or for a stopped server. */
  async until(holds: () => boolean, timeoutMs: number): Promise<void> {
    if (holds()) return;
    if (this.#isStopped) throw etcdError("stopped");
    const wait = { ...deferred(), holds, deadlineMs: this.#clock.now() + timeoutMs };
    this.#waits.add(wait);
    await wait.promise.finally(() => this.#waits.delete(wait));
  }

  check(): void {
    for (const wait of this.#waits) {
      if (wait.holds()) wait.resolve();
      else if (wait.deadlineMs <= this.#clock.now()) wait.reject(etcdError("timeout"));
    }
  }

  stop(): void {
    this.#isStopped = true;
    for (const wait of this.#waits) wait.reject(etcdError("stopped"));
  }
}
