// Reads and writes as values. The client sends them alone or in a transaction, and each knows how
// to read its own response, which is what types a transaction's results.
import { invariant } from "../base/invariant.ts";
import { CompareResult, CompareTarget, SortOrder, SortTarget } from "../wire/messages.ts";
import type * as wire from "../wire/messages.ts";
import type { Draft } from "../wire/schema.ts";
import { fieldsOf, headerOf, keyValueOf, rangeOf, toBuffer, whole } from "./values.ts";
import type { Bytes, Header, KeyValue, Keys } from "./values.ts";

export interface GetOptions {
  /** Read the store as it was at this revision. */
  readonly revision?: number | undefined;
  /** Let the member answer alone: quicker, and maybe stale. */
  readonly serializable?: boolean | undefined;
}

export interface GetResult {
  readonly header: Header;
  readonly kv: KeyValue | undefined;
  readonly value: Buffer | undefined;
}

const SORT_TARGETS = {
  key: SortTarget.KEY,
  version: SortTarget.VERSION,
  createRevision: SortTarget.CREATE,
  modRevision: SortTarget.MOD,
  value: SortTarget.VALUE,
};

export interface ListOptions extends GetOptions {
  readonly limit?: number | undefined;
  readonly keysOnly?: boolean | undefined;
  readonly countOnly?: boolean | undefined;
  readonly sortBy?: keyof typeof SORT_TARGETS | undefined;
  readonly descending?: boolean | undefined;
  readonly minModRevision?: number | undefined;
  readonly maxModRevision?: number | undefined;
  readonly minCreateRevision?: number | undefined;
  readonly maxCreateRevision?: number | undefined;
}

export interface ListResult {
  readonly header: Header;
  readonly kvs: KeyValue[];
  /** Of the whole range, whatever the limit and the filters. */
  readonly count: number;
  /** The limit cut the list short. */
  readonly more: boolean;
}

export interface PutOptions {
  /** A lease or its ID. The key is deleted when the lease ends. */
  readonly lease?: bigint | { readonly id: bigint } | undefined;
  /** Keep the lease that the key has. */
  readonly keepLease?: boolean | undefined;
  readonly prevKv?: boolean | undefined;
}

export interface PutResult {
  readonly header: Header;
  readonly prevKv: KeyValue | undefined;
}

export interface DeleteOptions {
  readonly prevKv?: boolean | undefined;
}

export interface DeleteResult {
  readonly header: Header;
  readonly deleted: number;
  readonly prevKvs: KeyValue[];
}

export interface Operation<Result = unknown> {
  readonly request: Draft<wire.RequestOp>;
  readonly read: (response: wire.ResponseOp) => Result;
}

export type Condition = Draft<wire.Compare>;
export type Operations = readonly Operation[];

export interface Txn<Success extends Operations, Failure extends Operations> {
  /** If all of these hold, `success` runs. Otherwise `failure` does. */
  readonly when?: readonly Condition[];
  readonly success?: Success;
  readonly failure?: Failure;
}

type Results<List extends Operations> = {
  -readonly [Position in keyof List]: ReturnType<List[Position]["read"]>;
};

export type TxnResult<Success extends Operations, Failure extends Operations> =
  | { readonly header: Header; readonly succeeded: true; readonly results: Results<Success> }
  | { readonly header: Header; readonly succeeded: false; readonly results: Results<Failure> };

function present<T>(response: T | undefined): T {
  invariant(response !== undefined, "each operation is answered in kind");
  return response;
}

function choice<T>(table: Record<string, T>, name: string, what: string): T {
  if (Object.hasOwn(table, name)) return table[name]!;
  throw new TypeError(`${what} must be one of ${Object.keys(table).join(", ")}`);
}

function get(key: Bytes, { revision, serializable }: GetOptions = {}): Operation<GetResult> {
  return {
    request: {
      requestRange: {
        key: toBuffer(key, "key"),
        revision: whole(revision, "revision"),
        serializable,
      },
    },
    read({ responseRange }) {
      const { header, kvs } = present(responseRange);
      const kv = kvs[0] && keyValueOf(kvs[0]);
      return { header: headerOf(header), kv, value: kv?.value };
    },
  };
}

