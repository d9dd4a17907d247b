// A watch promises every change to a range of keys: in order, once, and with no silent gap.
//
// The store already keeps its changes in order, so nothing is queued for a watcher. It is only a
// range and a cursor, the next revision that it needs. Events, progress and cancellation all follow
// from that cursor, which moves only past what has been sent.
//
//   revision   2   3   4   5   6   7   8 | 9
//                  ^       ^   ^           ^
//                  C   |   B   V           A        | marks a compaction at 4, and the present
//
// A is synced. When revision 9 is made, its keys are looked up among the watched ranges, and A gets
// the events at once. If the keys are not A's, nobody touches it: its cursor moves by implication.
// V is a victim. Its client stopped reading at 6, so it waits, and holds nothing but that number.
// B is unsynced. It asked for the past, or was a victim, and reads history in turn with others
// like it, until it reaches the present and is synced.
// C came too late. It is cancelled, and told of the compaction so that its client can list again.
//
// Read in this order:
//
// 1. watcher.ts: the contract between a watcher and its source.
// 2. This file, groups.ts, backlog.ts: how watchers are found, and move between those states.
// 3. history.ts, batch.ts: how changes are read, and encoded once for all who want them.
// 4. stream.ts, client-watcher.ts, outbox.ts: one client's side of it all.
// 5. progress.ts: when a client may be told that it has missed nothing.
// 6. pacing.ts: why delivery rests under load.
import type { DamageError } from "../backend/database.ts";
import type { Cancel, Clock } from "../base/clock.ts";
import { invariant } from "../base/invariant.ts";
import type { Work } from "../base/work.ts";
import { SLICE, SLICE_BYTES } from "../mvcc/store.ts";
import type { Store } from "../mvcc/store.ts";
import type { Version } from "../mvcc/version.ts";
import { contains } from "../wire/keys.ts";
import type { Key, KeyRange } from "../wire/keys.ts";
import { Backlog } from "./backlog.ts";
import type { Batch } from "./batch.ts";
import { Groups } from "./groups.ts";
import type { Group } from "./groups.ts";
import { History, STRETCH_REVISIONS } from "./history.ts";
import { Round } from "./pacing.ts";
import { Subscription } from "./subscription.ts";
import type { Subscriber } from "./subscription.ts";
import { Task } from "./task.ts";
import type { PacedWork } from "./task.ts";
import type { Outlet, WatchSource, Watcher } from "./watcher.ts";

export const MAX_WATCHERS = 1_000_000;
/** For the keys and range ends of all watchers together. */
export const MAX_WATCHED_KEY_BYTES = 256 * 1024 * 1024;

/** What a response costs to send, in bytes that could be copied in that time. */
const RESPONSE_EFFORT = 4096;
/** Up to this many ranges, trying each is quicker than searching the tree. */
const FEW_GROUPS = 8;

export interface WatchableOptions {
  readonly clock: Clock;
  /** The store has been detached by the time that this is called. */
  readonly onDamage: (error: DamageError) => void;
}

export class WatchableStore implements WatchSource {
  /** The number of open streams. Whoever opens them keeps it. */
  streams = 0;

  #store: Store | undefined;
  readonly #groups = new Groups();
  readonly #groupOf = new Map<Watcher<Version>, Group>();
  #keyBytes = 0;
  readonly #backlog = new Backlog();
  #listeners = new Set<() => void>();

  readonly #delivery: Task;
  readonly #catchUp: Task;
  /** Synced watchers have been given everything up to here. */
  #delivered = 0;
  /** Where the round under way will end. Only a watcher that is past it can join the synced. */
  #roundEnd = 0;
  /** Set while there are revisions after `#roundEnd`. It keeps them from a compaction. */
  #undelivered: History | undefined;
  #sliceEffort = 0;

  constructor({ clock, onDamage }: WatchableOptions) {
    const detachAndReport = (error: DamageError): void => {
      this.detach();
      onDamage(error);
    };
    this.#delivery = new Task(clock, detachAndReport);
    this.#catchUp = new Task(clock, detachAndReport);
  }

  get revision(): number | undefined {
    return this.#store?.revision;
  }

