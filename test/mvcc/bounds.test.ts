// A small request can ask for a great deal. It must neither hold the thread nor fill the memory.
import { expect, test, vi } from "vitest";
import { MiB } from "../../src/base/bytes.ts";
import { MAX_RESPONSE_BYTES, encodeResult } from "../../src/mvcc/results.ts";
import { SLICE } from "../../src/mvcc/store.ts";
import { read, write } from "../../src/mvcc/txn.ts";
import { SortTarget, type TxnRequest } from "../../src/wire/messages.ts";
import { decodeTxn } from "../../src/wire/operations.ts";
import { codecs, type Draft } from "../../src/wire/schema.ts";
import { StoreRig, bytes, finish, headers, numbered } from "./rig.ts";

const all = { key: bytes("k"), rangeEnd: bytes("l") };
const times = <T>(count: number, item: T) => Array.from({ length: count }, () => item);
const txnOf = (request: Draft<TxnRequest>) => decodeTxn(codecs.TxnRequest.encode(request));

function filled(keys: number, valueBytes: number) {
  const rig = new StoreRig();
  rig.put(numbered(keys), Buffer.alloc(valueBytes));
  return rig;
}

const touching = (keys: number) =>
  txnOf({
    success: numbered(keys).map((key) => ({ requestPut: { key: bytes(key), ignoreValue: true } })),
  });

test.each<[string, Draft<TxnRequest>]>([
  [
    "compares",
    { success: times(16, { requestTxn: { compare: times(16, { ...all, result: 1 }) } }) },
  ],
  [
    "ranges that find nothing",
    { success: times(256, { requestRange: { ...all, minModRevision: 9 } }) },
  ],
])("many %s pause, though each is short", (_, request) => {
  const { store } = filled(SLICE - 1, 1);
  const looks = vi.spyOn(store.index, "slice");
  let longest = 0;
  const endSlice = () => {
    longest = Math.max(longest, looks.mock.calls.length);
    looks.mockClear();
  };
  finish(read(store, txnOf(request)), endSlice);
  endSlice();
  expect(longest).toBeGreaterThan(0);
  expect(longest).toBeLessThanOrEqual(32);
});

test("a txn stops gathering keys once its response is too large to send", () => {
  const { store } = filled(32, MiB);
  const looks = vi.spyOn(store.index, "slice");
  const result = finish(read(store, txnOf({ success: times(1000, { requestRange: all }) })));
  expect(looks).toHaveBeenCalledTimes(Math.ceil(MAX_RESPONSE_BYTES / (32 * MiB)));
  expect(() => finish(encodeResult(store, result, headers))).toThrow("would exceed 2 GiB");
});

test("a sort by value keeps the values off the heap", () => {
  const rig = filled(1000, 100_000);
  const before = process.memoryUsage().heapUsed;
  let peak = 0;
  rig.range({ ...all, sortTarget: SortTarget.VALUE, keysOnly: true }, () => {
    peak = Math.max(peak, process.memoryUsage().heapUsed);
  });
  expect(peak).toBeGreaterThan(0);
  expect(peak - before).toBeLessThan(30 * MiB);
});

test("puts that keep their values copy them in slices, and only within the allowance", () => {
  const { store } = filled(8, MiB);
  const allowance = { copyBytes: 10 * MiB };
  let pauses = 0;
  finish(write(store, touching(8), false, allowance), () => pauses++);
  expect(pauses).toBeGreaterThan(3);
  expect(() => finish(write(store, touching(2), false, allowance))).toThrow("too many requests");
  expect([store.writerRevision, store.timeline.length]).toEqual([3, 16]);
  finish(write(store, touching(1), false, allowance));
  expect(store.revision).toBe(4);
});
