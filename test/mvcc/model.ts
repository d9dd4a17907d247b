// etcd's KV rules, done in the slowest and plainest way: a whole copy of the keys for each revision.
import { etcdError } from "../../src/wire/errors.ts";
import { CompareResult, CompareTarget, EventType } from "../../src/wire/messages.ts";
import { SortOrder, SortTarget } from "../../src/wire/messages.ts";
import type * as wire from "../../src/wire/messages.ts";
import { codecs } from "../../src/wire/schema.ts";
import type { Draft } from "../../src/wire/schema.ts";
import { LEASES, headers } from "./rig.ts";

type State = Map<string, wire.KeyValue>;

const ABSENT = codecs.KeyValue.decode(Buffer.alloc(0));
const name = (key: Buffer) => key.toString("latin1");

export function covers(range: { key: Buffer; rangeEnd: Buffer }, key: Buffer): boolean {
  if (range.rangeEnd.length === 0) return key.equals(range.key);
  const isOpen = range.rangeEnd.equals(Buffer.of(0));
  return key.compare(range.key) >= 0 && (isOpen || key.compare(range.rangeEnd) < 0);
}

function order(a: bigint | Buffer, b: bigint | Buffer): number {
  return typeof a === "bigint" ? Math.sign(Number(a - (b as bigint))) : a.compare(b as Buffer);
}

function within(state: State, range: { key: Buffer; rangeEnd: Buffer }) {
  return [...state.values()]
    .filter((kv) => covers(range, kv.key))
    .sort((a, b) => order(a.key, b.key));
}

export class Model {
  /** Both are indexed by revision. */
  readonly states: State[] = [new Map(), new Map()];
  readonly events: wire.Event[][] = [[], []];
  compactRevision = -1;

  private draft: State = new Map();
  private changes: wire.Event[] = [];

  get revision() {
    return this.states.length - 1;
  }

  get current() {
    return this.states.at(-1)!;
  }

  txn(request: Draft<wire.TxnRequest>): wire.TxnResponse {
    this.draft = new Map(this.current);
    this.changes = [];
    const response = this.branch(codecs.TxnRequest.decode(codecs.TxnRequest.encode(request)));
    if (this.changes.length > 0) {
      this.states.push(this.draft);
      this.events.push(this.changes);
    }
    const whole = { ...response, header: headers.at(this.revision) };
    return codecs.TxnResponse.decode(codecs.TxnResponse.encode(whole));
  }

  private get header() {
    return { revision: this.revision + Math.min(1, this.changes.length) };
  }

  private branch(txn: wire.TxnRequest): Draft<wire.TxnResponse> {
    const succeeded = txn.compare.every((compare) => this.holds(compare));
    const responses = (succeeded ? txn.success : txn.failure).map((op): Draft<wire.ResponseOp> => {
      if (op.requestRange) return { responseRange: this.range(op.requestRange) };
      if (op.requestPut) return { responsePut: this.put(op.requestPut) };
      if (op.requestTxn) return { responseTxn: this.branch(op.requestTxn) };
      return { responseDeleteRange: this.delete(op.requestDeleteRange!) };
    });
    return { header: {}, succeeded, responses };
  }

  private holds(compare: wire.Compare): boolean {
    const found = within(this.current, compare);
    if (found.length === 0 && compare.target === CompareTarget.VALUE) return false;
    const field = (["version", "createRevision", "modRevision", "value", "lease"] as const)[
      compare.target
    ];
    return (found.length > 0 ? found : [ABSENT]).every((kv) => {
      const sign = order(kv[field], compare[field] ?? ABSENT[field]);
      if (compare.result === CompareResult.GREATER) return sign > 0;
      if (compare.result === CompareResult.LESS) return sign < 0;
      return (sign === 0) === (compare.result === CompareResult.EQUAL);
    });
  }

  private range(request: wire.RangeRequest): Draft<wire.RangeResponse> {
    const revision = Number(request.revision);
    if (revision > this.revision) throw etcdError("futureRevision");
    if (revision > 0 && revision < this.compactRevision) throw etcdError("compacted");
    const all = within(revision > 0 ? this.states[revision]! : this.draft, request);
    if (request.countOnly) return { header: this.header, count: all.length };
    const between = (value: bigint, min: bigint, max: bigint) =>
      value >= min && (max === 0n || value <= max);
    const field = (["key", "version", "createRevision", "modRevision", "value"] as const)[
      request.sortTarget
    ];
    const direction = request.sortOrder === SortOrder.DESCEND ? -1 : 1;
    const sorted = all
      .filter((kv) => between(kv.modRevision, request.minModRevision, request.maxModRevision))
      .filter((kv) =>
        between(kv.createRevision, request.minCreateRevision, request.maxCreateRevision),
      )
      .sort((a, b) => direction * order(a[field], b[field]));
    const limit = request.limit > 0n ? Number(request.limit) : Infinity;
    const hidden = request.sortTarget === SortTarget.VALUE ? {} : { lease: 0n };
    const kvs = sorted
      .slice(0, limit)
      .map((kv) => (request.keysOnly ? { ...kv, ...hidden, value: ABSENT.value } : kv));
    return { header: this.header, kvs, count: all.length, more: sorted.length > limit };
  }

  private put(request: wire.PutRequest): Draft<wire.PutResponse> {
    const { key } = request;
    const before = this.current.get(name(key));
    if (request.lease !== 0n && !LEASES.includes(request.lease)) throw etcdError("leaseNotFound");
    if ((request.ignoreValue || request.ignoreLease) && !before) throw etcdError("keyNotFound");
    const previous = this.draft.get(name(key));
    const modRevision = BigInt(this.revision + 1);
    const kv = {
      key,
      createRevision: previous?.createRevision ?? modRevision,
      modRevision,
      version: (previous?.version ?? 0n) + 1n,
      value: request.ignoreValue ? before!.value : request.value,
      lease: request.ignoreLease ? before!.lease : request.lease,
    };
    this.draft.set(name(key), kv);
    this.changes.push({ type: EventType.PUT, kv, prevKv: (previous && before) ?? null });
    return { header: this.header, prevKv: request.prevKv ? previous : undefined };
  }

  private delete(request: wire.DeleteRangeRequest): Draft<wire.DeleteRangeResponse> {
    const found = within(this.draft, request);
    for (const { key } of found) {
      this.draft.delete(name(key));
      const kv = { ...ABSENT, key, modRevision: BigInt(this.revision + 1) };
      this.changes.push({
        type: EventType.DELETE,
        kv,
        prevKv: this.current.get(name(key)) ?? null,
      });
    }
    return { header: this.header, deleted: found.length, prevKvs: request.prevKv ? found : [] };
  }
}
