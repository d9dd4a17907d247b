import type { Cancel } from "../../base/clock.ts";
import type { Member } from "../../member/member.ts";
import type { Store } from "../../mvcc/store.ts";
import { isEtcdError } from "../../wire/errors.ts";
import type { EtcdError } from "../../wire/errors.ts";
import type { Key, KeyRange } from "../../wire/keys.ts";
import { Line } from "./line.ts";
import type { LineListener } from "./line.ts";

/** A key in a line, as one call wrote it. */
export interface Place {
  readonly key: Key;
  readonly createRevision: number;
  readonly modRevision: number;
}

/** Exactly one of these is called, unless the wait is cancelled first. */
export interface Waiter {
  readonly place: Place;
  /** Its key is the oldest at this revision. */
  onTurn(revision: number): void;
  onKeyGone(): void;
  onError(error: EtcdError): void;
}

/** The calls that wait on this member for one name. A release looks only at the next in line. */
export class WaitingRoom implements LineListener {
  readonly #member: Member;
  readonly #range: KeyRange;
  readonly #onEmpty: () => void;
  /** Calls that share a lease share a key. */
  readonly #waiters = new Map<Key, Set<Waiter>>();
  #line: Line;

  constructor(member: Member, range: KeyRange, onEmpty: () => void) {
    this.#member = member;
    this.#range = range;
    this.#onEmpty = onEmpty;
    this.#line = new Line(member, range, this);
  }

  add(waiter: Waiter): Cancel {
    const { key } = waiter.place;
    this.#waiters.set(key, (this.#waiters.get(key) ?? new Set()).add(waiter));
    this.#review(waiter, this.#member.replica.applier.state?.store);
    return () => this.#remove(waiter);
  }

  onAdvance(store: Store, changed: readonly Key[] | undefined): void {
    const { head } = this.#line;
    for (const key of changed ?? this.#waiters.keys()) this.#reviewKey(key, store);
    if (head !== undefined) this.#reviewKey(head, store);
  }

  onEnd(error: EtcdError): void {
    // A place is a key, so it outlives any history.
    if (isEtcdError(error, "compacted")) {
      this.#line = new Line(this.#member, this.#range, this);
      return;
    }
    for (const waiter of [...this.#waiters.values()].flatMap((sharing) => [...sharing])) {
      this.#remove(waiter);
      waiter.onError(error);
    }
  }

  #reviewKey(key: Key, store: Store): void {
    for (const waiter of this.#waiters.get(key) ?? []) this.#review(waiter, store);
  }

  #review(waiter: Waiter, store: Store | undefined): void {
    const { key, createRevision, modRevision } = waiter.place;
    const line = this.#line;
    if (line.revision < modRevision) return;
    const isInLine = line.createRevisionOf(key) === createRevision;
    if (isInLine && line.head !== key) return;
    this.#remove(waiter);
    // The line may be behind the store, and a turn that is known to be over is of no use.
    const isOver = store && store.index.at(key, store.revision)?.createRevision !== createRevision;
    if (isInLine && !isOver) waiter.onTurn(line.revision);
    else waiter.onKeyGone();
  }

  #remove(waiter: Waiter): void {
    const { key } = waiter.place;
    const sharing = this.#waiters.get(key);
    if (sharing?.delete(waiter) !== true) return;
    if (sharing.size === 0) this.#waiters.delete(key);
    if (this.#waiters.size > 0) return;
    this.#line.close();
    this.#onEmpty();
  }
}
