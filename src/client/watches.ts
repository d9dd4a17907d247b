// Many watches on one stream, each of which outlives the stream.
//
// A subscription is a request and the next revision that it needs. Events and progress move that
// revision on, and a new stream starts from it. So there is no gap and no repeat:
//
//   created at 7    event at 9    progress at 20    the stream breaks    create from 21
//   next = 8        next = 10     next = 21
//
// The header of a response with events is never used for this. While etcd sends history, the
// header shows the present.
import { EtcdError, isEtcdError } from "../wire/errors.ts";
import type { KeyRange } from "../wire/keys.ts";
import type { FilterType } from "../wire/messages.ts";
import type { Connection } from "./connection.ts";
import { ClosedError, isStaleToken, mayPass } from "./errors.ts";
import { onAbort } from "./limit.ts";
import type { Identity } from "./login.ts";
import { fieldsOf } from "./values.ts";
import type { Header } from "./values.ts";
import { WatchCall } from "./watch-call.ts";
import type { CallListener, ProgressKind } from "./watch-call.ts";
import { NO_HEADER } from "./watch-response.ts";
import type { WireEvent } from "./watch-response.ts";

export interface Subscription {
  readonly range: KeyRange;
  readonly filters?: readonly FilterType[];
  readonly prevKv?: boolean | undefined;
  /** The next revision that it needs, which `Watches` keeps up to date. 0 means "from now". */
  next: number;
  /** This comes again after each break. */
  onCreated?(header: Header): void;
  /** Whole revisions. */
  onEvents(events: readonly WireEvent[], header: Header): void;
  onProgress?(kind: ProgressKind, header: Header): void;
  /** It has been removed. */
  onEnd(error: EtcdError): void;
}

const ASK_AGAIN_MS = 100;

export class Watches {
  /** From the latest response. */
  header: Header = NO_HEADER;
  /** Since when no member has served the watches, if none does. */
  downSinceMs: number | undefined;

  readonly #connection: Connection;
  readonly #identity: Identity;
  readonly #subscriptions = new Set<Subscription>();
  readonly #awaitingProgress = new Set<Subscription>();
  readonly #paused = new Set<Subscription>();
  /** Those that were denied, and have been given one more try with a new token. */
  readonly #denied = new WeakSet<Subscription>();
  #call: WatchCall<Subscription> | undefined;
  #isOpening = false;
  #failures = 0;
  #askTimer: NodeJS.Timeout | undefined;
  #release: (() => void) | undefined;

  constructor(connection: Connection, identity: Identity = connection.identity) {
    this.#connection = connection;
    this.#identity = identity;
  }