function list(query: Keys & ListOptions): Operation<ListResult> {
  const { sortBy = "key", descending = false } = query;
  const ascending = sortBy === "key" ? undefined : SortOrder.ASCEND;
  return {
    request: {
      requestRange: {
        ...fieldsOf(rangeOf(query)),
        limit: whole(query.limit, "limit"),
        revision: whole(query.revision, "revision"),
        sortOrder: descending ? SortOrder.DESCEND : ascending,
        sortTarget: choice(SORT_TARGETS, sortBy, "sortBy"),
        serializable: query.serializable,
        keysOnly: query.keysOnly,
        countOnly: query.countOnly,
        minModRevision: whole(query.minModRevision, "minModRevision"),
        maxModRevision: whole(query.maxModRevision, "maxModRevision"),
        minCreateRevision: whole(query.minCreateRevision, "minCreateRevision"),
        maxCreateRevision: whole(query.maxCreateRevision, "maxCreateRevision"),
      },
    },
    read({ responseRange }) {
      const { header, kvs, count, more } = present(responseRange);
      return { header: headerOf(header), kvs: kvs.map(keyValueOf), count: Number(count), more };
    },
  };
}

function put(key: Bytes, value: Bytes, options: PutOptions = {}): Operation<PutResult> {
  const { lease, keepLease, prevKv } = options;
  const id = typeof lease === "object" ? lease.id : lease;
  if (lease !== undefined && typeof id !== "bigint") {
    throw new TypeError("lease must be a lease, or its ID as a bigint");
  }
  return {
    request: {
      requestPut: {
        key: toBuffer(key, "key"),
        value: toBuffer(value, "value"),
        lease: id,
        ignoreLease: keepLease,
        prevKv,
      },
    },
    read({ responsePut }) {
      const { header, prevKv } = present(responsePut);
      return { header: headerOf(header), prevKv: prevKv ? keyValueOf(prevKv) : undefined };
    },
  };
}

function remove(keys: Bytes | Keys, { prevKv }: DeleteOptions = {}): Operation<DeleteResult> {
  return {
    request: { requestDeleteRange: { ...fieldsOf(rangeOf(keys)), prevKv } },
    read({ responseDeleteRange }) {
      const { header, deleted, prevKvs } = present(responseDeleteRange);
      return {
        header: headerOf(header),
        deleted: Number(deleted),
        prevKvs: prevKvs.map(keyValueOf),
      };
    },
  };
}

function txn<const Success extends Operations = [], const Failure extends Operations = []>(
  parts: Txn<Success, Failure>,
): Operation<TxnResult<Success, Failure>> {
  // A misspelt `when` would make the writes unconditional.
  const { when = [], success = [], failure = [], ...others } = parts;
  const [unknown] = Object.keys(others);
  if (unknown) throw new TypeError(`a txn has when, success and failure, but no ${unknown}`);
  const requests = (branch: Operations): Draft<wire.RequestOp>[] => branch.map((it) => it.request);
  return {
    request: {
      requestTxn: { compare: when, success: requests(success), failure: requests(failure) },
    },
    read({ responseTxn }) {
      const { header, succeeded, responses } = present(responseTxn);
      const branch: Operations = succeeded ? success : failure;
      const results = branch.map(({ read }, position) => read(present(responses[position])));
      return { header: headerOf(header), succeeded, results } as TxnResult<Success, Failure>;
    },
  };
}

/** The steps of a transaction. Each takes what the client's method of the same name takes. */
export const op = { get, list, put, delete: remove, txn } as const;

interface Operands {
  version: number;
  createRevision: number;
  modRevision: number;
  value: Bytes;
  lease: bigint;
}

const COMPARE_TARGETS = {
  version: CompareTarget.VERSION,
  createRevision: CompareTarget.CREATE,
  modRevision: CompareTarget.MOD,
  value: CompareTarget.VALUE,
  lease: CompareTarget.LEASE,
};

const RELATIONS = {
  "=": CompareResult.EQUAL,
  "!=": CompareResult.NOT_EQUAL,
  "<": CompareResult.LESS,
  ">": CompareResult.GREATER,
};

/** An absent key has zero in each number, and fails any test of its value. */
export function compare<Field extends keyof Operands>(
  keys: Bytes | Keys,
  field: Field,
  relation: keyof typeof RELATIONS,
  operand: Operands[Field],
): Condition {
  const target = choice(COMPARE_TARGETS, field, "the field");
  const result = choice(RELATIONS, relation, "the relation");
  const common = { ...fieldsOf(rangeOf(keys)), target, result };
  if (field === "value") return { ...common, value: toBuffer(operand as Bytes, "value") };
  if (field === "lease") return { ...common, lease: BigInt(operand as bigint) };
  return { ...common, [field]: whole((operand as number | undefined) ?? NaN, field) };
}
