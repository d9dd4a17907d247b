// Requests that wait in their stream's line. Anyone may open thousands of streams, and a request of
// a few bytes takes far more to hold, so the limit is for all of a server's streams together.
import { MiB } from "../base/bytes.ts";
import { etcdError } from "../wire/errors.ts";

const MAX_WAITING_BYTES = 256 * MiB;
/** The memory that a waiting request takes beyond its own bytes. */
const OVERHEAD_BYTES = 1024;

export interface WaitingTotal {
  waitingBytes: number;
}

/** One stream's share of the total. */
export class WaitingRequests {
  readonly #total: WaitingTotal;
  #bytes = 0;

  constructor(total: WaitingTotal) {
    this.#total = total;
  }

  get isEmpty(): boolean {
    return this.#bytes === 0;
  }

  /** The first in line always fits, so that a flood on other streams shuts nobody out. */
  add(length: number): void {
    const cost = length + OVERHEAD_BYTES;
    const fits = this.isEmpty || this.#total.waitingBytes + cost <= MAX_WAITING_BYTES;
    if (!fits) throw etcdError("tooManyRequests");
    this.#count(cost);
  }

  /** Does nothing after `clear`. */
  remove(length: number): void {
    if (!this.isEmpty) this.#count(-(length + OVERHEAD_BYTES));
  }

  clear(): void {
    this.#count(-this.#bytes);
  }

  #count(change: number): void {
    this.#bytes += change;
    this.#total.waitingBytes += change;
  }
}
