// Serves many watchers from few watches on the cluster.
//
// As on a member, a watcher is a range and a cursor. What stands in for the store is a feed: one
// watch on the cluster, with the changes that some watcher has yet to take.
//
//   revision   2   3   4   5   6   7   8   9
//   catch-up       [===]                         C asked for the past, and has a feed of its own
//   live                       [===========]     A is synced; B's stream is full, so 6 to 9 are kept
//                          ^C  ^B            ^A
//
// When C reaches 6 it joins the live feed, and its own is closed. If B stays away so long that its
// changes are dropped, it comes back as C did. Watchers move only in a round, one at a time.
//
// Read on in shared-range.ts, which picks feeds, and feed.ts. scope.ts and watch-service.ts join
// this to the cluster's permissions and to clients' streams.
import { setImmediate as nextTurn } from "node:timers/promises";
import { systemClock } from "../base/clock.ts";
import { perform } from "../base/work.ts";
import type { Work } from "../base/work.ts";
import { CompactedError } from "../client/errors.ts";
import type { ProgressKind } from "../client/watch-call.ts";
import type { Watches } from "../client/watches.ts";
import type { Batch } from "../watch/batch.ts";
import type { Outlet, WatchSource, Watcher } from "../watch/watcher.ts";
import type { EtcdError } from "../wire/errors.ts";
import type { KeyRange } from "../wire/keys.ts";
import type { Budget } from "./budget.ts";
import type { Feed } from "./feed.ts";
import { SharedRange } from "./shared-range.ts";
import type { RangeHome } from "./shared-range.ts";

export interface MergerListener {
  /** The cluster ended the watch that this watcher depends on. It has been removed. */
  onFailure(watcher: Watcher, error: EtcdError): void;
  /** The cluster has sent a periodic progress notice. */
  onNotice(): void;
}

interface Seat {
  readonly shared: SharedRange;
  feed: Feed;
}

interface RoundState {
  /** Watchers at one position share encoded events, for as long as the round lasts. */
  readonly batches: Map<Feed, Batch>;
  readonly touched: Map<Feed, SharedRange>;
  served: number;
}

/** A round lets other work in after this many watchers. */
const WATCHERS_PER_SLICE = 512;

export class Merger implements WatchSource, RangeHome {
  readonly live: Watches;
  readonly past: Watches;
  readonly budget: Budget;
  /** The highest that the cluster has shown. */
  revision = 0;

  readonly #listener: MergerListener;
  readonly #ranges = new Map<string, SharedRange>();
  readonly #seats = new Map<Watcher, Seat>();
  /** The watchers that are behind, in the order of their turns. */
  readonly #queues = new Map<Outlet, Set<Watcher>>();
  readonly #outletsWithRoom = new Set<Outlet>();
  #news = new Map<Feed, SharedRange>();
  #listeners = new Set<() => void>();
  /** Progress needs equal cursors, so a round stops at the revision that all live feeds reached. */
  #stopAt = Infinity;
  #hasAsked = false;
  #isDelivering = false;

  constructor(live: Watches, past: Watches, budget: Budget, listener: MergerListener) {
    this.live = live;
    this.past = past;
    this.budget = budget;
    this.#listener = listener;
  }

  /** The caller must release it. */
  hold(range: KeyRange, from = 0): SharedRange {
    let shared = this.#ranges.get(nameOf(range));
    if (!shared) this.#ranges.set(nameOf(range), (shared = new SharedRange(this, range, from)));
    shared.hold();
    return shared;
  }

  hasRoomFor(range: KeyRange): boolean {
    return this.budget.hasRoomFor(range);
  }

  add(watcher: Watcher): void {
    const shared = this.hold(watcher.range, this.revision + 1);
    const feed = shared.feedFor(watcher.cursor, watcher.cursor <= this.revision);
    this.#seats.set(watcher, { shared, feed });
    this.budget.countWatcher(watcher.range, 1);
    this.#join(watcher, feed);
  }

  remove(watcher: Watcher): void {
    const seat = this.#seats.get(watcher);
    if (seat === undefined) return;
    this.#leave(watcher, seat.feed);
    this.#seats.delete(watcher);
    this.budget.countWatcher(watcher.range, -1);
    if (seat.feed.behind.size === 0) seat.shared.tidy(seat.feed);
    seat.shared.release();
  }

  cursorOf(watcher: Watcher): number {
    const feed = this.#seats.get(watcher)?.feed;
    return Math.max(watcher.cursor, feed?.synced.has(watcher) ? feed.delivered + 1 : 0);
  }