  /** The subscription hears nothing before this returns. */
  add(subscription: Subscription): void {
    this.#paused.delete(subscription);
    this.#subscriptions.add(subscription);
    if (this.#call) this.#create(this.#call, subscription);
    else void this.#open();
  }

  /** Takes it off the stream until it is added again. Meanwhile it hears only of a close. */
  pause(subscription: Subscription): void {
    this.#paused.add(subscription);
    this.#leaveCall(subscription);
  }

  remove(subscription: Subscription): void {
    this.#paused.delete(subscription);
    this.#leaveCall(subscription);
    if (this.#subscriptions.size + this.#paused.size > 0) return;
    this.#release?.();
    this.#release = undefined;
  }

  /** Asks the member how far the watches have got, until it answers for this one. */
  requestProgress(subscription: Subscription): void {
    if (!this.#subscriptions.has(subscription)) return;
    const isFirst = this.#awaitingProgress.size === 0;
    this.#awaitingProgress.add(subscription);
    if (isFirst) this.#ask();
  }

  #ask(): void {
    clearTimeout(this.#askTimer);
    if (this.#awaitingProgress.size === 0 || this.#call === undefined) return;
    this.#call.askForProgress();
    this.#askTimer = setTimeout(() => this.#ask(), ASK_AGAIN_MS).unref();
  }

  async #open(): Promise<void> {
    if (this.#isOpening) return;
    this.#isOpening = true;
    this.downSinceMs ??= performance.now();
    let failure: EtcdError | undefined;
    try {
      if (this.#failures > 0) await this.#connection.pause(this.#failures);
      const token = await this.#identity.token();
      const link = await this.#connection.link();
      if (this.#subscriptions.size === 0) return;
      const call = (this.#call = new WatchCall(link, token, this.#listener));
      for (const subscription of this.#subscriptions) this.#create(call, subscription);
      this.#ask();
      this.#release ??= onAbort(this.#connection.closed, () => this.#endAll(new ClosedError()));
    } catch (error) {
      if (!(error instanceof EtcdError)) throw error;
      failure = error;
    } finally {
      this.#isOpening = false;
    }
    if (failure) this.#onBroken(failure);
  }

  #create(call: WatchCall<Subscription>, subscription: Subscription): void {
    const { range, filters, prevKv, next: startRevision } = subscription;
    // Notices keep a quiet watch's revision ahead of compaction, so every watch asks for them.
    const options = { startRevision, filters, prevKv, progressNotify: true, fragment: true };
    call.create(subscription, { ...fieldsOf(range), ...options });
  }

  readonly #listener: CallListener<Subscription> = {
    onCreated: (subscription, header) => {
      this.header = header;
      this.#failures = 0;
      this.downSinceMs = undefined;
      this.#denied.delete(subscription);
      subscription.next ||= header.revision + 1;
      subscription.onCreated?.(header);
    },
    onEvents: (subscription, events, header) => {
      this.header = header;
      subscription.next = events.at(-1)!.kv.modRevision + 1;
      subscription.onEvents(events, header);
    },
    onProgress: (subscription, kind, header) => {
      this.header = header;
      if (kind !== "guess") subscription.next = Math.max(subscription.next, header.revision + 1);
      if (kind !== "periodic") this.#awaitingProgress.delete(subscription);
      subscription.onProgress?.(kind, header);
    },
    onCanceled: (subscription, error, header) => {
      if (header.revision > 0) this.header = header;
      // etcd 3.4 says "permission denied" of an expired token too.
      const isFirstDenial =
        isEtcdError(error, "permissionDenied") && !this.#denied.has(subscription);
      if ((isFirstDenial || isStaleToken(error)) && this.#identity.discard(this.#call?.token)) {
        if (isFirstDenial) this.#denied.add(subscription);
        // A stream keeps the token that it was opened with.
        return this.#reopen();
      }
      this.remove(subscription);
      subscription.onEnd(error);
    },
    onBroken: (error) => this.#onBroken(error),
  };

  #onBroken(error: EtcdError): void {
    if (this.#connection.closed.aborted) {
      this.#endAll(new ClosedError());
    } else if (mayPass(error)) {
      if (this.#call) this.#connection.leave(this.#call.link);
      this.#reopen();
    } else if (isStaleToken(error) && this.#identity.discard(this.#call?.token)) {
      this.#reopen();
    } else {
      this.#endAll(error);
    }
  }

  #reopen(): void {
    this.#closeCall();
    this.#failures++;
    if (this.#subscriptions.size > 0) void this.#open();
  }

  #leaveCall(subscription: Subscription): void {
    if (!this.#subscriptions.delete(subscription)) return;
    this.#awaitingProgress.delete(subscription);
    if (this.#subscriptions.size > 0) return this.#call?.cancel(subscription);
    this.#closeCall();
    this.downSinceMs = undefined;
  }

  #closeCall(): void {
    this.#call?.close();
    this.#call = undefined;
  }

  #endAll(error: EtcdError): void {
    const ended = [...this.#subscriptions, ...(error instanceof ClosedError ? this.#paused : [])];
    this.#closeCall();
    for (const subscription of ended) this.remove(subscription);
    for (const subscription of ended) subscription.onEnd(error);
  }
}
