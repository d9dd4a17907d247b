import { mkdtemp, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { diskFolder } from "../../src/base/folder.ts";
import { Wal } from "../../src/wal/wal.ts";
import { at, change, entries, entry, identity, recordingLogger, rig } from "./fixtures.ts";

describe("on a real disk", () => {
  async function scratch() {
    const root = await mkdtemp(join(tmpdir(), "quorate-wal-"));
    onTestFinished(() => rm(root, { recursive: true }));
    const path = join(root, "data", "wal");
    const logger = recordingLogger();
    return {
      root,
      path,
      logger,
      create: () => Wal.create(diskFolder(path), logger, identity, at(0)),
      open: () => Wal.open(diskFolder(path), logger),
    };
  }

  test("looking for a log that is not there creates nothing", async () => {
    const { root, open } = await scratch();
    expect(await open()).toBeUndefined();
    expect(await readdir(root)).toEqual([]);
  });

  test("a new log is small and private, and starts in its base's term", async () => {
    const { path, logger } = await scratch();
    const { wal, stored } = await Wal.create(diskFolder(path), logger, identity, at(9, 4));
    await wal.close();
    const ballot = { term: 4, votedFor: undefined };
    expect(stored).toEqual({ ballot, base: at(9, 4), entries: [], commitIndex: 9 });
    expect((await stat(path)).mode & 0o777).toBe(0o700);
    const names = await readdir(path);
    expect(names.sort()).toEqual(["000000000001.log", "manifest-a", "manifest-b"]);
    for (const name of names) {
      const { mode, size } = await stat(join(path, name));
      expect(mode & 0o777).toBe(0o600);
      expect(size).toBeLessThan(1 << 20);
    }
  });

  test("everything comes back: empty, huge and very many entries, the vote and peers", async () => {
    const { create, open, logger } = await scratch();
    const { wal } = await create();
    const ballot = { term: 2, votedFor: 2n ** 63n };
    const configuration = { voters: [7n, 8n], learners: [9n], context: Buffer.from("new") };
    const small = [{ ...entry(1, 1, 0), configuration }, ...entries(2, 3000)];
    const huge = entry(3001, 2, 20 << 20);
    await Promise.all([wal.write(change({ ballot, entries: small })), wal.remember(8n, 80n)]);
    await wal.write(change({ entries: [huge], commitIndex: 3000 }));
    await wal.close();

    const { wal: reopened, stored } = (await open())!;
    await reopened.close();
    expect(stored.entries.at(-1)!.data.equals(huge.data)).toBe(true);
    expect(stored.entries.slice(0, -1)).toEqual(small);
    expect(stored).toMatchObject({ ballot, base: at(0), commitIndex: 3000 });
    expect(reopened.identity).toEqual(identity);
    expect(reopened.acquaintances).toEqual(new Map([[8n, 80n]]));
    expect(logger.lines).toEqual([]);
  });

  test.for<[string, (bytes: Buffer, data: number) => Buffer]>([
    ["cut short", (bytes, data) => bytes.subarray(0, data + 10)],
    ["zeroed in the middle", (bytes, data) => bytes.fill(0, data + 5, data + 15)],
    ["zeroed to its end", (bytes, data) => bytes.fill(0, data + 5)],
    ["zeroed at its start", (bytes, data) => bytes.fill(0, data - 39, data)],
  ])("a last record that is %s is dropped, once, and the log goes on", async ([, harm]) => {
    const { path, create, open, logger } = await scratch();
    const { wal } = await create();
    for (const each of entries(1, 3)) await wal.write(change({ entries: [each] }));
    await wal.close();
    const file = join(path, "000000000001.log");
    const bytes = await readFile(file);
    await writeFile(file, harm(bytes, bytes.indexOf(entry(3).data)));

    const second = (await open())!;
    expect(second.stored.entries).toEqual(entries(1, 2));
    await second.wal.write(change({ entries: [entry(3, 1, 1)] }));
    await second.wal.close();
    const third = (await open())!;
    await third.wal.close();
    expect(third.stored.entries).toEqual([...entries(1, 2), entry(3, 1, 1)]);
    expect(logger.lines).toEqual([expect.stringMatching(/cutting.*000000000001\.log/)]);
  });
});

describe("writing", () => {
  test("a usual write is one synced write, and a commit hint or an idle trim is free", async () => {
    const { disk, create, pause } = rig();
    const { wal } = await create();
    let steps = 0;
    disk.beforeStep = () => steps++;
    await wal.write(change({ entries: [entry(1)] }));
    await wal.write(change({ commitIndex: 1 }));
    wal.trim(at(1));
    await pause(50);
    expect(steps).toBe(2); // To the cache, then to the disk.
  });

  test("a commit hint never points past the entries", async () => {
    const { create, open } = rig();
    const { wal } = await create();
    await wal.write(change({ entries: entries(1, 2), commitIndex: 5 }));
    expect((await open())!.stored.commitIndex).toBe(2);
  });

  test("a second write at once, a gap and a second creation are bugs", async () => {
    const { create } = rig();
    const { wal } = await create();
    const first = wal.write(change({ entries: [entry(1)] }));
    await expect(wal.write(change({ entries: [entry(2)] }))).rejects.toThrow("one write at a time");
    await first;
    await expect(wal.write(change({ entries: [entry(3)] }))).rejects.toThrow("no gaps");
    await expect(create()).rejects.toThrow("only once");
  });

  test("after a failed sync no write succeeds", async () => {
    const { disk, create } = rig();
    const { wal } = await create();
    disk.failNextSync();
    await expect(wal.write(change({ entries: [entry(1)] }))).rejects.toThrow("EIO");
    await expect(wal.write(change({ entries: [entry(1)] }))).rejects.toThrow("EIO");
  });

  test("a disk that fills in the background fails the next write and loses nothing", async () => {
    const { disk, create, open, append } = rig();
    const { wal } = await create();
    disk.capacityBytes = disk.usedBytes;
    await append(wal, 1, 2);
    await expect(append(wal, 3, 3)).rejects.toThrow("ENOSPC");
    expect((await open())!.stored.entries).toEqual(entries(1, 2));
  });
});

describe("trimming", () => {
  test("a trimmed log stays small, and recycles its files", async () => {
    const { disk, logger, options, append, open, segments } = rig();
    const folder = disk.mount();
    let created = 0;
    const create = (name: string) => {
      if (name.endsWith(".log")) created++;
      return folder.create(name);
    };
    const { wal } = await Wal.create({ ...folder, create }, logger, identity, at(0), options);
    for (let index = 10; index <= 300; index += 10) {
      await append(wal, index - 9, index);
      wal.trim(at(index - 5));
    }
    await wal.close();
    expect(created).toBeLessThanOrEqual(7);
    expect(segments().length).toBeLessThanOrEqual(6);
    const { stored } = (await open())!;
    expect(stored.base.index).toBeGreaterThanOrEqual(290);
    expect(stored.entries).toEqual(entries(stored.base.index + 1, 300));
    expect(logger.lines).toEqual([]); // Old records in a recycled file are no torn tail.
  });

  test("the base gets the configuration in force there, never a replaced one", async () => {
    const { create, open, append } = rig();
    const { wal } = await create();
    const voters = (id: bigint) => ({ voters: [id], learners: [], context: Buffer.alloc(0) });
    await wal.write(change({ entries: [{ ...entry(1), configuration: voters(1n) }] }));
    await wal.write(change({ entries: [{ ...entry(2), configuration: voters(2n) }] }));
    await append(wal, 2, 20);
    await wal.write(change({ entries: [{ ...entry(21), configuration: voters(3n) }] }));
    wal.trim({ index: 20, term: 1, configuration: voters(1n) });
    await wal.close();
    const { base } = (await open())!.stored;
    expect(base.index).toBeGreaterThan(2);
    expect(base.configuration).toEqual(voters(1n));
  });
});
