import { AFTER_ALL_KEYS, keyBytes, toKey } from "../wire/keys.ts";
import type { Methods } from "../wire/messages.ts";
import { methods } from "../wire/schema.ts";
import type { Draft, MethodName } from "../wire/schema.ts";
import type { CallOptions, Connection, SendOptions } from "./connection.ts";
import { op } from "./operations.ts";
import type { GetOptions, ListResult, Operation } from "./operations.ts";
import { rangeOf } from "./values.ts";
import type { Keys } from "./values.ts";

export type Request<Name extends MethodName> = Draft<Methods[Name]["request"]>;
export type Response<Name extends MethodName> = Methods[Name]["response"];

export interface PageOptions extends GetOptions, CallOptions {
  /** The default is 1,000 keys. */
  readonly pageSize?: number | undefined;
  readonly keysOnly?: boolean | undefined;
}

export interface Page extends ListResult {
  /** The revision that all the pages show. */
  readonly revision: number;
}

export async function call<Name extends MethodName>(
  connection: Connection,
  name: Name,
  request: Request<Name>,
  options?: SendOptions,
): Promise<Response<Name>> {
  const method = methods[name];
  return method.response.decode(
    await connection.send(name, method.request.encode(request), options),
  );
}

/** Sends one operation by the method that is made for it. */
export async function run<Result>(
  connection: Connection,
  { request, read }: Operation<Result>,
  options?: SendOptions,
): Promise<Result> {
  const { requestRange: range, requestPut: put, requestDeleteRange: remove } = request;
  if (range) return read({ responseRange: await call(connection, "Range", range, options) });
  if (put) return read({ responsePut: await call(connection, "Put", put, options) });
  if (remove) {
    return read({ responseDeleteRange: await call(connection, "DeleteRange", remove, options) });
  }
  return read({ responseTxn: await call(connection, "Txn", request.requestTxn ?? {}, options) });
}

export async function* pagesOf(
  connection: Connection,
  query: Keys & PageOptions,
): AsyncGenerator<Page, void> {
  const { pageSize: limit = 1000, keysOnly } = query;
  const { end = AFTER_ALL_KEYS } = rangeOf(query);
  const to = end === AFTER_ALL_KEYS ? undefined : keyBytes(end);
  let page = await run(connection, op.list({ ...query, limit }), query);
  const revision = query.revision || page.header.revision;
  for (;;) {
    const last = page.more ? page.kvs.at(-1) : undefined;
    yield { ...page, revision };
    if (last === undefined) return;
    // Never serializable: after a failover, a member that lags would not have the revision yet.
    const from = keyBytes(`${toKey(last.key)}\0`);
    page = await run(connection, op.list({ from, to, limit, revision, keysOnly }), query);
  }
}
