import { expect, test, vi } from "vitest";
import { RESPONSE_BYTES } from "../../src/watch/batch.ts";
import { Groups } from "../../src/watch/groups.ts";
import type { Group } from "../../src/watch/groups.ts";
import { AFTER_ALL_KEYS, contains, prefixRange } from "../../src/wire/keys.ts";
import type { WatchResponse } from "../../src/wire/messages.ts";
import { bytes, finish, numbered } from "../mvcc/rig.ts";
import { Random } from "../support/random.ts";
import { EVERYTHING, WatchRig, told } from "./rig.ts";

const countEvents = (responses: WatchResponse[]) =>
  responses.reduce((sum, { events }) => sum + events.length, 0);

test("a synced watcher gets its event during notify, with no turn or timer between", () => {
  const rig = new WatchRig();
  const client = rig.connect();
  client.create();
  for (const revision of [2, 3]) {
    rig.put("a");
    rig.watchable.notify();
    expect(client.read().map(told).at(-1)).toBe(`0: put a@${revision} (${revision})`);
  }
});

test("a stored version is read once for all the watchers of a range, live or catching up", () => {
  const rig = new WatchRig();
  const clients = Array.from({ length: 20 }, () => rig.connect());
  const copies = vi.spyOn(rig.store, "copyEncoded");
  for (const client of clients.slice(0, 10)) client.create();
  rig.put(["a", "b"]);
  rig.watchable.notify();
  for (const client of clients.slice(10)) client.create({ ...EVERYTHING, startRevision: 2 });
  for (const client of clients) expect(countEvents(rig.readAll(client))).toBe(2);
  expect(copies).toHaveBeenCalledTimes(4);
});

test("a wide delivery under load rests, and a compaction meanwhile takes nothing from it", () => {
  const rig = new WatchRig();
  const client = rig.connect();
  for (let i = 0; i < 100; i++) client.create({ ...EVERYTHING, prevKv: true });
  rig.put("a", "1");
  rig.put("a", "2");
  rig.readAll(client);
  for (const value of ["3", "4"]) {
    rig.put("a", value);
    rig.compact(rig.store.revision);
    finish(rig.store.sweep());
  }
  expect(rig.readAll(client)).toEqual([]);
  rig.clock.advance(100);
  expect(rig.readAll(client).map(told).at(-1)).toBe("99: put a@4 was 2, put a@5 was 3 (5)");
  expect(rig.store.sweepableRevision).toBe(5);
});

test("a rest ends as soon as writes stop coming", () => {
  const rig = new WatchRig();
  const client = rig.connect();
  for (let i = 0; i < 100; i++) client.create(EVERYTHING);
  rig.readAll(client);
  // Ten revisions at once earn a rest of 36 ms.
  for (let i = 0; i < 10; i++) {
    rig.store.put("a", Buffer.of(i), 0n);
    rig.store.commit();
  }
  rig.watchable.notify();
  expect(rig.readAll(client)).toHaveLength(100);
  rig.clock.advance(6);
  rig.put("a", "next");
  expect(rig.readAll(client)).toHaveLength(100);
});

test("a wide delivery never rests while writes come one at a time", () => {
  const rig = new WatchRig();
  const client = rig.connect();
  for (let i = 0; i < 500; i++) client.create();
  for (let i = 0; i < 3; i++) {
    rig.put("a");
    expect(countEvents(rig.readAll(client))).toBe(500);
  }
});

test("a stalled client holds one window and no pin, and slows nobody", () => {
  const rig = new WatchRig();
  const [stalled, prompt] = [rig.connect(64 * 1024), rig.connect()];
  for (let i = 0; i < 20; i++) stalled.create();
  stalled.create({ key: bytes("idle") });
  prompt.create();
  for (let i = 0; i < 300; i++) {
    rig.put("a", Buffer.alloc(10_000));
    expect(countEvents(rig.readAll(prompt))).toBe(1);
  }
  rig.compact(300);
  expect(stalled.unreadBytes).toBeLessThan(64 * 1024 + RESPONSE_BYTES);
  expect([rig.watchable.slowWatchers, rig.store.sweepableRevision]).toEqual([20, 300]);
  const canceled = rig.readAll(stalled).filter((response) => response.compactRevision === 300n);
  expect([canceled.length, rig.watchable.watchers, rig.watchable.slowWatchers]).toEqual([20, 2, 0]);
});

test("watchers that share a slow stream catch up in turns", () => {
  const rig = new WatchRig();
  for (let i = 0; i < 4; i++) rig.put("a", Buffer.alloc(RESPONSE_BYTES));
  rig.watchable.notify();
  const client = rig.connect(1000);
  for (const startRevision of [2, 2, 3]) client.create({ ...EVERYTHING, startRevision });
  const order = rig.readAll(client).map(({ watchId }) => watchId);
  expect(order.slice(3).join("")).toBe("01201201201");
});

