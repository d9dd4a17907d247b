import { partitionPoint } from "../base/search.ts";
import type { ProgressKind } from "../client/watch-call.ts";
import type { WireEvent } from "../client/watch-response.ts";
import type { Subscription, Watches } from "../client/watches.ts";
import { Batch } from "../watch/batch.ts";
import type { Change, ChangeReader } from "../watch/batch.ts";
import type { Watcher } from "../watch/watcher.ts";
import type { EtcdError } from "../wire/errors.ts";
import { keyValueSize, writeKeyValue } from "../wire/key-value.ts";
import type { KeyValue } from "../wire/key-value.ts";
import type { KeyRange } from "../wire/keys.ts";
import { FieldWriter } from "../wire/protobuf.ts";
import type { Budget } from "./budget.ts";

export interface FeedOwner {
  onCreated(feed: Feed): void;
  /** It has events, progress or a failure for the next round. */
  onNews(feed: Feed, progress?: ProgressKind): void;
}

interface HeldChange extends Change {
  /** Its encoded `KeyValue`, in memory of its own, so that the budget counts all that is kept. */
  readonly encoded: Buffer;
  readonly previous: HeldChange | undefined;
}

const reader: ChangeReader<HeldChange> = {
  previous: (change) => change.previous,
  copy: ({ encoded }, target, position) => target.set(encoded, position),
};

/** What holding a change costs beyond its encoded size. */
const CHANGE_OVERHEAD_BYTES = 400;

/** One watch on the cluster, the changes that it has brought, and the watchers that read them. */
export class Feed implements Subscription {
  readonly range: KeyRange;
  /** With no filter, and with previous values, it serves every kind of watcher. */
  readonly prevKv = true;
  next: number;
  readonly synced = new Set<Watcher>();
  /** They wait for room in their streams. Changes are kept for them. */
  readonly behind = new Set<Watcher>();
  /** It holds every change from this revision on. */
  first: number;
  /** The last revision that has been offered to watchers. */
  offered: number;
  /** Synced watchers have taken everything up to here. */
  delivered: number;
  bytes = 0;
  isOpen = true;
  failure: EtcdError | undefined;

  readonly #watches: Watches;
  readonly #budget: Budget;
  readonly #owner: FeedOwner;
  /** Up to `offered`. A batch reads this array, so only the start of a round may add to it. */
  #changes: HeldChange[] = [];
  #incoming: HeldChange[] = [];

  /** From revision 0, it starts now, and serves nobody until it knows when that is. */
  constructor(range: KeyRange, from: number, watches: Watches, budget: Budget, owner: FeedOwner) {
    this.range = range;
    this.next = from;
    this.first = from || Infinity;
    this.offered = this.delivered = from - 1;
    this.#watches = watches;
    this.#budget = budget;
    this.#owner = owner;
    budget.feeds++;
    watches.add(this);
  }

  get isEmpty(): boolean {
    return this.synced.size + this.behind.size === 0;
  }

  get hasMore(): boolean {
    return this.offered < this.next - 1;
  }

  get hasUndelivered(): boolean {
    return (this.#changes.at(-1)?.modRevision ?? 0) > this.delivered;
  }

  onCreated(): void {
    if (this.first === Infinity) {
      this.first = this.next;
      this.offered = this.delivered = this.next - 1;
    }
    this.#owner.onCreated(this);
  }

  onEvents(events: readonly WireEvent[]): void {
    let bytes = 0;
    for (const { kv, isDeletion, previous } of events) {
      const change = held(kv, isDeletion, previous && held(previous, false, undefined));
      this.#incoming.push(change);
      bytes += weightOf(change);
    }
    this.#weigh(bytes);
    this.#owner.onNews(this);
  }

  onProgress(kind: ProgressKind): void {
    if (kind !== "guess") this.#owner.onNews(this, kind);
  }

  onEnd(error: EtcdError): void {
    this.close();
    this.failure = error;
    this.#owner.onNews(this);
  }

  requestProgress(): void {
    this.#watches.requestProgress(this);
  }

  /** Adds what has come in, up to `limit`, to what batches show. */
  offer(limit: number): void {
    this.offered = Math.max(this.offered, Math.min(limit, this.next - 1));
    const count = partitionPoint(this.#incoming, (change) => change.modRevision <= this.offered);
    for (const change of this.#incoming.splice(0, count)) this.#changes.push(change);
  }

  batch(): Batch {
    return new Batch(this.#changes, this.offered, reader);
  }

  shed(): void {
    this.trim(Infinity);
  }

  /** Forgets the changes before `revision`, but none that a synced watcher has yet to take. */
  trim(revision: number): void {
    const first = Math.min(revision, this.delivered + 1);
    if (first <= this.first) return;
    this.first = first;
    const count = partitionPoint(this.#changes, (change) => change.modRevision < first);
    if (count === 0) return;
    this.#weigh(-this.#changes.slice(0, count).reduce((sum, each) => sum + weightOf(each), 0));
    this.#changes = this.#changes.slice(count);
  }

  /** Takes no more from the cluster. What it holds can still be read. */
  close(): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.#budget.feeds--;
    this.#watches.remove(this);
  }

  discard(): void {
    this.close();
    this.#changes = [];
    this.#incoming = [];
    this.#weigh(-this.bytes);
  }

  #weigh(bytes: number): void {
    this.bytes += bytes;
    this.#budget.charge(this, bytes);
  }
}

function held(kv: KeyValue, isDeletion: boolean, previous: HeldChange | undefined): HeldChange {
  const length = keyValueSize(kv, kv.value.length);
  const encoded = Buffer.allocUnsafeSlow(length);
  writeKeyValue(new FieldWriter(encoded), kv, kv.value);
  return { encoded, isDeletion, previous, length, modRevision: kv.modRevision };
}

function weightOf({ length, previous }: HeldChange): number {
  return CHANGE_OVERHEAD_BYTES + length + (previous?.length ?? 0);
}
