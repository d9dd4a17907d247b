// Turns committed entries into state, and keeps the database a moment behind.
import type { Clock } from "../base/clock.ts";
import { invariant } from "../base/invariant.ts";
import type { Work } from "../base/work.ts";
import { newAllowance } from "../mvcc/txn.ts";
import type { Checkpoint, Entry } from "../raft/types.ts";
import { EtcdError, etcdError } from "../wire/errors.ts";
import type { Headers } from "../wire/header.ts";
import { applyCommand } from "./commands.ts";
import type { ApplyContext } from "./commands.ts";
import { decodeBatch } from "./entries.ts";
import type { Sizes } from "./environment.ts";
import type { Proposer } from "./proposer.ts";
import type { State } from "./state.ts";

const SLICE_MS = 5;
const FLUSH_INTERVAL_MS = 500;
/** While entries come at least this often, a sweep rests after each slice, until the next tick. */
const BUSY_MS = 50;
const SWEEP_REST_MS = 5;

export interface ApplierHost {
  readonly clock: Clock;
  readonly sizes: Sizes;
  readonly headers: Headers;
  readonly proposer: Proposer;
  readonly notifyWatchers: () => void;
  onApplied(index: number, digest: number, isNewState: boolean): void;
  /** Writes the state as it stands, which is at the end of this entry. */
  flush(state: State, at: Checkpoint): Promise<void>;
  /** Asks for another call of `step`. */
  wake(): void;
}

export class Applier {
  /** Undefined while it is being replaced. Entries then wait. */
  state: State | undefined;
  applied: Checkpoint;
  unappliedBytes = 0;
  /** Called when permissions may have changed, before watchers hear of anything later. */
  readonly authListeners = new Set<() => void>();

  readonly #host: ApplierHost;
  #queue: Entry[] = [];
  #next = 0;
  /** Set while an entry is half applied. */
  #applying: Work<void> | undefined;
  #sweeping: Work<void> | undefined;
  #flushing: Promise<void> | undefined;
  #flushAtMs = 0;
  #flushesStarted = 0;
  #flushesFinished = 0;
  #flushWanted = 0;
  #sliceEndsMs = -Infinity;
  #sweepResumesMs = 0;

  constructor(host: ApplierHost, applied: Checkpoint) {
    this.#host = host;
    this.applied = applied;
  }

  get isBetweenEntries(): boolean {
    return this.#applying === undefined;
  }

  enqueue(entries: readonly Entry[]): void {
    for (const entry of entries) {
      this.#queue.push(entry);
      this.unappliedBytes += entry.data.length;
    }
  }

  /** Drops the waiting entries, because a snapshot is about to cover them. */
  skipTo(at: Checkpoint): void {
    invariant(this.state === undefined, "the old state was released");
    this.applied = at;
    this.#queue = [];
    this.#next = this.unappliedBytes = 0;
  }

  /** Lets go of the state, even in the middle of an entry. Resolves once nothing writes to it. */
  async release(): Promise<void> {
    this.#applying?.return();
    this.state = this.#applying = this.#sweeping = undefined;
    await this.#flushing;
  }

  /** The state must not be older than the one before it. It may be ahead of the queue. */
  adopt(state: State): void {
    invariant(state.backend.durable.index >= this.applied.index, "the applied index never falls");
    this.state = state;
    this.applied = state.backend.durable;
    this.#host.onApplied(this.applied.index, state.backend.digest, true);
    this.#notifyAuth();
    this.#host.wake();
  }