test("a watcher far behind does not hold up one that is nearly there", () => {
  const rig = new WatchRig();
  for (let i = 0; i < 10_000; i++) rig.put("a");
  rig.watchable.notify();
  const [far, near] = [rig.connect(), rig.connect()];
  far.create({ ...EVERYTHING, startRevision: 2 });
  near.create({ ...EVERYTHING, startRevision: 10_000 });
  for (let i = 0; i < 3; i++) rig.clock.turn();
  expect(countEvents(near.read())).toBe(2);
  expect(countEvents(far.read())).toBeLessThan(5000);
});

test("a mass delete is unseen until whole, then sent as one revision over many turns", () => {
  const rig = new WatchRig();
  rig.put(numbered(100_000));
  const client = rig.connect();
  client.create({ ...EVERYTHING, prevKv: true });
  rig.readAll(client);
  finish(rig.deletion("\0", AFTER_ALL_KEYS), () => expect(rig.readAll(client)).toEqual([]));
  rig.put("after");
  rig.compact(4);
  finish(rig.store.sweep());
  expect(rig.clock.settle()).toBeGreaterThan(100);
  const [deletion, after] = client.read();
  expect(deletion?.events.filter(({ prevKv }) => prevKv?.value.length === 1)).toHaveLength(100_000);
  expect(told(after!)).toBe("0: put after@4 (4)");
});

test("20,000 distinct ranges each get their own event, live and then from history", () => {
  const rig = new WatchRig();
  const keys = numbered(20_000);
  for (const startRevision of [0, 2]) {
    const client = rig.connect(512 * 1024);
    for (const key of keys) {
      client.create({ key: bytes(key), rangeEnd: bytes(`${key}~`), startRevision });
      client.readBytes();
    }
    if (startRevision === 0) for (const key of keys) rig.put(key);
    const heard = keys.map(() => "");
    for (const { watchId, events } of rig.readAll(client)) {
      heard[Number(watchId)] += events.map(({ kv }) => kv?.key.toString()).join();
    }
    expect(heard).toEqual(keys);
    client.conversation.onClose();
    rig.clock.advance(100);
  }
});

test("damage is reported, and nothing is lost or repeated once a sound store is attached", async () => {
  const rig = new WatchRig({ pageBytes: 1, cacheBytes: 0 });
  for (const key of "abcd") rig.put(key, Buffer.alloc(RESPONSE_BYTES));
  await rig.reload();
  rig.watchable.attach(rig.store);
  const second = [...rig.database.records.values()][1]!;
  second[100]! ^= 1;
  const client = rig.connect();
  client.create({ ...EVERYTHING, startRevision: 2 });
  expect(rig.readAll(client).map(told)).toEqual(["0: created (5)", "0: put a@2 (2)"]);
  expect(rig.damage).toHaveLength(1);
  second[100]! ^= 1;
  await rig.reload();
  rig.watchable.attach(rig.store);
  expect(rig.readAll(client).map(told)).toEqual([
    "0: put b@3 (3)",
    "0: put c@4 (4)",
    "0: put d@5 (5)",
  ]);
});

test("a subscription sees past and new changes until it is cancelled, or hears of a compaction", () => {
  const rig = new WatchRig();
  const heard: string[] = [];
  const subscribe = (from: number) =>
    rig.watchable.subscribe(prefixRange("lock/"), from, {
      onChange(version) {
        heard.push(`${version.key}=${rig.store.value(version).toString()}`);
        if (version.key === "lock/c") cancel();
      },
      onCompacted: (revision) => void heard.push(`compacted at ${revision}`),
    });
  rig.put("lock/old");
  rig.put(["lock/a", "other"], "1");
  rig.compact(3);
  const cancel = subscribe(3);
  subscribe(2);
  expect(heard).toEqual([]);
  rig.clock.settle();
  rig.put(["lock/b", "lock/c", "lock/d"], "2");
  rig.watchable.notify();
  expect(heard).toEqual(["compacted at 3", "lock/a=1", "lock/b=2", "lock/c=2"]);
  expect(rig.watchable.watchers).toBe(0);
});

test("the groups found for a key are those that contain it, as groups come and go", () => {
  const random = new Random(1);
  const key = () =>
    Array.from({ length: random.between(1, 3) }, () => random.pick("\0a1:\xff".split(""))).join("");
  const groups = new Groups();
  const joined: Group[] = [];
  for (let step = 0; step < 5000; step++) {
    const [start, end] = [key(), key()].sort() as [string, string];
    if (random.chance(step % 1000 < 500 ? 0.7 : 0.3) || joined.length === 0) {
      joined.push(groups.join({ start, end: start === end ? undefined : end }));
    } else {
      groups.leave(joined.splice(random.below(joined.length), 1)[0]!);
    }
    const sought = key();
    const expected = new Set(joined.filter(({ range }) => contains(range, sought)));
    const found = groups.watching(sought);
    expect(found.length === expected.size && found.every((group) => expected.has(group))).toBe(
      true,
    );
  }
});
