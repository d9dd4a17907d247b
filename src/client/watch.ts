// A watch as its caller sees it: a queue of events to loop over.
import { MiB } from "../base/bytes.ts";
import { deferred } from "../base/deferred.ts";
import type { Deferred } from "../base/deferred.ts";
import { Code, EtcdError } from "../wire/errors.ts";
import type { KeyValue as WireKeyValue } from "../wire/key-value.ts";
import { keyBytes } from "../wire/keys.ts";
import { FilterType } from "../wire/messages.ts";
import { ClosedError } from "./errors.ts";
import { onAbort } from "./limit.ts";
import { rangeOf, whole } from "./values.ts";
import type { Header, KeyValue, Keys } from "./values.ts";
import type { ProgressKind } from "./watch-call.ts";
import { weightOf } from "./watch-response.ts";
import type { WireEvent } from "./watch-response.ts";
import type { Subscription, Watches } from "./watches.ts";

export interface WatchOptions {
  /** The first revision to report. Without it, the watch starts when it is created. */
  readonly fromRevision?: number | undefined;
  readonly only?: "put" | "delete" | undefined;
  readonly prevKv?: boolean | undefined;
  /** Also yield a `Progress` when the cluster reports one. */
  readonly progress?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** A deletion has only a key and a revision: its other fields are empty or zero. */
export interface WatchEvent extends Omit<KeyValue, "modRevision"> {
  readonly type: "put" | "delete";
  readonly revision: number;
  readonly prevKv: KeyValue | undefined;
  readonly header: Header;
}

/** Every event up to this revision came before it. */
export interface Progress {
  readonly type: "progress";
  readonly revision: number;
  readonly header: Header;
}

interface Delivery {
  readonly items: readonly (WatchEvent | Progress)[];
  readonly bytes: number;
}

/**
 * Past this, the watch leaves the stream, which it must not hold up. It comes back for the rest
 * when its caller has caught up.
 */
const MAX_QUEUED_BYTES = 4 * MiB;
const PROGRESS_BYTES = 256;
const FILTERS = { put: [FilterType.NODELETE], delete: [FilterType.NOPUT] };

export class Watch<Item = WatchEvent> implements AsyncIterableIterator<Item> {
  /** Resolves once the cluster has the watch. From then on it misses nothing. */
  readonly created: Promise<Header>;

  readonly #watches: Watches;
  readonly #subscription: Subscription;
  readonly #creation = deferred<Header>();
  readonly #yieldsProgress: boolean;
  readonly #release: (() => void) | undefined;
  readonly #queue: Delivery[] = [];
  /** In the first delivery. */
  #position = 0;
  #queuedBytes = 0;
  #isPaused = false;
  #isOver = false;
  /** Thrown once, after the queued events. */
  #failure: { readonly error: unknown } | undefined;
  #arrival: Deferred<void> | undefined;
  /** The first has been put to the member. The second came later, and needs a later answer. */
  readonly #questions: Deferred<number>[] = [];

  constructor(watches: Watches, options: Keys & WatchOptions) {
    const { only, prevKv, signal } = options;
    if (only !== undefined && !Object.hasOwn(FILTERS, only)) {
      throw new TypeError('only must be "put" or "delete"');
    }
    this.#watches = watches;
    this.#yieldsProgress = options.progress ?? false;
    this.#subscription = {
      range: rangeOf(options),
      filters: only && FILTERS[only],
      prevKv,
      next: whole(options.fromRevision, "fromRevision") ?? 0,
      onCreated: this.#creation.resolve,
      onEvents: (events, header) => this.#onEvents(events, header),
      onProgress: (kind, header) => this.#onProgress(kind, header),
      onEnd: (error) => (error instanceof ClosedError ? this.cancel() : this.#end({ error })),
    };
    this.created = this.#creation.promise;
    // The loop reports the same error, so nobody has to await this.
    this.created.catch(() => {});
    watches.add(this.#subscription);
    this.#release = onAbort(signal, () => {
      this.#queue.length = 0;
      this.#end({ error: signal?.reason });
    });
  }

