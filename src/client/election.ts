// An election is a lock whose holder publishes a value.
import type { CallOptions, Connection } from "./connection.ts";
import { LostError } from "./errors.ts";
import { run } from "./kv.ts";
import { Lock, linePrefix } from "./lock.ts";
import type { LockOptions } from "./lock.ts";
import { op } from "./operations.ts";
import type { Bytes, KeyValue } from "./values.ts";
import { View } from "./view.ts";
import type { Watches } from "./watches.ts";

export interface Leadership extends Pick<Lock, "key" | "revision" | "guard" | "lease" | "signal"> {
  /** Publishes a new value. It throws a `LostError` if this is no longer the leader. */
  proclaim(value: Bytes, options?: CallOptions): Promise<void>;
  /** If this fails, it can be called again. */
  resign(options?: CallOptions): Promise<void>;
}

export class Election {
  readonly #connection: Connection;
  readonly #watches: Watches;
  readonly #name: Bytes;

  constructor(connection: Connection, watches: Watches, name: Bytes) {
    this.#connection = connection;
    this.#watches = watches;
    this.#name = name;
  }

  /** Resolves when this candidate leads. */
  async campaign(value: Bytes, options: LockOptions = {}): Promise<Leadership> {
    const lock = await Lock.acquire(this.#connection, this.#watches, this.#name, value, options);
    const { key, revision, guard, lease } = lock;
    const proclaim: Leadership["proclaim"] = async (news, callOptions) => {
      const txn = op.txn({ when: [guard], success: [op.put(key, news, { keepLease: true })] });
      const { succeeded } = await run(this.#connection, txn, callOptions);
      if (!succeeded) throw new LostError(`${String(key)} is no longer the leader`);
    };
    return {
      key,
      revision,
      guard,
      lease,
      get signal(): AbortSignal {
        return lock.signal;
      },
      proclaim,
      resign: (how) => lock.release(how),
    };
  }

  async leader(options?: CallOptions): Promise<KeyValue | undefined> {
    const oldest = op.list({ prefix: linePrefix(this.#name), sortBy: "createRevision", limit: 1 });
    return (await run(this.#connection, oldest, options)).kvs[0];
  }

  /** Yields the leader, or undefined for none, now and after each change of leader or value. */
  async *observe({ signal }: Pick<CallOptions, "signal"> = {}): AsyncGenerator<
    KeyValue | undefined,
    void
  > {
    const query = { prefix: linePrefix(this.#name), signal };
    const view = await View.open(this.#connection, this.#watches, query);
    try {
      let shown: number | undefined = -1;
      for await (const _ of view) {
        const [leader] = view.list().sort((a, b) => a.createRevision - b.createRevision);
        if (leader?.modRevision === shown) continue;
        shown = leader?.modRevision;
        yield leader;
      }
    } finally {
      view.close();
    }
  }
}
