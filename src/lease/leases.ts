// A lease is a timer that deletes its keys unless it is renewed.
//
// Whether a lease exists must be the same on every member, so that is decided by log entries
// alone: grant, renew, revoke, expire. When it falls due is each member's own opinion, kept on its
// own clock (lease-clock.ts). The leader acts on its opinion by proposing an expiry (expiry.ts).
//
// A member starts the timer when it applies the grant or renewal, which is after the client sent
// it, so no opinion is ever early. It can be late: a member that restarts has forgotten its
// timers. For that the log carries a coarse clock of its own, the epoch, which the leader advances
// at most once in EPOCH_MS. A lease that was renewed n epochs ago is at least n - 1 epochs old.
import type { Backend } from "../backend/backend.ts";
import type { Table } from "../backend/table.ts";
import type { Work } from "../base/work.ts";
import { Ranking } from "../mvcc/ranking.ts";
import { SLICE } from "../mvcc/store.ts";
import type { LeaseBook, Store } from "../mvcc/store.ts";
import { etcdError } from "../wire/errors.ts";
import type { Key, KeyRange } from "../wire/keys.ts";

export const EPOCH_MS = 5000;

export interface Lease {
  readonly id: bigint;
  readonly ttlSeconds: number;
  /** The log index of its last grant or renewal. */
  renewedIndex: number;
  renewedEpoch: number;
  /** On this member's lease clock. It is not replicated. */
  deadlineMs: number;
}

/** The bounds never shrink, so they may be wider than the keys. */
interface Attached {
  readonly keys: Set<Key>;
  lowest: Key;
  highest: Key;
}

type StoredLease = readonly [ttlSeconds: number, renewedIndex: number, renewedEpoch: number];

export class Leases implements LeaseBook {
  /** Told of each new lease. Only the leader listens. */
  onGrant: ((lease: Lease) => void) | undefined;
  /** When this member saw the epoch begin, or loaded it. A new leader goes on from there. */
  epochStartMs: number;

  readonly #stored: Table<StoredLease>;
  readonly #epochs: Table<number>;
  readonly #now: () => number;
  readonly #leases = new Map<bigint, Lease>();
  readonly #attached = new Map<bigint, Attached>();

  constructor(backend: Backend, now: () => number) {
    this.#stored = backend.table("leases");
    this.#epochs = backend.table("lease-clock");
    this.#now = now;
    this.epochStartMs = now();
  }

  /** Call it once the backend is loaded. */
  load(): void {
    for (const [row, [ttlSeconds, renewedIndex, renewedEpoch]] of this.#stored.rows) {
      const id = BigInt(row);
      const deadlineMs = this.#now() + ttlSeconds * 1000;
      const lease = { id, ttlSeconds, renewedIndex, renewedEpoch, deadlineMs };
      lease.deadlineMs = this.deadlineOf(lease);
      this.#leases.set(id, lease);
    }
  }

  get all(): ReadonlyMap<bigint, Lease> {
    return this.#leases;
  }

  get epoch(): number {
    return this.#epochs.get("epoch") ?? 0;
  }

  has(id: bigint): boolean {
    return this.#leases.has(id);
  }

  keysOf(id: bigint): Iterable<Key> {
    return this.#attached.get(id)?.keys ?? [];
  }

  /** A range that holds all of the lease's keys, if it has any. */
  boundsOf(id: bigint): KeyRange | undefined {
    const attached = this.#attached.get(id);
    return attached && { start: attached.lowest, end: `${attached.highest}\0` };
  }

  /** The earlier of this member's own timer and what the epochs prove. */
  deadlineOf(lease: Lease): number {
    const provenAgeMs = Math.max(0, this.epoch - lease.renewedEpoch - 1) * EPOCH_MS;
    return Math.min(lease.deadlineMs, this.#now() + lease.ttlSeconds * 1000 - provenAgeMs);
  }

  remainingMs(lease: Lease): number {
    return Math.max(0, this.deadlineOf(lease) - this.#now());
  }

  grant(id: bigint, ttlSeconds: number, index: number): void {
    if (this.has(id)) throw etcdError("leaseExists");
    const lease = { id, ttlSeconds, renewedIndex: 0, renewedEpoch: 0, deadlineMs: 0 };
    this.#leases.set(id, lease);
    this.renew(lease, index);
    this.onGrant?.(lease);
  }

  /** Stores a lease from a backup, for the next `load`. Its age is rounded down to whole epochs. */
  import(id: bigint, ttlSeconds: number, remainingSeconds: number): void {
    const epochs = Math.floor((Math.max(0, ttlSeconds - remainingSeconds) * 1000) / EPOCH_MS);
    this.#stored.set(String(id), [ttlSeconds, 0, this.epoch - epochs - 1]);
  }

  renew(lease: Lease, index: number): void {
    lease.renewedIndex = index;
    lease.renewedEpoch = this.epoch;
    lease.deadlineMs = this.#now() + lease.ttlSeconds * 1000;
    this.#stored.set(String(lease.id), [lease.ttlSeconds, index, lease.renewedEpoch]);
  }

  /** Deletes the lease's keys, in key order and in one revision. */
  *revoke(id: bigint, store: Store): Work<void> {
    if (!this.has(id)) throw etcdError("leaseNotFound");
    const ranking = new Ranking<Key>(Infinity, false);
    let effort = 0;
    for (const key of this.keysOf(id)) {
      ranking.add(key, key);
      if (++effort % SLICE === 0) yield;
    }
    for (const key of yield* ranking.finish()) {
      store.delete(key);
      if (++effort % SLICE === 0) yield;
    }
    store.commit();
    this.#leases.delete(id);
    this.#stored.delete(String(id));
  }

  /** Does nothing unless `from` is the current epoch, so that none is cut short. */
  advanceEpoch(from: number): void {
    if (from !== this.epoch) return;
    this.#epochs.set("epoch", from + 1);
    this.epochStartMs = this.#now();
  }

  attach(id: bigint, key: Key): void {
    const attached = this.#attached.get(id);
    if (attached === undefined) {
      this.#attached.set(id, { keys: new Set([key]), lowest: key, highest: key });
      return;
    }
    attached.keys.add(key);
    if (key < attached.lowest) attached.lowest = key;
    if (key > attached.highest) attached.highest = key;
  }

  detach(id: bigint, key: Key): void {
    const keys = this.#attached.get(id)?.keys;
    if (keys?.delete(key) === true && keys.size === 0) this.#attached.delete(id);
  }
}
