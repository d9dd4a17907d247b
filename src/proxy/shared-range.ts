import { deferred } from "../base/deferred.ts";
import type { Deferred } from "../base/deferred.ts";
import { MiB } from "../base/bytes.ts";
import { CompactedError } from "../client/errors.ts";
import type { ProgressKind } from "../client/watch-call.ts";
import type { Subscription, Watches } from "../client/watches.ts";
import type { EtcdError } from "../wire/errors.ts";
import type { KeyRange } from "../wire/keys.ts";
import { FilterType } from "../wire/messages.ts";
import type { Budget } from "./budget.ts";
import { Feed } from "./feed.ts";
import type { FeedOwner } from "./feed.ts";

/** The cluster's answer to "may this client watch this range?": its revision, or why not. */
export type Verdict = number | EtcdError;

export interface RangeHome {
  readonly live: Watches;
  /** A stream of its own, because a member reports no progress to one that is catching up. */
  readonly past: Watches;
  readonly budget: Budget;
  onNews(shared: SharedRange, feed: Feed, progress?: ProgressKind): void;
  /** No later watcher may use it. */
  onClosed(shared: SharedRange): void;
}

/** History comes faster than clients read it. A feed stops here, and another goes on later. */
const MAX_CATCH_UP_BYTES = 4 * MiB;

/** The feeds of one range: one that follows the present, and any that are catching up with it. */
export class SharedRange implements FeedOwner {
  readonly range: KeyRange;
  readonly catchUps = new Set<Feed>();
  live: Feed;

  readonly #home: RangeHome;
  #users = 0;
  /** For the first client, the creation of the live feed is the check. */
  #creation: Deferred<Verdict> | undefined;
  #probe: Subscription | undefined;
  #nextVerdict: Deferred<Verdict> | undefined;
  /** Catch-ups that the cluster has not yet answered for. */
  readonly #unanswered = new Set<Feed>();

  constructor(home: RangeHome, range: KeyRange, from: number) {
    this.range = range;
    this.#home = home;
    this.live = new Feed(range, from, home.live, home.budget, this);
  }

  hold(): void {
    this.#users++;
  }

  release(): void {
    if (--this.#users > 0) return;
    for (const feed of [this.live, ...this.catchUps]) feed.discard();
    if (this.#probe) this.#home.live.remove(this.#probe);
    this.#home.onClosed(this);
  }

  /** The cluster is asked after this call. All who come while it is being asked share the next. */
  check(): Promise<Verdict> {
    if (this.#users === 1 && this.live.next === 0 && this.#creation === undefined) {
      return (this.#creation = deferred<Verdict>()).promise;
    }
    const { promise } = (this.#nextVerdict ??= deferred<Verdict>());
    if (this.#probe === undefined) this.#startCheck();
    return promise;
  }

  /**
   * A feed that has every change from `cursor` on. For a new watcher, what is in memory will not
   * do: the cluster may have compacted it since, and a direct watch would be told so.
   */
  feedFor(cursor: number, mayBeCompacted: boolean): Feed {
    if (!mayBeCompacted && cursor >= this.live.first) return this.live;
    for (const feed of mayBeCompacted ? this.#unanswered : this.catchUps) {
      const willServe = feed.failure === undefined && (feed.isOpen || cursor < feed.next);
      if (willServe && feed.first <= cursor && cursor <= feed.next) return feed;
    }
    const feed = new Feed(this.range, cursor, this.#home.past, this.#home.budget, this);
    this.catchUps.add(feed);
    this.#unanswered.add(feed);
    return feed;
  }

  /** Frees what no watcher needs. */
  tidy(feed: Feed): void {
    if (feed !== this.live && feed.isEmpty) {
      feed.discard();
      this.#unanswered.delete(feed);
      if (this.catchUps.delete(feed) && this.catchUps.size === 0) this.tidy(this.live);
    } else if (feed !== this.live || this.catchUps.size === 0) {
      // While there are catch-ups, the live feed keeps its changes, or they might never reach it.
      let needed = Infinity;
      for (const { cursor } of feed.behind) {
        if (cursor >= feed.first) needed = Math.min(needed, cursor);
      }
      feed.trim(needed);
    }
  }

  onCreated(feed: Feed): void {
    if (feed === this.live) this.#creation?.resolve(feed.next - 1);
    // In a quiet range, only progress shows that it has caught up.
    else feed.requestProgress();
    this.#unanswered.delete(feed);
  }

  onNews(feed: Feed, progress?: ProgressKind): void {
    const { failure } = feed;
    if (feed !== this.live) {
      if (feed.bytes > MAX_CATCH_UP_BYTES) feed.close();
    } else if (failure instanceof CompactedError) {
      const { live, budget } = this.#home;
      this.live = new Feed(this.range, failure.compactRevision!, live, budget, this);
    } else if (failure !== undefined) {
      this.#creation?.resolve(failure);
      this.#home.onClosed(this);
    }
    this.#home.onNews(this, feed, progress);
  }

  /** Creates a watch that reports nothing, and cancels it at once. */
  #startCheck(): void {
    const verdict = this.#nextVerdict!;
    this.#nextVerdict = undefined;
    const finish = (answer: Verdict): void => {
      this.#home.live.remove(probe);
      this.#probe = undefined;
      verdict.resolve(answer);
      if (this.#nextVerdict !== undefined) this.#startCheck();
    };
    const probe: Subscription = {
      range: this.range,
      filters: [FilterType.NOPUT, FilterType.NODELETE],
      next: 0,
      onCreated: ({ revision }) => finish(revision),
      onEvents: () => {},
      onEnd: finish,
    };
    this.#probe = probe;
    this.#home.live.add(probe);
  }
}
