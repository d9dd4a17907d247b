import { crc32 } from "node:zlib";
import { describe, expect, test } from "vitest";
import { OperatorError } from "../../src/base/operator-error.ts";
import { encodeChange, frame, FRAME_BYTES } from "../../src/wal/record.ts";
import { Wal } from "../../src/wal/wal.ts";
import { change, entries, entry, rig } from "./fixtures.ts";

const LAST = 10;
const RECORD_BYTES =
  FRAME_BYTES + Buffer.concat(encodeChange(change({ entries: [entry(1)] }))).length;
const ballot = { term: 2, votedFor: 8n };

/** Ten records in three segments, and a spare. */
async function filled() {
  const log = rig();
  const { disk } = log;
  const { wal } = await log.create();
  await log.append(wal, 1, LAST);
  const olderManifest = disk.contentOf("manifest-a");
  await wal.write(change({ ballot }));
  await wal.close();
  const files = new Map(disk.names().map((name) => [name, disk.contentOf(name)]));
  expect(log.segments()).toHaveLength(4);
  return {
    ...log,
    files,
    olderManifest,
    reset() {
      for (const [name, bytes] of files) disk.replace(name, bytes);
      log.logger.lines.length = 0;
    },
    /** The entry whose record covers this byte. */
    indexAt(name: string, offset: number) {
      const start = offset - (offset % RECORD_BYTES);
      const record = files.get(name)!.subarray(start, start + RECORD_BYTES);
      return entries(1, LAST).find(({ data }) => record.includes(data))?.index;
    },
    async expectRefusal(cause: string) {
      const error = await log.open().catch((thrown: unknown) => thrown);
      expect(error).toBeInstanceOf(OperatorError);
      expect((error as Error).message).toContain(cause);
      expect((error as Error).message).toContain("etcdctl member remove");
    },
  };
}

describe("segments", () => {
  test("a flipped bit stops the member, unless it is in the last record or in none", async () => {
    const log = await filled();
    for (const name of log.segments()) {
      for (let offset = 0; offset < log.files.get(name)!.length; offset++) {
        log.reset();
        log.disk.flipBit(name, offset * 8 + log.random.below(8));
        const index = log.indexAt(name, offset);
        if (index !== undefined && index < LAST) {
          await log.expectRefusal(name);
        } else {
          expect((await log.open())!.stored.entries).toEqual(entries(1, index ? LAST - 1 : LAST));
          expect(log.logger.lines).toHaveLength(index ? 1 : 0);
        }
      }
    }
  });

  test("a missing or emptied segment is named, even the last", async () => {
    const log = await filled();
    for (const name of log.segments()) {
      for (const content of [undefined, Buffer.alloc(0)]) {
        log.reset();
        log.disk.replace(name, content);
        await log.expectRefusal(name);
      }
    }
  });

  test("an earlier segment that is zeroed, or cut between records, is named", async () => {
    const log = await filled();
    for (const name of log.segments().slice(0, 2)) {
      for (const content of [Buffer.alloc(512), log.files.get(name)!.subarray(0, RECORD_BYTES)]) {
        log.reset();
        log.disk.replace(name, content);
        await log.expectRefusal(name);
        expect(log.disk.contentOf(name)).toEqual(content);
      }
    }
  });

  test("a torn write proves that the damaged record before it was synced", async () => {
    const log = await filled();
    const name = log.segments()[2]!;
    for (const index of [LAST - 1, LAST]) {
      log.disk.flipBit(name, log.files.get(name)!.indexOf(entry(index).data) * 8);
    }
    await log.expectRefusal(`lost record ${LAST - 1}`);
  });

  test("a value that holds a later record, even with the right salt, is just a value", async () => {
    const { disk, create, open, segments } = rig();
    const { wal } = await create();
    await wal.write(change({ entries: [entry(1)] }));
    const name = segments()[0]!;
    const salt = disk.contentOf(name).subarray(0, 8);
    const lookalike = frame(encodeChange(change({ entries: [entry(3)] })), salt, 3, 0);
    await wal.write(change({ entries: [{ ...entry(2), data: Buffer.concat(lookalike) }] }));
    disk.losePower();
    disk.flipBit(name, RECORD_BYTES * 8);
    expect((await open())!.stored.entries).toEqual([entry(1)]);
  });

  test("junk in a well-framed record is refused, or reads as a well-formed log", async () => {
    const log = await filled();
    const { random, disk } = log;
    const name = log.segments()[3]!;
    const { wal } = (await log.open())!;
    await wal.write(change({ entries: [entry(LAST + 1, 1, 600)] }));
    await wal.close();
    const salt = disk.contentOf(name).subarray(0, 8);
    const { base } = (await log.open())!.stored;
    const sample = encodeChange(
      change({
        restartAt: base,
        entries: [{ ...entry(1, 1, 3), ...base, index: 1 }, entry(2, 1, 3)],
      }),
    );
    let refusals = 0;
    for (let round = 0; round < 2000; round++) {
      const body = random.chance(0.1) ? random.bytes(random.below(40)) : Buffer.concat(sample);
      for (let count = random.between(1, 3); count > 0; count--) {
        body[random.below(body.length)] = random.below(256);
      }
      log.reset();
      disk.replace(name, Buffer.concat(frame([body], salt, LAST + 1, 0)));
      const outcome = await log.open().catch((error: Error) => error);
      if (outcome instanceof Error) {
        expect(outcome).toBeInstanceOf(OperatorError);
        expect(outcome.message).toContain(`${name} has a senseless record`);
        refusals++;
      } else {
        const { stored } = outcome!;
        const indexes = stored.entries.map(({ index }) => index - stored.base.index - 1);
        expect(indexes).toEqual([...indexes.keys()]);
      }
    }
    expect(refusals).toBeGreaterThan(1000);
    expect(refusals).toBeLessThan(2000);
  });

  test("runs of random bytes never change an entry", async () => {
    const log = await filled();
    const { random, disk } = log;
    for (let round = 0; round < 1000; round++) {
      log.reset();
      const name = random.pick(log.segments());
      const bytes = disk.contentOf(name);
      random.bytes(random.between(1, 120)).copy(bytes, random.below(bytes.length));
      disk.replace(name, bytes);
      const outcome = await log.open().catch((error: Error) => error);
      if (outcome instanceof Error) expect(outcome).toBeInstanceOf(OperatorError);
      else {
        const kept = outcome!.stored.entries;
        expect(kept).toEqual(entries(1, kept.length));
        // Only a run that reaches from a record into the last header can hide later records.
        expect(kept.length).toBeGreaterThanOrEqual(LAST - 3);
      }
    }
  });
});

