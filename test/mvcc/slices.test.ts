// Long work pauses, and the store changes during each pause. Its answer must not.
import { deepStrictEqual as same } from "node:assert";
import { describe, expect, test } from "vitest";
import { hashHistory } from "../../src/mvcc/hash.ts";
import { SLICE } from "../../src/mvcc/store.ts";
import { AFTER_ALL_KEYS } from "../../src/wire/keys.ts";
import { SortOrder, SortTarget } from "../../src/wire/messages.ts";
import type { KeyValue } from "../../src/wire/messages.ts";
import { Random } from "../support/random.ts";
import { StoreRig, bytes, finish, numbered } from "./rig.ts";

const keys = numbered(SLICE * 4);
const all = { key: bytes("k"), rangeEnd: bytes("l") };

function filled() {
  const random = new Random(1);
  const rig = new StoreRig({ pageBytes: 2048, cacheBytes: 64 * 1024 });
  for (const key of random.shuffled(keys)) rig.put(key, random.bytes(2));
  let sweep = rig.store.sweep();
  let pauses = 0;
  /** Writes, deletes, compacts and sweeps a little. */
  const churn = () => {
    pauses++;
    for (let i = 0; i < 20; i++) rig.put(random.pick(keys) + random.pick(["", "+"]), "new");
    const first = random.below(keys.length - 50);
    rig.delete(keys[first]!, keys[first + 50]);
    rig.store.compact(rig.store.revision);
    if (sweep.next().done) sweep = rig.store.sweep();
  };
  return { rig, churn, pauses: () => pauses };
}

describe("a long range sees one revision", () => {
  const byKey = () => 0;
  const byValue = (a: KeyValue, b: KeyValue) => a.value.compare(b.value);
  const newestFirst = (a: KeyValue, b: KeyValue) => Number(b.modRevision - a.modRevision);
  const descending = { sortOrder: SortOrder.DESCEND };
  test.each([
    ["in key order", {}, byKey],
    ["backwards", descending, (a: KeyValue, b: KeyValue) => b.key.compare(a.key)],
    ["by value", { sortTarget: SortTarget.VALUE }, byValue],
    ["newest first", { sortTarget: SortTarget.MOD, ...descending }, newestFirst],
  ])("%s", (_, options, order) => {
    for (const limit of [0, 7, SLICE * 2 + 1]) {
      const { rig, churn, pauses } = filled();
      const sorted = rig.range(all).kvs.sort(order);
      same(sorted.length, keys.length);
      const { kvs, count, more } = rig.range({ ...all, ...options, limit }, churn);
      same([count, more], [BigInt(keys.length), limit > 0]);
      same(kvs, sorted.slice(0, limit || Infinity));
      if (limit !== 7) expect(pauses()).toBeGreaterThan(1);
    }
  });
});

test.each([
  ["few changes", 100, keys.length],
  ["more changes than keys", SLICE * 3, 100],
])("a count at a past revision is exact after %s", (_, changes, width) => {
  const { rig } = filled();
  const { revision } = rig.store;
  for (let i = 0; i < changes; i++) {
    if (i % 3 === 0) rig.delete(keys[i]!);
    else rig.put(keys[i - 1] + (i % 2 === 0 ? "+" : ""));
  }
  const range = { key: all.key, rangeEnd: bytes(keys[width] ?? "l") };
  expect(rig.range({ ...range, revision, countOnly: true }).count).toBe(BigInt(width));
});

test("readers see none of a mass delete until all of it is done", () => {
  const { rig } = filled();
  const seen = new Set<string>();
  const look = () => {
    const { count, kvs } = rig.range({ ...all, limit: 1 });
    seen.add(`${count} from ${kvs[0]?.key.toString()}`);
  };
  finish(rig.deletion("\0", AFTER_ALL_KEYS), look);
  expect([...seen]).toEqual([`${keys.length} from ${keys[0]}`]);
  expect(rig.range(all).count).toBe(0n);
});

test("a hash depends on neither sweeps, later writes nor a reload", async () => {
  const { rig, churn, pauses } = filled();
  for (const key of keys.slice(0, 3000)) rig.put(key, "again");
  rig.delete(keys[2000]!, keys[4000]);
  rig.store.compact(rig.store.revision - 500);
  const { revision } = rig.store;
  const unswept = finish(hashHistory(rig.store, revision));
  const sweep = rig.store.sweep();
  expect(sweep.next().done).toBe(false);
  await rig.reload();
  expect(finish(hashHistory(rig.store, revision))).toBe(unswept);
  expect(finish(hashHistory(rig.store, revision - 1))).not.toBe(unswept);
  finish(rig.store.sweep());
  rig.store.pin();
  expect(finish(hashHistory(rig.store, revision), churn)).toBe(unswept);
  expect(pauses()).toBeGreaterThan(0);
});

test("a sweep waits for pins, then frees everything that was deleted", async () => {
  const { rig } = filled();
  const release = rig.store.pin();
  rig.delete("\0", AFTER_ALL_KEYS);
  rig.put("last");
  rig.store.compact(rig.store.revision);
  finish(rig.store.sweep());
  expect(rig.store.timeline.length).toBe(keys.length * 2 + 1);
  release();
  finish(rig.store.sweep());
  await rig.reload();
  expect([rig.store.timeline.length, rig.store.index.liveKeys]).toEqual([1, 1]);
  expect(rig.backend.pages.totalBytes).toBeLessThan(30);
  expect(rig.store.revision).toBe(keys.length + 3);
});
