import { Backend } from "../../src/backend/backend.ts";
import type { PageOptions } from "../../src/backend/pages.ts";
import type { Work } from "../../src/base/work.ts";
import { encodeResult } from "../../src/mvcc/results.ts";
import { Store } from "../../src/mvcc/store.ts";
import { read, write } from "../../src/mvcc/txn.ts";
import { Headers } from "../../src/wire/header.ts";
import type { RangeRequest, TxnRequest } from "../../src/wire/messages.ts";
import { decodeRange, decodeTxn } from "../../src/wire/operations.ts";
import { codecs } from "../../src/wire/schema.ts";
import type { Draft } from "../../src/wire/schema.ts";
import { MemoryDatabase } from "../support/memory-database.ts";

import { checkpointAt } from "../backend/checkpoint.ts";

export { bytes } from "../support/rpc.ts";

export const headers = new Headers(0xfedcba9876543210n, 7n, () => 3);
export const LEASES = [5n, -9n, 2n ** 62n + 1n];

/** Runs work to its end, calling `between` at each pause. */
export function finish<T>(work: Work<T>, between = () => {}): T {
  for (let step = work.next(); ; step = work.next()) {
    if (step.done) return step.value;
    between();
  }
}

/** A store on a database in memory, driven through the codecs that clients use. */
export class StoreRig {
  readonly database = new MemoryDatabase();
  backend!: Backend;
  store!: Store;
  /** Each key that is attached to a lease, with that lease. */
  leased = new Map<string, bigint>();

  constructor(readonly pages: PageOptions = { pageBytes: 16 * 1024, cacheBytes: 2 ** 28 }) {
    this.start();
  }

  private start() {
    this.leased = new Map();
    this.backend = new Backend(this.database, this.pages);
    this.store = new Store(this.backend, {
      has: (lease) => LEASES.includes(lease),
      attach: (lease, key) => void this.leased.set(key, lease),
      detach: (_, key) => void this.leased.delete(key),
    });
  }

  flush() {
    return this.backend.flush(checkpointAt(this.store.revision));
  }

  async reload() {
    await this.flush();
    this.start();
    await this.store.load();
  }

  /** One revision that puts all the keys. */
  put(keys: string | readonly string[], value: string | Buffer = "v") {
    for (const key of [keys].flat()) this.store.put(key, Buffer.from(value), 0n);
    this.store.commit();
  }

  deletion(start: string, end?: string) {
    return write(this.store, { kind: "delete", start, end, prevKv: false }, false);
  }

  delete(start: string, end?: string) {
    finish(this.deletion(start, end));
  }

  txn(request: Draft<TxnRequest>) {
    const result = finish(write(this.store, decodeTxn(codecs.TxnRequest.encode(request)), true));
    return codecs.TxnResponse.decode(finish(encodeResult(this.store, result, headers)));
  }

  range(request: Draft<RangeRequest>, between?: () => void) {
    const release = this.store.pin();
    try {
      const range = decodeRange(codecs.RangeRequest.encode(request));
      const result = finish(read(this.store, range), between);
      return codecs.RangeResponse.decode(
        finish(encodeResult(this.store, result, headers), between),
      );
    } finally {
      release();
    }
  }
}

export const numbered = (count: number, prefix = "k") =>
  Array.from({ length: count }, (_, i) => prefix + String(i).padStart(7, "0"));