  get watchers(): number {
    return this.#groupOf.size;
  }

  /** Unsynced watchers and victims. */
  get slowWatchers(): number {
    return this.#backlog.size;
  }

  /** Every watcher carries on from its cursor, in this store. */
  attach(store: Store): void {
    this.detach();
    for (const [watcher, group] of this.#groupOf) {
      watcher.cursor = this.cursorOf(watcher);
      if (watcher.cursor <= store.revision) this.#fallBehind(watcher, group);
    }
    this.#store = store;
    this.#delivered = this.#roundEnd = store.revision;
    this.#wakeCatchUp();
    this.#announceAdvance();
  }

  /** Stops reading the store at once, and releases its pins. */
  detach(): void {
    this.#store = undefined;
    this.#delivery.stop();
    this.#catchUp.stop();
    this.#undelivered?.release();
    this.#undelivered = undefined;
  }

  /** Delivers the new revisions. Call it after applying entries, and before each compaction. */
  notify(): void {
    const store = this.#store;
    if (store === undefined || store.revision === this.#roundEnd || this.#undelivered) return;
    if (this.watchers === 0 && !this.#delivery.isRunning) {
      this.#delivered = this.#roundEnd = store.revision;
      return;
    }
    invariant(store.compactRevision <= this.#roundEnd + 1, "notify comes before a compaction");
    this.#undelivered = new History(store);
    if (!this.#delivery.isRunning) this.#delivery.start(this.#deliverRounds());
  }

  /** Shows `subscriber` each change in the range from a revision on, never during this call. */
  subscribe(range: KeyRange, fromRevision: number, subscriber: Subscriber): Cancel {
    const subscription = new Subscription(range, fromRevision, subscriber);
    this.add(subscription);
    return () => {
      subscription.isCanceled = true;
      this.remove(subscription);
    };
  }

  hasRoomFor(range: KeyRange): boolean {
    return this.watchers < MAX_WATCHERS && this.#keyBytes + sizeOf(range) <= MAX_WATCHED_KEY_BYTES;
  }

  add(watcher: Watcher<Version>): void {
    const group = this.#groups.join(watcher.range);
    this.#groupOf.set(watcher, group);
    this.#keyBytes += sizeOf(watcher.range);
    const isCompacted = watcher.cursor < (this.#store?.compactRevision ?? 0);
    if (watcher.cursor > this.#roundEnd && !isCompacted) group.synced.add(watcher);
    else this.#fallBehind(watcher, group);
  }

  remove(watcher: Watcher<Version>): void {
    const group = this.#groupOf.get(watcher);
    if (group === undefined) return;
    this.#groupOf.delete(watcher);
    this.#keyBytes -= sizeOf(watcher.range);
    if (!group.synced.delete(watcher)) this.#backlog.delete(watcher);
    this.#groups.leave(group);
  }

  cursorOf(watcher: Watcher<Version>): number {
    if (this.#backlog.has(watcher)) return watcher.cursor;
    return Math.max(watcher.cursor, this.#delivered + 1);
  }

  resume(outlet: Outlet): void {
    this.#backlog.resume(outlet);
    this.#wakeCatchUp();
  }

  afterAdvance(listener: () => void): void {
    this.#listeners.add(listener);
  }

  *#deliverRounds(): PacedWork {
    for (let history = this.#undelivered; history !== undefined; history = this.#undelivered) {
      this.#undelivered = undefined;
      this.#roundEnd = history.store.revision;
      this.#sliceEffort = 0;
      const round = new Round();
      try {
        while (this.#delivered < this.#roundEnd) {
          yield* this.#deliverStretch(history, round);
          if (this.#delivered < this.#roundEnd) yield;
        }
      } finally {
        history.release();
      }
      yield* round.rest(history.store);
      if (this.#undelivered !== undefined) yield;
    }
  }

  *#deliverStretch(history: History, round: Round): Work<void> {
    const watching = (key: Key): Group[] =>
      this.#groups.watching(key).filter((group) => group.synced.size > 0);
    const stretch = yield* history.read(this.#delivered + 1, this.#roundEnd, watching);
    for (const [group, batch] of stretch.batches) {
      const revisions = Math.min(batch.changes.length, batch.revision - this.#delivered);
      for (const watcher of group.synced) {
        if (watcher.cursor > batch.revision) continue;
        const bytes = yield* watcher.take(batch);
        if (bytes > 0) round.countResponse(revisions);
        if (!hasTakenAll(watcher, batch) && group.synced.has(watcher)) {
          this.#fallBehind(watcher, group);
        }
        if (this.#endsSlice(bytes)) yield;
      }
    }
    this.#delivered = stretch.lastRevision;
    this.#announceAdvance();
  }

  #fallBehind(watcher: Watcher<Version>, group: Group): void {
    group.synced.delete(watcher);
    this.#backlog.push(watcher);
    this.#wakeCatchUp();
  }

  #wakeCatchUp(): void {
    if (this.#store === undefined || this.#catchUp.isRunning || !this.#backlog.hasTurns) return;
    this.#catchUp.start(this.#catchUpInTurns(this.#store));
  }

  *#catchUpInTurns(store: Store): PacedWork {
    while (this.#backlog.hasTurns) {
      yield;
      const history = new History(store);
      try {
        yield* this.#catchUpStretch(history);
      } finally {
        history.release();
      }
      this.#announceAdvance();
    }
  }

  /** Reads a stretch for the watcher whose turn it is. Any other that needs part of it shares it. */
  *#catchUpStretch(history: History): Work<void> {
    const unsynced = this.#backlog.unsynced();
    const from = unsynced.find(({ cursor }) => cursor >= history.compactRevision)?.cursor ?? 0;
    const readers = new Map<Watcher<Version>, Group>();
    for (const [position, watcher] of unsynced.entries()) {
      if ((position + 1) % SLICE === 0) yield;
      const group = this.#groupOf.get(watcher);
      if (group === undefined) continue;
      if (watcher.cursor < history.compactRevision) {
        this.remove(watcher);
        watcher.onCompacted(history.compactRevision);
      } else if (watcher.cursor >= from && watcher.cursor < from + STRETCH_REVISIONS) {
        readers.set(watcher, group);
      }
    }
    if (readers.size === 0) return;

    const watching = this.#searchAmong(new Set(readers.values()));
    const { lastRevision, batches } = yield* history.read(from, this.#roundEnd, watching);
    for (const [watcher, group] of readers) {
      const batch = batches.get(group);
      const bytes = batch === undefined ? 0 : yield* watcher.take(batch);
      if (!this.#groupOf.has(watcher)) continue;
      const isDone = batch === undefined || hasTakenAll(watcher, batch);
      if (isDone) watcher.cursor = Math.max(watcher.cursor, lastRevision + 1);
      if (watcher.cursor > this.#roundEnd) {
        this.#backlog.delete(watcher);
        group.synced.add(watcher);
      } else if (isDone || bytes > 0) {
        // One that found its outlet full has not had its turn, and keeps its place.
        this.#backlog.push(watcher);
      }
      if (this.#endsSlice(bytes)) yield;
    }
  }

  #searchAmong(groups: ReadonlySet<Group>): (key: Key) => Group[] {
    if (groups.size > FEW_GROUPS) {
      return (key) => this.#groups.watching(key).filter((group) => groups.has(group));
    }
    const few = [...groups];
    return (key) => few.filter(({ range }) => contains(range, key));
  }

  #endsSlice(bytesSent: number): boolean {
    this.#sliceEffort += bytesSent > 0 ? RESPONSE_EFFORT + bytesSent : SLICE_BYTES / SLICE;
    if (this.#sliceEffort < SLICE_BYTES) return false;
    this.#sliceEffort = 0;
    return true;
  }

  #announceAdvance(): void {
    if (this.#listeners.size === 0) return;
    const listeners = this.#listeners;
    this.#listeners = new Set();
    for (const listener of listeners) listener();
  }
}

function hasTakenAll({ cursor }: Watcher<Version>, { changes }: Batch<Version>): boolean {
  return cursor > changes[changes.length - 1]!.modRevision;
}

function sizeOf({ start, end }: KeyRange): number {
  return start.length + (end?.length ?? 0);
}
