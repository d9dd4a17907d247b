import { setMaxListeners } from "node:events";
import { LONGEST_TIMER_MS } from "../base/clock.ts";
import { EtcdError, isEtcdError } from "../wire/errors.ts";
import type { CallOptions, Connection } from "./connection.ts";
import { LostError } from "./errors.ts";
import { call } from "./kv.ts";
import { onAbort } from "./limit.ts";
import type { Link } from "./link.ts";

export interface LeaseOptions extends CallOptions {
  /** In seconds. The cluster may raise a very short one. */
  readonly ttl: number;
}

/** A renewal that takes this share of the TTL is tried on another member as well. */
const PATIENCE = 1 / 5;
const RENEW_AFTER = 1 / 3;
/** Short of the whole TTL, because timers run late and the cluster's clock may be faster. */
const LOST_AFTER = 19 / 20;

const NOT_RENEWED = "no member renewed it in time";

/** A lease that renews itself. */
export class Lease {
  readonly id: bigint;
  /** In seconds, as granted. */
  readonly ttl: number;

  readonly #connection: Connection;
  readonly #ending: AbortController;
  #extendedAt = 0;
  #renewal: NodeJS.Timeout | undefined;
  #expiry: NodeJS.Timeout | undefined;

  /** Whoever passes `ending` may abort it with a reason of their own, and must then revoke. */
  static async grant(
    connection: Connection,
    options: LeaseOptions,
    ending: AbortController = new AbortController(),
  ): Promise<Lease> {
    const { ttl } = options;
    if (!Number.isSafeInteger(ttl) || ttl < 1) {
      throw new RangeError("ttl must be a whole number of seconds, 1 or more");
    }
    let sentAt = 0;
    // The TTL is counted from the try that worked, not from the wait for a member before it.
    const onSend = (): void => void (sentAt = performance.now());
    const { ID, TTL } = await call(connection, "LeaseGrant", { TTL: ttl }, { ...options, onSend });
    return new Lease(connection, ending, ID, Number(TTL), sentAt);
  }

  private constructor(
    connection: Connection,
    ending: AbortController,
    id: bigint,
    ttl: number,
    sentAt: number,
  ) {
    this.id = id;
    this.ttl = ttl;
    this.#connection = connection;
    this.#ending = ending;
    setMaxListeners(0, ending.signal);
    this.#extend(sentAt);
    const release = onAbort(connection.closed, () => this.#end("its client was closed"));
    onAbort(ending.signal, release);
  }

  /** Aborts with a `LostError` when the lease ends, and before the cluster can have expired it. */
  get signal(): AbortSignal {
    // After a stall, Node may run other code before the timer that is overdue.
    const isOverdue = performance.now() >= this.#extendedAt + this.#ttlMs * LOST_AFTER;
    if (isOverdue) this.#end(NOT_RENEWED);
    return this.#ending.signal;
  }

  /** Ends the lease and deletes its keys. If this fails, it can be called again. */
  async revoke(options: CallOptions = {}): Promise<void> {
    this.#end("it was revoked");
    try {
      const repeatable = { ...options, isRepeatable: true };
      await call(this.#connection, "LeaseRevoke", { ID: this.id }, repeatable);
    } catch (error) {
      if (!isEtcdError(error, "leaseNotFound")) throw error;
    }
  }

  /** The cluster's countdown began no earlier than `sentAt`. */
  #extend(sentAt: number): void {
    const at = (share: number, action: () => void): NodeJS.Timeout =>
      setTimeout(action, Math.max(0, sentAt + this.#ttlMs * share - performance.now()));
    this.#extendedAt = sentAt;
    clearTimeout(this.#renewal);
    clearTimeout(this.#expiry);
    this.#expiry = at(LOST_AFTER, () => this.#end(NOT_RENEWED));
    this.#renewal = at(RENEW_AFTER, () => void this.#renew());
  }

  async #renew(): Promise<void> {
    const { signal } = this;
    if (signal.aborted) return;
    const sentAt = performance.now();
    let asked: Link | undefined;
    // A slow answer still counts when it comes, so this try runs on beside the next.
    this.#renewal = setTimeout(() => {
      if (asked) this.#connection.leave(asked);
      void this.#renew();
    }, this.#ttlMs * PATIENCE);
    const onSend = (link: Link): void => void (asked = link);
    const options = { signal, timeoutMs: this.#ttlMs, onSend };
    try {
      const { TTL } = await call(this.#connection, "LeaseKeepAlive", { ID: this.id }, options);
      if (TTL <= 0n) this.#end("the cluster no longer has it");
      if (!this.signal.aborted && sentAt > this.#extendedAt) this.#extend(sentAt);
    } catch (error) {
      if (!(error instanceof EtcdError)) throw error;
      asked = undefined;
    }
  }

  get #ttlMs(): number {
    return Math.min(this.ttl * 1000, LONGEST_TIMER_MS);
  }

  #end(why: string): void {
    clearTimeout(this.#renewal);
    clearTimeout(this.#expiry);
    this.#ending.abort(new LostError(`lease ${this.id.toString(16)} has ended: ${why}`));
  }
}
