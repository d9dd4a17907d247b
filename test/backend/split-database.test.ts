import { expect, test, vi } from "vitest";
import { DamageError } from "../../src/backend/database.ts";
import type { Database, OrderedMap } from "../../src/backend/database.ts";
import { SplitDatabase } from "../../src/backend/split-database.ts";
import { ValueFiles } from "../../src/backend/value-files.ts";
import { deferred } from "../../src/base/deferred.ts";
import { FakeDisk } from "../support/fake-disk.ts";
import { leapingClock } from "../support/leaping-clock.ts";
import { MemoryDatabase } from "../support/memory-database.ts";
import { Random } from "../support/random.ts";

const LARGE = 9000;
const FILE_BYTES = 4 * LARGE;

/** Each value is `size` times one byte, and is written as "byte x size". */
type Contents = Record<string, string | undefined>;

function valueOf(text: string) {
  const [byte, size] = text.split("x").map(Number);
  return Buffer.alloc(size!, byte);
}

function textOf(value: Buffer) {
  const text = `${value[0]}x${value.length}`;
  return value.equals(valueOf(text)) ? text : "mixed";
}

function write(database: Database, changes: Contents) {
  const batch = database.batch();
  for (const [key, text] of Object.entries(changes)) {
    if (text === undefined) batch.delete(Buffer.from(key));
    else batch.put(Buffer.from(key), valueOf(text));
  }
  return batch.commit();
}

async function contentsOf(database: Database, onStep = async (): Promise<unknown> => 0) {
  const contents: Contents = {};
  for await (const pairs of database.scan()) {
    await onStep();
    for (const [key, value] of pairs) contents[key.toString()] = textOf(value);
  }
  return contents;
}

const largeValues = (count: number, byte: number): Contents =>
  Object.fromEntries(
    Array.from({ length: count }, (_, key) => [key, `${(byte + key) % 256}x${LARGE}`]),
  );

function rig(seed = 1) {
  const random = new Random(seed);
  const disk = new FakeDisk({ random: random.fork().next, clock: leapingClock() });
  const memory = new MemoryDatabase();
  async function open() {
    const folder = disk.mount();
    // A step of the disk on each side of a commit lets a crash or another write come between.
    const map: OrderedMap = {
      get: (key) => memory.get(key),
      scan: () => memory.scan(),
      reclaim: () => memory.reclaim(),
      close: () => memory.close(),
      batch() {
        const batch = memory.batch();
        async function commit() {
          await folder.list();
          await batch.commit();
          await folder.list();
        }
        return { ...batch, commit };
      },
    };
    return new SplitDatabase(map, await ValueFiles.open(folder, FILE_BYTES));
  }
  return { random, disk, memory, open };
}

test("a crash among writes and reclaims keeps every batch that was acknowledged", async () => {
  for (let seed = 1; seed <= 60; seed++) {
    const { random, disk, open } = rig(seed);
    let acknowledged: Contents = {};
    let inFlight: Contents = {};
    const randomValue = () => `${random.below(256)}x${random.pick([10, LARGE, 2 * LARGE])}`;
    async function live() {
      const database = await open();
      const found = await contentsOf(database);
      expect([acknowledged, { ...acknowledged, ...inFlight }], `seed ${seed}`).toContainEqual(
        found,
      );
      for (acknowledged = found; ; acknowledged = { ...acknowledged, ...inFlight }) {
        inFlight = {};
        for (let count = random.between(1, 4); count > 0; count--) {
          inFlight[random.below(10)] = random.chance(0.2) ? undefined : randomValue();
        }
        if (random.chance(0.3)) void database.reclaim();
        await write(database, inFlight);
      }
    }
    for (let life = 0; life < 5; life++) {
      let steps = random.between(20, 150);
      await new Promise<void>((died, fail) => {
        disk.beforeStep = () => {
          if (steps-- > 0) return;
          if (random.chance(0.6)) disk.losePower();
          else disk.kill();
          died();
        };
        live().catch(fail);
      });
    }
  }
});

test("a reclaim leaves just the live values, and a second one leaves full files alone", async () => {
  const { disk, open } = rig();
  const database = await open();
  for (let byte = 0; byte < 5; byte++) await write(database, largeValues(2, byte));
  await write(database, { a: `7x${FILE_BYTES / 2}` });
  await database.reclaim();
  expect([disk.usedBytes, database.leastSizeBytes]).toEqual([FILE_BYTES, FILE_BYTES]);
  const names = disk.names();
  await database.reclaim();
  expect(disk.names()).toEqual(names);
  expect(await contentsOf(database)).toEqual({ ...largeValues(2, 4), a: `7x${FILE_BYTES / 2}` });
});

test("a reclaim waits for an earlier scan, which sees the values that it began with", async () => {
  const { disk, open } = rig();
  const database = await open();
  await write(database, largeValues(300, 0));
  const reclaims: Promise<void>[] = [];
  const replaceAll = async () => {
    if (reclaims.length === 0) await write(database, largeValues(300, 100));
    reclaims.push(database.reclaim());
    await disk.mount().sync();
    expect(disk.usedBytes).toBe(600 * LARGE);
  };
  expect(await contentsOf(database, replaceAll)).toEqual(largeValues(300, 0));
  await Promise.all(reclaims);
  expect(disk.usedBytes).toBe(300 * LARGE);
});

