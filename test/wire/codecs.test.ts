// The hand-written readers and writers, against the codecs that are made from proto/.
import { deepStrictEqual as same, ok } from "node:assert";
import { expect, test } from "vitest";
import { EtcdError } from "../../src/wire/errors.ts";
import { Headers } from "../../src/wire/header.ts";
import { keyValueSize, readKeyValue, writeKeyValue } from "../../src/wire/key-value.ts";
import { AFTER_ALL_KEYS, prefixRange, toKey, toRange } from "../../src/wire/keys.ts";
import type * as wire from "../../src/wire/messages.ts";
import { MAX_TXN_DEPTH, decodeDeleteRange, decodePut } from "../../src/wire/operations.ts";
import { decodeRange, decodeTxn } from "../../src/wire/operations.ts";
import { FieldReader, FieldWriter, nestedSize } from "../../src/wire/protobuf.ts";
import { codecs } from "../../src/wire/schema.ts";
import { Requests } from "../mvcc/requests.ts";
import { Random } from "../support/random.ts";

const random = new Random(1);
/** Often at the edge between two sizes of varint. */
const count = () => Math.max(0, 2 ** random.below(53) + random.between(-1, 1));
const id = () => BigInt.asIntN(64, 2n ** BigInt(random.below(65)) + BigInt(random.between(-2, 1)));
const requests = new Requests(random, () => ({ revision: count(), compactRevision: 0 }));

function expectedOperation(op: wire.RequestOp): object {
  if (op.requestTxn) return expectedTxn(op.requestTxn);
  if (op.requestPut) return { ...op.requestPut, kind: "put", key: toKey(op.requestPut.key) };
  const { key, rangeEnd, ...rest } = op.requestRange ?? op.requestDeleteRange!;
  const fields = Object.entries(rest).map(([name, x]) => [
    name,
    typeof x === "bigint" ? Number(x) : x,
  ]);
  const kind = op.requestRange ? "range" : "delete";
  return { kind, ...toRange(key, rangeEnd), ...Object.fromEntries(fields) };
}

function expectedTxn({ compare, success, failure }: wire.TxnRequest) {
  const compares = compare.map(({ key, rangeEnd, result, target, ...each }) => {
    const operands = [each.version, each.createRevision, each.modRevision, each.value, each.lease];
    const operandOf = operands.findIndex((operand) => operand !== undefined);
    const operand = operandOf < 3 ? Number(operands[operandOf]) : operands[operandOf];
    return { ...toRange(key, rangeEnd), result, target, operandOf, operand };
  });
  return {
    kind: "txn",
    compares,
    success: success.map(expectedOperation),
    failure: failure.map(expectedOperation),
  };
}

test("requests decode alike, also with fields from a later version", () => {
  const unknownFields = Buffer.of(0xa0, 0x06, 0x01, 0xaa, 0x06, 0x02, 0x08, 0x01);
  for (let i = 0; i < 2000; i++) {
    const bytes = Buffer.concat([unknownFields, codecs.TxnRequest.encode(requests.txn())]);
    same(decodeTxn(bytes), expectedTxn(codecs.TxnRequest.decode(bytes)));
  }
});

test("a KeyValue is written byte for byte alike, and read back", () => {
  for (let i = 0; i < 2000; i++) {
    const key = random.bytes(random.pick([1, 127, 128]));
    const value = random.bytes(random.pick([0, 1, 127, 128]));
    const numbers = {
      createRevision: count(),
      modRevision: count(),
      version: count(),
      lease: id(),
    };
    const facts = { key: toKey(key), ...numbers };
    const writer = new FieldWriter(Buffer.alloc(keyValueSize(facts, value.length)));
    writeKeyValue(writer, facts, value);
    const set = Object.entries({ key, value, ...numbers }).filter(([, x]) =>
      Buffer.isBuffer(x) ? x.length : x,
    );
    same(writer.buffer, codecs.KeyValue.encode(Object.fromEntries(set)));
    same(readKeyValue(new FieldReader(writer.buffer), writer.position), { ...facts, value });
  }
});

test("a header keeps all 64 bits of its IDs", () => {
  for (let i = 0; i < 500; i++) {
    const [clusterId, memberId] = [BigInt.asUintN(64, id()), BigInt.asUintN(64, id())];
    const [revision, term] = [count(), count()];
    const writer = new Headers(clusterId, memberId, () => term).begin(revision, 0);
    const expected = { clusterId, memberId, revision: BigInt(revision), raftTerm: BigInt(term) };
    same(writer.position, writer.buffer.length);
    same(codecs.PutResponse.decode(writer.buffer).header, expected);
  }
});

test("junk is decoded or refused with an EtcdError, never anything else", () => {
  const decoders = [
    decodeTxn,
    decodeRange,
    decodePut,
    decodeDeleteRange,
    codecs.WatchRequest.decode,
  ];
  let refusals = 0;
  for (let i = 0; i < 3000; i++) {
    const sound = Buffer.from(codecs.TxnRequest.encode(requests.txn()));
    const cut = sound.subarray(
      random.below(3),
      random.pick([Infinity, random.below(sound.length)]),
    );
    cut[random.below(cut.length)] = random.below(256);
    for (const decode of decoders) {
      try {
        decode(i % 2 === 0 ? cut : random.bytes(random.below(12)));
      } catch (error) {
        ok(error instanceof EtcdError, error as Error);
        refusals++;
      }
    }
  }
  expect(refusals).toBeGreaterThan(3000);
});

test("a message that is cut short inside a field is refused", () => {
  const put = codecs.PutRequest.encode({ key: Buffer.from("key"), lease: -1n });
  for (let length = 1; length < put.length; length++) {
    if (length !== 5)
      expect(() => decodePut(put.subarray(0, length)), `${length}`).toThrow(EtcdError);
  }
});

test("deep nesting is refused without overflowing the stack", () => {
  const wrap = (field: number, inner: Buffer) =>
    new FieldWriter(Buffer.alloc(nestedSize(inner.length))).bytes(field, inner).buffer;
  let txn: Buffer = Buffer.alloc(0);
  for (let depth = 1; depth < MAX_TXN_DEPTH; depth++) txn = wrap(2, wrap(4, txn));
  expect(decodeTxn(txn).success).toHaveLength(1);
  expect(() => decodeTxn(wrap(2, wrap(4, txn)))).toThrow("too many operations");
  const nestedGroups = Buffer.alloc(1_000_000, (15 << 3) | 3);
  expect(() => decodePut(nestedGroups)).toThrow(EtcdError);
});

test.each([
  ["a/", "a/", "a0"],
  ["a\xff\xff", "a\xff\xff", "b"],
  ["\xff", "\xff", AFTER_ALL_KEYS],
  ["", "\0", AFTER_ALL_KEYS],
])("the prefix %j is a range", (prefix, start, end) => {
  expect(prefixRange(prefix)).toEqual({ start, end });
});
