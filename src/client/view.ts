// A copy of a range that keeps itself current: list, watch, and list again after a compaction.
import { ownCopy } from "../base/bytes.ts";
import { deferred } from "../base/deferred.ts";
import { toKey } from "../wire/keys.ts";
import type { Key } from "../wire/keys.ts";
import type { Connection } from "./connection.ts";
import { ClosedError, CompactedError, mayPass } from "./errors.ts";
import { pagesOf } from "./kv.ts";
import { onAbort } from "./limit.ts";
import { keyOf, rangeOf } from "./values.ts";
import type { Bytes, KeyValue, Keys } from "./values.ts";
import type { WireEvent } from "./watch-response.ts";
import { publicKeyValue } from "./watch.ts";
import type { Subscription, Watches } from "./watches.ts";

export type ViewQuery = Keys & { readonly signal?: AbortSignal | undefined };

/** It always shows the range as it was at one revision. Once it has ended, reading it throws. */
export class View implements AsyncIterable<View> {
  readonly #connection: Connection;
  readonly #watches: Watches;
  readonly #query: ViewQuery;
  readonly #subscription: Subscription;
  readonly #ending = new AbortController();
  #kvs = new Map<Key, KeyValue>();
  #change = deferred();

  static async open(connection: Connection, watches: Watches, query: ViewQuery): Promise<View> {
    const view = new View(connection, watches, query);
    await view.#load().catch((error: unknown) => view.#end(error));
    view.#ending.signal.throwIfAborted();
    return view;
  }

  private constructor(connection: Connection, watches: Watches, query: ViewQuery) {
    this.#connection = connection;
    this.#watches = watches;
    this.#query = { ...query, signal: this.#ending.signal };
    this.#subscription = {
      range: rangeOf(query),
      next: 0,
      onEvents: (events) => this.#apply(events),
      onEnd: (error) => (error instanceof CompactedError ? void this.#reload() : this.#end(error)),
    };
    const release = onAbort(query.signal, () => this.#end(query.signal?.reason));
    onAbort(this.#ending.signal, release);
  }

  get revision(): number {
    return this.#subscription.next - 1;
  }

  get size(): number {
    return this.#current.size;
  }

  get(key: Bytes): KeyValue | undefined {
    return this.#current.get(keyOf(key));
  }

  /** In the order of their keys. */
  list(): KeyValue[] {
    return [...this.#current].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, kv]) => kv);
  }

  /** Yields the view now and after it changes. A slow loop skips to the latest state. */
  async *[Symbol.asyncIterator](): AsyncGenerator<View, void> {
    const { signal } = this.#ending;
    while (!signal.aborted) {
      const changed = this.#change.promise;
      yield this;
      await changed;
    }
    if (!(signal.reason instanceof ClosedError)) throw signal.reason;
  }

  close(): void {
    this.#end(new ClosedError("view"));
  }

  get #current(): ReadonlyMap<Key, KeyValue> {
    this.#ending.signal.throwIfAborted();
    return this.#kvs;
  }

  async #load(): Promise<void> {
    const kvs = new Map<Key, KeyValue>();
    let revision = 0;
    try {
      for await (const page of pagesOf(this.#connection, this.#query)) {
        for (const kv of page.kvs) kvs.set(toKey(kv.key), detached(kv));
        revision = page.revision;
      }
    } catch (error) {
      if (error instanceof CompactedError) return this.#load();
      throw error;
    }
    if (this.#ending.signal.aborted) return;
    this.#kvs = kvs;
    this.#subscription.next = revision + 1;
    this.#watches.add(this.#subscription);
    this.#announce();
  }

  async #reload(): Promise<void> {
    for (let failures = 1; !this.#ending.signal.aborted; failures++) {
      try {
        return await this.#load();
      } catch (error) {
        if (error instanceof ClosedError || !mayPass(error)) return this.#end(error);
        await this.#connection.pause(failures);
      }
    }
  }

  #apply(events: readonly WireEvent[]): void {
    for (const { isDeletion, kv } of events) {
      if (isDeletion) this.#kvs.delete(kv.key);
      else this.#kvs.set(kv.key, detached(publicKeyValue(kv)));
    }
    this.#announce();
  }

  #announce(): void {
    this.#change.resolve();
    this.#change = deferred();
  }

  #end(reason: unknown): void {
    this.#ending.abort(reason);
    this.#watches.remove(this.#subscription);
    this.#announce();
  }
}

/** A value that is kept must not hold on to the whole response that it came in. */
function detached(kv: KeyValue): KeyValue {
  return { ...kv, key: ownCopy(kv.key), value: ownCopy(kv.value) };
}
