import { methods } from "../wire/schema.ts";
import type { MethodName } from "../wire/schema.ts";
import { Connection } from "./connection.ts";
import type { CallOptions, ClientOptions } from "./connection.ts";
import { Election } from "./election.ts";
import { call, pagesOf, run } from "./kv.ts";
import type { Page, PageOptions, Request, Response } from "./kv.ts";
import { Lease } from "./lease.ts";
import type { LeaseOptions } from "./lease.ts";
import { Lock } from "./lock.ts";
import type { LockOptions } from "./lock.ts";
import { op } from "./operations.ts";
import type { DeleteOptions, GetOptions, ListOptions, PutOptions } from "./operations.ts";
import type { DeleteResult, GetResult, ListResult, PutResult } from "./operations.ts";
import type { Operations, Txn, TxnResult } from "./operations.ts";
import { responsesTo } from "./responses.ts";
import { headerOf, whole } from "./values.ts";
import type { Bytes, Header, Keys } from "./values.ts";
import { View } from "./view.ts";
import type { ViewQuery } from "./view.ts";
import { Watch } from "./watch.ts";
import type { Progress, WatchEvent, WatchOptions } from "./watch.ts";
import { Watches } from "./watches.ts";

export type StreamingMethod = "Snapshot" | "RangeStream" | "Observe";
export type UnaryMethod = Exclude<MethodName, StreamingMethod | "Watch">;

/** Makes a client for a quorate or etcd cluster. It connects when it is first used. */
export function connect(options: ClientOptions): Client {
  return new Client(options);
}

export class Client {
  readonly #connection: Connection;
  readonly #watches: Watches;

  constructor(options: ClientOptions) {
    this.#connection = new Connection(options);
    this.#watches = new Watches(this.#connection);
  }

  async get(key: Bytes, options?: GetOptions & CallOptions): Promise<GetResult> {
    return run(this.#connection, op.get(key, options), options);
  }

  /** Reads a range in one response. For a large one, use `pages`. */
  async list(query: Keys & ListOptions & CallOptions): Promise<ListResult> {
    return run(this.#connection, op.list(query), query);
  }

  /** Reads a range a page at a time, all at one revision. */
  pages(query: Keys & PageOptions): AsyncGenerator<Page, void> {
    return pagesOf(this.#connection, query);
  }

  async put(key: Bytes, value: Bytes, options?: PutOptions & CallOptions): Promise<PutResult> {
    return run(this.#connection, op.put(key, value, options), options);
  }

  async delete(keys: Bytes | Keys, options?: DeleteOptions & CallOptions): Promise<DeleteResult> {
    return run(this.#connection, op.delete(keys, options), options);
  }

  async txn<const Success extends Operations = [], const Failure extends Operations = []>(
    txn: Txn<Success, Failure>,
    options?: CallOptions,
  ): Promise<TxnResult<Success, Failure>> {
    return run(this.#connection, op.txn(txn), options);
  }

  /** Drops the history before `revision`. With `physical`, it waits until that is off the disk. */
  async compact(
    revision: number,
    options: CallOptions & { readonly physical?: boolean } = {},
  ): Promise<{ readonly header: Header }> {
    const request = { revision: whole(revision, "revision"), physical: options.physical };
    return { header: headerOf((await this.call("Compact", request, options)).header) };
  }

  /** Starts a watch. It survives the loss of members, and ends when its loop is left. */
  watch(query: Keys & WatchOptions & { readonly progress?: false }): Watch;
  watch(query: Keys & WatchOptions): Watch<WatchEvent | Progress>;
  watch(query: Keys & WatchOptions): Watch<WatchEvent | Progress> {
    return new Watch(this.#watches, query);
  }

  /** A copy of a range in memory, which keeps itself current. */
  view(query: ViewQuery): Promise<View> {
    return View.open(this.#connection, this.#watches, query);
  }

  /** Grants a lease, which renews itself until it is revoked or the client is closed. */
  lease(options: LeaseOptions): Promise<Lease> {
    return Lease.grant(this.#connection, options);
  }

  /** Resolves when the lock is held. */
  lock(name: Bytes, options: LockOptions = {}): Promise<Lock> {
    return Lock.acquire(this.#connection, this.#watches, name, "", options);
  }

  election(name: Bytes): Election {
    return new Election(this.#connection, this.#watches, name);
  }

  /** Calls any of etcd's methods, such as `Status` or `UserAdd`, with its own messages. */
  async call<Name extends UnaryMethod>(
    name: Name,
    request?: Request<Name>,
    options?: CallOptions,
  ): Promise<Response<Name>> {
    checkName(name);
    return call(this.#connection, name, request ?? ({} as Request<Name>), options);
  }

  /** Like `call`, for the methods that answer many times. */
  async *stream<Name extends StreamingMethod>(
    name: Name,
    request?: Request<Name>,
    options: CallOptions = {},
  ): AsyncGenerator<Response<Name>, void> {
    checkName(name);
    const method = methods[name];
    const bytes = method.request.encode(request ?? ({} as Request<Name>));
    for await (const response of responsesTo(this.#connection, name, bytes, options)) {
      yield method.response.decode(response);
    }
  }

  /** Ends all watches and calls. Leases are no longer renewed, and expire with their TTL. */
  async close(): Promise<void> {
    this.#connection.close();
  }
}

function checkName(name: string): void {
  if (!Object.hasOwn(methods, name)) throw new TypeError(`etcd has no method named ${name}`);
}