  /** Resolves with a recent revision, once every event up to it is queued or has been yielded. */
  requestProgress(): Promise<number> {
    if (this.#isOver) return Promise.reject(this.#failure?.error ?? endedError());
    if (this.#questions.length < 2) this.#questions.push(deferred<number>());
    this.#watches.requestProgress(this.#subscription);
    return this.#questions.at(-1)!.promise;
  }

  /** Ends the loop, as leaving it does. */
  cancel(): void {
    this.#queue.length = 0;
    this.#end(undefined);
  }

  async next(): Promise<IteratorResult<Item, undefined>> {
    while (this.#queue.length === 0 && !this.#isOver) await (this.#arrival ??= deferred()).promise;
    const delivery = this.#queue[0];
    if (delivery === undefined) {
      const failure = this.#failure;
      this.#failure = undefined;
      if (failure) throw failure.error;
      return { done: true, value: undefined };
    }
    const value = delivery.items[this.#position++] as Item;
    if (this.#position === delivery.items.length) this.#dequeue(delivery);
    return { done: false, value };
  }

  async return(): Promise<IteratorResult<Item, undefined>> {
    this.cancel();
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  #onEvents(events: readonly WireEvent[], header: Header): void {
    const bytes = events.reduce((sum, event) => sum + weightOf(event), 0);
    this.#enqueue({ items: events.map((event) => eventOf(event, header)), bytes });
  }

  #onProgress(kind: ProgressKind, header: Header): void {
    const revision = Math.min(this.#subscription.next - 1, header.revision);
    const question = kind === "periodic" ? undefined : this.#questions.shift();
    question?.resolve(revision);
    if (this.#questions.length > 0) this.#watches.requestProgress(this.#subscription);
    if (this.#yieldsProgress && (question || kind === "periodic")) {
      this.#enqueue({ items: [{ type: "progress", revision, header }], bytes: PROGRESS_BYTES });
    }
  }

  #enqueue(delivery: Delivery): void {
    // One large response alone is no sign of a slow caller.
    this.#isPaused = this.#queuedBytes > MAX_QUEUED_BYTES;
    if (this.#isPaused) this.#watches.pause(this.#subscription);
    this.#queue.push(delivery);
    this.#queuedBytes += delivery.bytes;
    this.#wake();
  }

  #dequeue(delivery: Delivery): void {
    this.#queue.shift();
    this.#position = 0;
    this.#queuedBytes -= delivery.bytes;
    if (!this.#isPaused || this.#isOver || this.#queuedBytes > MAX_QUEUED_BYTES / 4) return;
    this.#isPaused = false;
    this.#watches.add(this.#subscription);
    if (this.#questions.length > 0) this.#watches.requestProgress(this.#subscription);
  }

  #end(failure: { readonly error: unknown } | undefined): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#failure = failure;
    this.#watches.remove(this.#subscription);
    this.#release?.();
    const error = (failure?.error ?? endedError()) as Error;
    for (const { reject } of [this.#creation, ...this.#questions.splice(0)]) reject(error);
    this.#wake();
  }

  #wake(): void {
    this.#arrival?.resolve();
    this.#arrival = undefined;
  }
}

const endedError = (): EtcdError => new EtcdError(Code.Canceled, "the watch has ended");

export const publicKeyValue = (kv: WireKeyValue): KeyValue => ({ ...kv, key: keyBytes(kv.key) });

function eventOf({ isDeletion, kv, previous }: WireEvent, header: Header): WatchEvent {
  return {
    type: isDeletion ? "delete" : "put",
    key: keyBytes(kv.key),
    value: kv.value,
    revision: kv.modRevision,
    createRevision: kv.createRevision,
    version: kv.version,
    lease: kv.lease,
    prevKv: previous && publicKeyValue(previous),
    header,
  };
}
