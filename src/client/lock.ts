// etcd's recipe, so that these locks exclude those of etcdctl and other clients. Each contender
// puts `<name>/<lease ID>`, and the oldest key holds the lock. The others wait in line, each for
// the key just ahead of its own, so that a release wakes only one.
import type { CallOptions, Connection } from "./connection.ts";
import { LostError } from "./errors.ts";
import { run } from "./kv.ts";
import { Lease } from "./lease.ts";
import { onAbort } from "./limit.ts";
import { compare, op } from "./operations.ts";
import type { Condition } from "./operations.ts";
import { toBuffer } from "./values.ts";
import type { Bytes, KeyValue } from "./values.ts";
import { View } from "./view.ts";
import type { Watches } from "./watches.ts";

export interface LockOptions {
  /** How many seconds the lock outlives a holder that has died. The default is 10. */
  readonly ttl?: number | undefined;
  /** Gives up the wait. It has no effect once the lock is held. */
  readonly signal?: AbortSignal | undefined;
}

export const linePrefix = (name: Bytes): Buffer =>
  Buffer.concat([toBuffer(name, "name"), Buffer.from("/")]);

/** How long a contender that gives up tries to leave the line. Failing that, its lease expires. */
const WITHDRAW_MS = 1000;

export class Lock {
  readonly key: Buffer;
  /** The fencing token: each holder of this lock has a higher one than the last. */
  readonly revision: number;
  /** Holds only while the lock does. Put it in a transaction's `when`. */
  readonly guard: Condition;
  readonly lease: Lease;

  static async acquire(
    connection: Connection,
    watches: Watches,
    name: Bytes,
    value: Bytes,
    { ttl = 10, signal }: LockOptions,
  ): Promise<Lock> {
    const prefix = linePrefix(name);
    const ending = new AbortController();
    const lease = await Lease.grant(connection, { ttl, signal }, ending);
    const waiting = new AbortController();
    const giveUpOn = (cause: AbortSignal | undefined): (() => void) =>
      onAbort(cause, () => waiting.abort(cause?.reason));
    const releases = [giveUpOn(signal), giveUpOn(lease.signal)];
    const line = new Line(connection, watches, prefix, waiting.signal);
    try {
      const key = Buffer.concat([prefix, Buffer.from(lease.id.toString(16))]);
      const lock = new Lock(key, await line.join(key, value, lease), lease);
      void lock.#watchKey(new Line(connection, watches, prefix, lock.signal), ending);
      await line.waitForTurn(lock);
      lock.signal.throwIfAborted();
      waiting.signal.throwIfAborted();
      return lock;
    } catch (error) {
      await lease.revoke({ timeoutMs: WITHDRAW_MS }).catch(() => {});
      throw error;
    } finally {
      for (const release of releases) release();
    }
  }

  private constructor(key: Buffer, revision: number, lease: Lease) {
    this.key = key;
    this.revision = revision;
    this.guard = compare(key, "createRevision", "=", revision);
    this.lease = lease;
  }

  /** Aborts with a `LostError` when the lock is released or lost. */
  get signal(): AbortSignal {
    return this.lease.signal;
  }

  /** If this fails, it can be called again. Otherwise the lock ends with its TTL. */
  release(options?: CallOptions): Promise<void> {
    return this.lease.revoke(options);
  }

  /** Anyone may delete the key, and the next in line then holds the lock. */
  async #watchKey(line: Line, ending: AbortController): Promise<void> {
    const why = await line.untilGone({ key: this.key, createRevision: this.revision }).then(
      () => "its key was deleted",
      (error: unknown) => `its key cannot be watched: ${String(error)}`,
    );
    if (this.signal.aborted) return;
    ending.abort(new LostError(`the lock ${String(this.key)} is lost: ${why}`));
    await this.release().catch(() => {});
  }
}

/** The contenders for one lock. Each step waits out an outage, until `signal` aborts. */
class Line {
  readonly #connection: Connection;
  readonly #watches: Watches;
  readonly #prefix: Buffer;
  readonly #options: CallOptions;

  constructor(connection: Connection, watches: Watches, prefix: Buffer, signal: AbortSignal) {
    this.#connection = connection;
    this.#watches = watches;
    this.#prefix = prefix;
    this.#options = { signal, timeoutMs: Infinity };
  }

  /** Returns the revision that created the key. */
  async join(key: Buffer, value: Bytes, lease: Lease): Promise<number> {
    const txn = op.txn({
      when: [compare(key, "createRevision", "=", 0)],
      success: [op.put(key, value, { lease })],
      failure: [op.get(key)],
    });
    const result = await run(this.#connection, txn, { ...this.#options, isRepeatable: true });
    return result.succeeded ? result.header.revision : result.results[0].kv!.createRevision;
  }

  async waitForTurn({ guard, revision }: Lock): Promise<void> {
    const lastAhead = op.list({
      prefix: this.#prefix,
      maxCreateRevision: revision - 1,
      sortBy: "createRevision",
      descending: true,
      limit: 1,
    });
    for (;;) {
      const txn = op.txn({ when: [guard], success: [lastAhead] });
      const result = await run(this.#connection, txn, this.#options);
      if (!result.succeeded) throw new LostError("the place in line for the lock was lost");
      const [ahead] = result.results[0].kvs;
      if (ahead === undefined) return;
      await this.untilGone(ahead);
    }
  }

  async untilGone({
    key,
    createRevision,
  }: Pick<KeyValue, "key" | "createRevision">): Promise<void> {
    const view = await View.open(this.#connection, this.#watches, { key, ...this.#options });
    for await (const _ of view) if (view.get(key)?.createRevision !== createRevision) break;
    view.close();
  }
}