test("a close waits for no reclaim that a stalled scan holds up", async () => {
  const { disk, open } = rig();
  const database = await open();
  await write(database, largeValues(2, 0));
  await database.scan()[Symbol.asyncIterator]().next();
  const reclaimed = database.reclaim();
  await vi.waitUntil(() => disk.usedBytes === 4 * LARGE);
  await Promise.all([database.close(), reclaimed]);
  expect(await contentsOf(await open())).toEqual(largeValues(2, 0));
});

/** As in LevelDB, the deletion can be seen before its commit ends. */
function deleteAtNextScan(database: Database, memory: MemoryDatabase, committed: Promise<void>) {
  const scan = memory.scan.bind(memory);
  return new Promise<void>((resolve) => {
    vi.spyOn(memory, "scan").mockImplementationOnce(() => {
      const commit = () => committed;
      vi.spyOn(memory, "batch").mockReturnValueOnce({ ...new MemoryDatabase().batch(), commit });
      resolve(write(database, { 0: undefined }));
      memory.records.clear();
      return scan();
    });
  });
}

test("a file stays until the write that freed it is durable", async () => {
  const { disk, memory } = rig();
  const isDurable = deferred();
  const database = new SplitDatabase(memory, await ValueFiles.open(disk.mount(), FILE_BYTES));
  await write(database, largeValues(1, 0));
  void deleteAtNextScan(database, memory, isDurable.promise);
  const reclaimed = database.reclaim();
  for (let step = 0; step < 20; step++) await disk.mount().sync();
  expect([memory.records.size, disk.usedBytes]).toEqual([0, LARGE]);
  isDurable.resolve();
  await reclaimed;
  expect(disk.usedBytes).toBe(0);
});

test("a file stays if the write that freed it fails, and nothing more is written", async () => {
  const { disk, memory } = rig();
  const isDurable = deferred();
  const database = new SplitDatabase(memory, await ValueFiles.open(disk.mount(), FILE_BYTES));
  await write(database, largeValues(1, 0));
  const reclaimed = database.reclaim();
  const deleted = deleteAtNextScan(database, memory, isDurable.promise);
  await vi.waitUntil(() => memory.records.size === 0);
  isDurable.reject(new Error("EIO"));
  await Promise.allSettled([deleted, reclaimed]);
  expect(disk.usedBytes).toBe(LARGE);
  for (const work of [deleted, reclaimed, write(database, { a: "1x1" })]) {
    await expect(work).rejects.toThrow("EIO");
  }
  await database.close();
});

test("files that hold nothing wait for no scan that began later", async () => {
  const { disk, open } = rig();
  const database = await open();
  for (let byte = 0; byte < 4; byte++) await write(database, largeValues(4, byte));
  const [earlier, later] = [0, 1].map(() => database.scan()[Symbol.asyncIterator]());
  await earlier!.next();
  const reclaimed = database.reclaim();
  for (let step = 0; step < 20; step++) await disk.mount().sync();
  await later!.next();
  await earlier!.return!();
  for (let step = 0; step < 20; step++) await disk.mount().sync();
  expect(disk.usedBytes).toBe(FILE_BYTES);
  await reclaimed;
});

test("damage that a reclaim meets stops no later write", async () => {
  const { memory, open } = rig();
  const database = await open();
  await write(database, largeValues(1, 0));
  vi.spyOn(memory, "get").mockReturnValueOnce(Buffer.of(9));
  await expect(database.reclaim()).rejects.toThrow(DamageError);
  await write(database, { a: "1x1" });
  expect(await contentsOf(database)).toEqual({ ...largeValues(1, 0), a: "1x1" });
});

test("a place whose length was zeroed is damage, to a reclaim too", async () => {
  const { memory, open } = rig();
  const database = await open();
  await write(database, largeValues(2, 0));
  memory.records.get("1")!.fill(0, 13);
  await expect(database.reclaim()).rejects.toThrow(DamageError);
});

test("values that are scattered over the files are still scanned many to a step", async () => {
  const database = await rig().open();
  await write(database, largeValues(8, 0));
  for (const key of [6, 0, 4, 2]) await write(database, { [key]: `${key}x${LARGE}` });
  let steps = 0;
  expect(await contentsOf(database, async () => steps++)).toEqual(largeValues(8, 0));
  expect(steps).toBe(1);
});

test("values longer than one read or one chunk come back whole", async () => {
  const database = await rig().open();
  const contents = { a: "1x700000", b: "2x2500000", c: "3x5", d: "4x700000", e: "5x700000" };
  await write(database, contents);
  expect(await contentsOf(database)).toEqual(contents);
  expect(textOf(database.get(Buffer.from("b"))!)).toBe(contents.b);
});

test("a place that points past its file is damage, not a huge read", async () => {
  const { memory, open } = rig();
  const database = await open();
  await write(database, largeValues(1, 0));
  memory.records.get("0")!.fill(0xff, 13);
  expect(() => database.get(Buffer.from("0"))).toThrow(DamageError);
  await expect(contentsOf(database)).rejects.toThrow(DamageError);
});

test("a reclaim that finds the disk full loses nothing", async () => {
  const { disk, open } = rig();
  const database = await open();
  await write(database, largeValues(2, 0));
  disk.capacityBytes = disk.usedBytes;
  await expect(database.reclaim()).rejects.toThrow("ENOSPC");
  expect(await contentsOf(await open())).toEqual(largeValues(2, 0));
});