  /** Does one slice of whatever is due. It throws `DamageError` if it meets any. */
  step(): void {
    const { state } = this;
    if (state === undefined) return;
    if (this.#next < this.#queue.length) this.#applySlice(state);
    this.#sweepSlice(state);
    this.#flushIfDue(state);
  }

  /** Asks for a flush at the next chance. The function tells whether that flush has finished. */
  requestFlush(): () => boolean {
    const wanted = (this.#flushWanted = this.#flushesStarted + 1);
    this.#host.wake();
    return () => this.#flushesFinished >= wanted;
  }

  readonly #notifyAuth = (): void => {
    for (const listener of this.authListeners) listener();
  };

  #applySlice(state: State): void {
    const { clock, sizes } = this.#host;
    this.#sliceEndsMs = clock.now() + SLICE_MS;
    while (this.#next < this.#queue.length) {
      // The flush that is under way will wake us.
      if (this.isBetweenEntries && state.backend.unwrittenBytes > sizes.maxUnwrittenBytes) break;
      const entry = this.#queue[this.#next]!;
      this.#applying ??= this.#applyEntry(state, entry);
      if (this.#applying.next().done === true) {
        this.#applying = undefined;
        this.#next++;
        this.unappliedBytes -= entry.data.length;
        this.#flushIfDue(state);
        if (clock.now() < this.#sliceEndsMs) continue;
      }
      this.#host.wake();
      break;
    }
    if (this.#next * 2 >= this.#queue.length) {
      this.#queue = this.#queue.slice(this.#next);
      this.#next = 0;
    }
    this.#host.notifyWatchers();
  }

  *#applyEntry(state: State, entry: Entry): Work<void> {
    const host = this.#host;
    const batch = entry.data.length === 0 ? undefined : decodeBatch(entry.data);
    const proposals = host.proposer.onEntry(entry.term, batch) ?? [];
    let position = 0;
    try {
      // A repair may have brought in a state that has this entry already.
      if (entry.index <= this.applied.index) return;
      invariant(entry.index === this.applied.index + 1, "entries are applied in order");
      const { headers, notifyWatchers } = host;
      const [isOrigin, notifyAuth] = [proposals.length > 0, this.#notifyAuth];
      const allowance = newAllowance();
      const context: ApplyContext = {
        state,
        entry,
        allowance,
        isOrigin,
        recipient: undefined,
        headers,
        notifyWatchers,
        notifyAuth,
      };
      const commands = batch?.commands ?? [];
      for (const command of commands) {
        // Never after the last: its caller, now answered, may look at the roster that it changed.
        if (command !== commands[0] && host.clock.now() > this.#sliceEndsMs) yield;
        context.recipient = proposals[position]?.asker;
        let outcome: Buffer | EtcdError;
        try {
          const work = applyCommand(command, context);
          outcome = Buffer.isBuffer(work) ? work : yield* work;
        } catch (error) {
          if (!(error instanceof EtcdError)) throw error;
          outcome = error;
        }
        if (context.isOrigin) host.proposer.settle(proposals[position++]!, outcome);
      }
    } finally {
      // Any that are left took effect in some other member's state, which kept no responses.
      for (const each of proposals.slice(position))
        host.proposer.settle(each, etcdError("timeout"));
    }
    const configuration = entry.configuration ?? this.applied.configuration;
    this.applied = { index: entry.index, term: entry.term, configuration };
    host.onApplied(entry.index, state.backend.digest, false);
  }

  #sweepSlice({ store, backend }: State): void {
    if (this.#sweeping === undefined && store.sweptRevision >= store.sweepableRevision) return;
    // Half of the room is left to entries.
    if (backend.unwrittenBytes * 2 > this.#host.sizes.maxUnwrittenBytes) return;
    const { clock } = this.#host;
    if (clock.now() < this.#sweepResumesMs) return;
    this.#sweeping ??= store.sweep();
    if (this.#sweeping.next().done === true) this.#sweeping = undefined;
    else if (clock.now() > this.#sliceEndsMs + BUSY_MS) this.#host.wake();
    else this.#sweepResumesMs = clock.now() + SWEEP_REST_MS;
  }

  #flushIfDue(state: State): void {
    const { backend } = state;
    if (this.#flushing !== undefined || !this.isBetweenEntries) return;
    const now = this.#host.clock.now();
    const isBehind = backend.hasChanges || backend.durable.index < this.applied.index;
    const isDue =
      this.#flushWanted > this.#flushesStarted ||
      backend.unwrittenBytes >= this.#host.sizes.flushBytes ||
      (isBehind && now >= this.#flushAtMs);
    if (!isDue) return;
    this.#flushAtMs = now + FLUSH_INTERVAL_MS;
    this.#flushesStarted++;
    this.#flushing = this.#host.flush(state, this.applied).then(() => {
      this.#flushesFinished++;
      this.#flushing = undefined;
      this.#host.wake();
    });
  }
}