describe("the manifest", () => {
  const copies = ["manifest-a", "manifest-b"];

  test.for(copies)("rot anywhere in %s is repaired, and keeps the newest vote", async (name) => {
    const log = await filled();
    for (let offset = 0; offset < log.files.get(name)!.length; offset++) {
      log.reset();
      log.disk.flipBit(name, offset * 8 + log.random.below(8));
      expect((await log.open())!.stored.ballot).toEqual(ballot);
      expect(log.disk.contentOf(name)).toEqual(log.files.get(name));
      expect(log.logger.lines).toEqual([expect.stringContaining(name)]);
    }
  });

  test.for(copies)("a missing, empty or stale %s is rewritten", async (name) => {
    const log = await filled();
    for (const content of [undefined, Buffer.alloc(0), log.olderManifest]) {
      log.disk.replace(name, content);
      expect((await log.open())!.stored.ballot).toEqual(ballot);
      expect(log.disk.contentOf(name)).toEqual(log.files.get(name));
    }
  });

  test("losing both copies is damage, not a first start", async () => {
    const log = await filled();
    for (const name of copies) log.disk.flipBit(name, 99);
    await log.expectRefusal("both unreadable");
    for (const name of copies) log.disk.replace(name, undefined);
    await log.expectRefusal("both missing");
    for (const name of log.segments().slice(1)) log.disk.replace(name, undefined);
    await log.expectRefusal("both missing");
  });

  test("a newer format is refused and left alone", async () => {
    const log = await filled();
    const newer = log.disk.contentOf("manifest-b");
    newer.writeUInt32LE(2, 4);
    newer.writeUInt32LE(crc32(newer.subarray(4)));
    log.disk.replace("manifest-b", newer);
    await log.expectRefusal("manifest-b has format version 2");
    expect(log.disk.contentOf("manifest-b")).toEqual(newer);
  });
});

describe("a read that the disk fails", () => {
  function openFailing(log: Awaited<ReturnType<typeof filled>>, names: string[], code = "EIO") {
    const folder = log.disk.mount();
    const failure = Object.assign(new Error(`${code}: read`), { code });
    const read = (name: string) =>
      names.includes(name) ? Promise.reject(failure) : folder.read(name);
    return Wal.open({ ...folder, read }, log.logger, log.options);
  }

  test.for(["manifest-a", "manifest-b"])("of %s is made up for by its copy", async (name) => {
    const log = await filled();
    log.disk.replace(name, log.olderManifest);
    expect((await openFailing(log, [name]))!.stored.ballot).toEqual(ballot);
    expect(log.disk.contentOf(name)).toEqual(log.files.get(name));
    expect(log.logger.lines).toEqual([expect.stringContaining(name)]);
  });

  test("of a segment or of both copies is named, and loses nothing if it passes", async () => {
    const log = await filled();
    for (const names of [[log.segments()[1]!], ["manifest-a", "manifest-b"]]) {
      const error = await openFailing(log, names).catch((thrown: Error) => thrown);
      expect(error).toBeInstanceOf(OperatorError);
      expect((error as Error).message).toContain(`${names[0]} (EIO: read); check the disk`);
      expect((await log.open())!.stored).toMatchObject({ ballot, entries: entries(1, LAST) });
    }
  });

  test("for want of permission is no damage", async () => {
    await expect(openFailing(await filled(), ["manifest-a"], "EACCES")).rejects.toThrow(/^EACCES/);
  });
});
