// Progress at revision R tells a client that it has been sent every event up to R, and that it may
// resume after R. So it is sent only when the cursor of each watcher that it speaks for is R + 1.
// Were one behind, its client would skip events; were one ahead, its client would go back.
import type { Cancel, Clock } from "../base/clock.ts";
import type { ClientWatcher } from "./client-watcher.ts";
import type { Outbox } from "./outbox.ts";
import type { WatchSource } from "./watcher.ts";

/** The ID of a response that is about no one watcher. */
export const NO_WATCH_ID = -1n;

export interface ProgressOptions {
  readonly source: WatchSource;
  readonly clock: Clock;
  readonly progressIntervalMs: number;
  readonly random: () => number;
}

/** The progress responses of one stream. One that cannot be sent yet waits for the cursors. */
export class Progress {
  readonly #options: ProgressOptions;
  readonly #outbox: Outbox;
  readonly #watchers: ReadonlyMap<bigint, ClientWatcher>;

  #unanswered = 0;
  /** The revision when each was asked for. A reply must not be older than the last of them. */
  #askedAt = 0;
  readonly #periodic = new Set<ClientWatcher>();
  /** Quiet watchers that are owed a notice, of `#dueAt` or later. */
  readonly #due = new Set<ClientWatcher>();
  #dueAt = 0;
  #cancelTimer: Cancel | undefined;

  constructor(
    options: ProgressOptions,
    outbox: Outbox,
    watchers: ReadonlyMap<bigint, ClientWatcher>,
  ) {
    this.#options = options;
    this.#outbox = outbox;
    this.#watchers = watchers;
  }

  request(revision: number): void {
    this.#unanswered++;
    this.#askedAt = revision;
    this.sendWhatIsOwed();
  }

  /** Sends the watcher a notice after each interval in which it had no events. */
  addPeriodic(watcher: ClientWatcher): void {
    this.#periodic.add(watcher);
    if (this.#cancelTimer === undefined) this.#startInterval();
  }

  remove(watcher: ClientWatcher): void {
    this.#periodic.delete(watcher);
    this.#due.delete(watcher);
    // It may be the one that a reply was waiting for.
    if (this.#unanswered > 0) this.#options.clock.soon(this.sendWhatIsOwed);
  }

  close(): void {
    this.#cancelTimer?.();
    this.#unanswered = 0;
    this.#due.clear();
  }

  readonly sendWhatIsOwed = (): void => {
    // A drain brings us back here.
    if (this.#outbox.isFull) return;
    const { source } = this.#options;
    const { revision } = source;
    if (revision !== undefined) {
      if (this.#unanswered > 0) this.#answerRequests(revision);
      for (const watcher of this.#due) this.#sendNotice(watcher, revision);
    }
    if (this.#unanswered > 0 || this.#due.size > 0) source.afterAdvance(this.sendWhatIsOwed);
  };

  #answerRequests(revision: number): void {
    let shared: number | undefined;
    for (const watcher of this.#watchers.values()) {
      const reached = this.#options.source.cursorOf(watcher) - 1;
      // As in etcd, there is no reply while a watcher waits for a future revision, or with none.
      if (reached > revision) return void (this.#unanswered = 0);
      if (reached < this.#askedAt || reached !== (shared ??= reached)) return;
    }
    for (; this.#unanswered > 0; this.#unanswered--) {
      if (shared !== undefined) this.#outbox.notice(shared, { watchId: NO_WATCH_ID });
    }
  }

  #sendNotice(watcher: ClientWatcher, revision: number): void {
    const reached = this.#options.source.cursorOf(watcher) - 1;
    if (watcher.isQuiet && reached < this.#dueAt) return;
    this.#due.delete(watcher);
    if (watcher.isQuiet && reached <= revision)
      this.#outbox.notice(reached, { watchId: watcher.id });
  }

  #startInterval(): void {
    const { clock, progressIntervalMs, random } = this.#options;
    // The jitter keeps streams that opened together from reporting together.
    const delayMs = progressIntervalMs * (1 + random() / 10);
    this.#cancelTimer = clock.after(delayMs, () => this.endInterval());
  }

  endInterval(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    if (this.#periodic.size === 0) return;
    this.#startInterval();
    this.#due.clear();
    this.#dueAt = this.#options.source.revision ?? this.#dueAt;
    for (const watcher of this.#periodic) {
      if (watcher.isQuiet) this.#due.add(watcher);
      watcher.isQuiet = true;
    }
    this.sendWhatIsOwed();
  }
}