  resume(outlet: Outlet): void {
    if (outlet.isFull || !this.#queues.has(outlet)) return;
    this.#outletsWithRoom.add(outlet);
    void this.#deliver();
  }

  afterAdvance(listener: () => void): void {
    this.#listeners.add(listener);
    if (!this.#hasAsked) this.requestProgress();
  }

  requestProgress(): void {
    this.#hasAsked = true;
    for (const { live, catchUps } of this.#ranges.values()) {
      for (const feed of [live, ...catchUps]) feed.requestProgress();
    }
  }

  /** Resolves when what has come from the cluster so far has been offered to the watchers. */
  async flush(): Promise<void> {
    // A round that is under way may have begun too early.
    for (let rounds = 0; rounds < 2 && this.#isDelivering; rounds++) {
      await new Promise<void>((resolve) => this.#listeners.add(resolve));
    }
  }

  onNews(shared: SharedRange, feed: Feed, progress?: ProgressKind): void {
    this.revision = Math.max(this.revision, feed.next - 1);
    this.#news.set(feed, shared);
    void this.#deliver();
    if (feed !== shared.live) return;
    if (progress === "periodic") this.#listener.onNotice();
    if (progress === "answer" && this.#hasAsked) {
      this.#hasAsked = false;
      this.#stopAt = this.live.header.revision;
    }
  }

  onClosed(shared: SharedRange): void {
    if (this.#ranges.get(nameOf(shared.range)) === shared)
      this.#ranges.delete(nameOf(shared.range));
    // It may be the one whose answer was awaited.
    this.#hasAsked = false;
  }

  async #deliver(): Promise<void> {
    if (this.#isDelivering) return;
    this.#isDelivering = true;
    await nextTurn();
    while (this.#news.size > 0 || this.#outletsWithRoom.size > 0) {
      await perform(this.#runRound(), systemClock);
      this.budget.enforce();
      this.#announceAdvance();
      await nextTurn();
    }
    this.#isDelivering = false;
    this.#announceAdvance();
  }

  *#runRound(): Work<void> {
    const news = this.#news;
    this.#news = new Map();
    for (const [feed, shared] of news) {
      feed.offer(feed.isOpen ? this.#stopAt : Infinity);
      if (feed.hasMore) this.#news.set(feed, shared);
    }
    this.#stopAt = Infinity;

    const round: RoundState = { batches: new Map(), touched: new Map(news), served: 0 };
    for (const [feed, shared] of news) {
      // Mere progress moves the cursors of a live feed's watchers by implication.
      const concerned = feed === shared.live && !feed.hasUndelivered ? [] : [...feed.synced];
      for (const watcher of concerned) {
        if (feed.synced.has(watcher)) yield* this.#serve(watcher, round);
      }
      feed.delivered = feed.offered;
      if (feed.failure !== undefined && !feed.hasMore) this.#fail(feed, shared, feed.failure);
    }
    for (const outlet of Array.from(this.#outletsWithRoom)) {
      this.#outletsWithRoom.delete(outlet);
      for (const watcher of this.#queues.get(outlet) ?? []) {
        if (outlet.isFull) break;
        yield* this.#serve(watcher, round);
      }
    }
    for (const [feed, shared] of round.touched) shared.tidy(feed);
  }

  *#serve(watcher: Watcher, round: RoundState): Work<void> {
    if (++round.served % WATCHERS_PER_SLICE === 0) yield;
    const seat = this.#seats.get(watcher);
    if (seat === undefined) return;
    const { shared, feed } = seat;
    let batch = round.batches.get(feed);
    if (batch === undefined) {
      round.batches.set(feed, (batch = feed.batch()));
      round.touched.set(feed, shared);
    }
    const cursor = (watcher.cursor = this.cursorOf(watcher));
    if (cursor < feed.first) return this.#move(watcher, seat);
    yield* watcher.take(batch);
    if (!this.#seats.has(watcher)) return;
    if (batch.positionOf(watcher.cursor) < batch.changes.length) {
      this.#leave(watcher, feed);
      return this.#enqueue(watcher, feed);
    }
    watcher.cursor = Math.max(watcher.cursor, batch.revision + 1);
    const isSpent = !feed.isOpen && !feed.hasMore;
    const canMerge = feed !== shared.live && watcher.cursor >= shared.live.first;
    if (feed.failure === undefined && (isSpent || canMerge)) return this.#move(watcher, seat);
    if (feed.synced.has(watcher)) return;
    this.#leave(watcher, feed);
    feed.synced.add(watcher);
  }

  #move(watcher: Watcher, seat: Seat): void {
    const { shared } = seat;
    if (shared.live.failure !== undefined) return this.#drop(watcher, shared.live.failure);
    this.#leave(watcher, seat.feed);
    seat.feed = shared.feedFor(watcher.cursor, false);
    this.#join(watcher, seat.feed);
  }

  #join(watcher: Watcher, feed: Feed): void {
    if (watcher.cursor > feed.offered) feed.synced.add(watcher);
    else this.#enqueue(watcher, feed);
  }

  #enqueue(watcher: Watcher, feed: Feed): void {
    feed.behind.add(watcher);
    const queue = this.#queues.get(watcher.outlet) ?? new Set();
    this.#queues.set(watcher.outlet, queue.add(watcher));
    this.resume(watcher.outlet);
  }

  #leave(watcher: Watcher, feed: Feed): void {
    watcher.cursor = this.cursorOf(watcher);
    if (feed.synced.delete(watcher) || !feed.behind.delete(watcher)) return;
    const queue = this.#queues.get(watcher.outlet)!;
    queue.delete(watcher);
    if (queue.size === 0) this.#queues.delete(watcher.outlet);
  }

  #fail(feed: Feed, shared: SharedRange, error: EtcdError): void {
    for (const watcher of [...feed.synced, ...feed.behind]) {
      const seat = this.#seats.get(watcher);
      if (seat === undefined) continue;
      const compactRevision = error instanceof CompactedError ? error.compactRevision : undefined;
      if (this.cursorOf(watcher) >= (compactRevision ?? Infinity)) this.#move(watcher, seat);
      else this.#drop(watcher, error);
    }
    feed.discard();
    shared.tidy(feed);
  }

  #drop(watcher: Watcher, error: EtcdError): void {
    this.remove(watcher);
    if (error instanceof CompactedError) watcher.onCompacted(error.compactRevision!);
    else this.#listener.onFailure(watcher, error);
  }

  #announceAdvance(): void {
    const listeners = this.#listeners;
    this.#listeners = new Set();
    for (const listener of listeners) listener();
  }
}

const nameOf = ({ start, end }: KeyRange): string => `${start.length}:${start}${end ?? ""}`;
