import TinyQueue from "tinyqueue";
import { EPOCH_MS } from "./leases.ts";
import type { Lease, Leases } from "./leases.ts";

/** An expiry that has not taken effect by then is proposed again. */
const RETRY_MS = 1000;

interface Timer {
  readonly dueMs: number;
  readonly lease: Lease;
}

/** A leader's view of when leases fall due. While none does, it costs nothing. */
export class ExpirySchedule {
  readonly leases: Leases;
  // A renewal leaves its timer alone: the timer is set again when it fires too soon.
  #timers: TinyQueue<Timer>;
  #epochRetryMs = -Infinity;

  constructor(leases: Leases) {
    this.leases = leases;
    this.#timers = this.#setTimers();
    leases.onGrant = (lease) => this.#timers.push({ dueMs: lease.deadlineMs, lease });
  }

  close(): void {
    this.leases.onGrant = undefined;
  }

  /** Looks at up to `limit` timers, and gives the leases among them that are due. */
  takeDue(nowMs: number, limit: number): Lease[] {
    const { all } = this.leases;
    // The timers of revoked leases must not pile up.
    if (this.#timers.length > 2 * all.size + 100_000) this.#timers = this.#setTimers();
    const due: Lease[] = [];
    for (
      let looks = 0;
      looks < limit && (this.#timers.peek()?.dueMs ?? Infinity) <= nowMs;
      looks++
    ) {
      const { lease } = this.#timers.pop()!;
      if (all.get(lease.id) !== lease) continue;
      const isDue = lease.deadlineMs <= nowMs;
      if (isDue) due.push(lease);
      this.#timers.push({ dueMs: isDue ? nowMs + RETRY_MS : lease.deadlineMs, lease });
    }
    return due;
  }

  /** The current epoch, if it is time to end it. */
  takeEndedEpoch(nowMs: number): number | undefined {
    const { epoch, epochStartMs, all } = this.leases;
    const dueMs = Math.max(epochStartMs + EPOCH_MS, this.#epochRetryMs);
    if (nowMs < dueMs || all.size === 0) return undefined;
    this.#epochRetryMs = nowMs + RETRY_MS;
    return epoch;
  }

  #setTimers(): TinyQueue<Timer> {
    const timers: Timer[] = [];
    for (const lease of this.leases.all.values()) {
      lease.deadlineMs = this.leases.deadlineOf(lease);
      timers.push({ dueMs: lease.deadlineMs, lease });
    }
    return new TinyQueue(timers, (a, b) => a.dueMs - b.dueMs);
  }
}
