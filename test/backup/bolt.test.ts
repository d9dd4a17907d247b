import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { gzipSync } from "node:zlib";
import { beforeAll, describe, expect, test } from "vitest";
import { decodeMeta, decodeNode, encodeMeta, type Node } from "../../src/backup/bolt-pages.ts";
import { MAX_NODE_BYTES, decodeHeader } from "../../src/backup/bolt-pages.ts";
import { BoltReader } from "../../src/backup/bolt-reader.ts";
import { listed, writeBolt } from "../../src/backup/bolt-writer.ts";
import { OperatorError } from "../../src/base/operator-error.ts";
import { Random } from "../support/random.ts";
import { chunksOf, load, save, scratchFolder } from "./bolt-files.ts";

const PAGE = 4096;
const folder = scratchFolder();
const path = join(folder, "snapshot.db");

function records(count: number, keyBytes = () => 8, valueBytes = () => 100) {
  return Array.from({ length: count }, (_, index) => ({
    key: Buffer.from(String(index).padStart(8, "0").padEnd(keyBytes(), "k")),
    value: Buffer.alloc(valueBytes(), index),
  }));
}

function nodesOf(file: Buffer): Node[] {
  const nodes: Node[] = [];
  for (let page = 2; (page + 1) * PAGE < file.length; page += nodes.at(-1)!.pageCount) {
    nodes.push(decodeNode(file.subarray(page * PAGE)));
  }
  return nodes;
}

describe("writing", () => {
  test("trees of any shape read back, and every branch has two children", async () => {
    for (let seed = 0; seed < 60; seed++) {
      const random = new Random(seed);
      const upTo = (limit: number) => () => random.below(limit);
      const bucket = () =>
        records(
          random.below(random.pick([1, 6, 300])),
          upTo(random.pick([9, 2000, 9000])),
          upTo(random.pick([1, 300, 9000])),
        );
      const buckets = { meta: bucket(), key: bucket(), authUsers: bucket() };
      const sizeBytes = save(path, buckets);
      const file = readFileSync(path);
      expect(file.length).toBe(sizeBytes);
      const read = await load(path);
      expect(Object.keys(read)).toEqual(["authUsers", "key", "meta"]);
      expect(isDeepStrictEqual(read, buckets), `seed ${seed}`).toBe(true);
      const lone = nodesOf(file).filter((node) => !node.isLeaf && node.elements.length < 2);
      expect(lone).toEqual([]);
    }
  });

  test("it reads each value once, no faster than its chunks are taken", async () => {
    const all = records(40, undefined, () => 700_000);
    let [taken, sent] = [0, 0];
    const counted = { ...listed(all), writeValue: (at, to) => (taken++, to.raw(all[at]!.value)) };
    const parts: Buffer[] = [];
    for (const { bytes } of chunksOf(writeBolt(new Map([["key", counted]])))) {
      expect(bytes.length).toBeLessThanOrEqual(1 << 20);
      parts.push(bytes);
      sent += bytes.length;
      expect(taken).toBeLessThanOrEqual(sent / 700_000 + 4);
    }
    expect(taken).toBe(all.length);
    await writeFile(path, parts);
    expect(isDeepStrictEqual(await load(path), { key: all })).toBe(true);
  });

  // The values are only skipped over, so their memory is never touched.
  test.for([400 * 2 ** 20, 2 ** 30 + 99])("values of %i bytes fit the reader's limit", (size) => {
    const huge = {
      ...listed(records(3)),
      valueBytes: () => size,
      writeValue: (_, to) => void (to.position += size),
    };
    const [, leaf] = chunksOf(writeBolt(new Map([["key", huge]])));
    expect(decodeHeader(leaf!.bytes).pageCount * PAGE).toBeLessThanOrEqual(MAX_NODE_BYTES);
  });

  test("a source that is unsorted or outgrows its sizes is a bug", () => {
    // Some of these repeats fall between two leaves.
    for (let at = 1; at < 80; at++) {
      const key = records(80);
      key[at] = key[at - 1]!;
      expect(() => save(path, { key })).toThrow("keys ascend");
    }
    const steps = writeBolt(new Map([["key", { ...listed(records(99)), valueBytes: () => 0 }]]));
    expect(() => [...steps]).toThrow(/out of bounds|the sizes that they gave/);
  });
});

describe("reading", () => {
  const buckets = { key: records(200), lease: [], meta: records(2, undefined, () => 5000) };
  let good: Buffer;
  let branch: number;
  let root: number;

  beforeAll(() => {
    save(path, buckets);
    good = readFileSync(path);
    branch = nodesOf(good).find((node) => !node.isLeaf)!.page;
    root = decodeMeta(good)!.root;
  });

  /** Changes the database and gives it a matching hash, as a faulty writer would. */
  function rewrite(edit: (database: Buffer) => unknown) {
    const database = Buffer.from(good.subarray(0, -32));
    edit(database);
    rmSync(path); // Replacing the content in place makes ext4 flush it, which is slow.
    writeFileSync(path, Buffer.concat([database, createHash("sha256").update(database).digest()]));
  }

  async function expectRefusal(cause: string, file = path) {
    const error = await load(file).catch((thrown: unknown) => thrown);
    expect(error).toBeInstanceOf(OperatorError);
    expect((error as Error).message).toContain(file);
    expect((error as Error).message).toContain(cause);
  }

  test("a large bucket comes in bounded batches, and a missing one is empty", async () => {
    save(path, { key: records(30_000) });
    const progress: number[] = [];
    const onProgress = (done: number, total: number) => progress.push(done / total);
    const reader = await BoltReader.open(path, { onProgress });
    const lengths: number[] = [];
    for await (const batch of reader.records("key")) lengths.push(batch.length);
    expect((await reader.records("lease").next()).done).toBe(true);
    await reader.close();
    expect(lengths.reduce((sum, length) => sum + length)).toBe(30_000);
    expect(Math.max(...lengths)).toBeLessThan(3000);
    expect(progress.at(-1)).toBe(1);
    expect(reader.sha256).toEqual(readFileSync(path).subarray(-32));
  });

  test("a path that is no snapshot is refused", async () => {
    await expectRefusal("ENOENT", join(folder, "absent"));
    await expectRefusal("not a regular file", folder);
    // Opening a pipe would wait for a writer, where no signal is heeded.
    execFileSync("mkfifo", [join(folder, "pipe")]);
    await expectRefusal("not a regular file", join(folder, "pipe"));
    writeFileSync(path, gzipSync(good));
    await expectRefusal("if it is compressed, unpack it");
    for (const content of ["", "text\n".repeat(9000)]) {
      writeFileSync(path, content);
      await expectRefusal("not an etcd snapshot");
    }
  });

  test("a cut or altered file is refused", async () => {
    for (const length of [100, PAGE + 32, 5 * PAGE, good.length - 33, good.length - 1]) {
      writeFileSync(path, good.subarray(0, length));
      await expectRefusal("cut short");
    }
    for (const offset of [20, 3 * PAGE - 200, good.length - 1]) {
      writeFileSync(path, Buffer.from(good).fill(good[offset]! ^ 1, offset, offset + 1));
      await expectRefusal("SHA-256 does not match");
    }
  });

  test("a missing or wrong hash passes only when the check is skipped", async () => {
    for (const trailer of [Buffer.alloc(32), Buffer.alloc(0)]) {
      writeFileSync(path, Buffer.concat([good.subarray(0, -32), trailer]));
      expect(await load(path, { skipHashCheck: true })).toEqual(buckets);
    }
    await expectRefusal("--skip-hash-check");
  });

  test.for([0, 1])("meta page %i is passed over if it is older or invalid", async (page) => {
    const meta = decodeMeta(good)!;
    rewrite((file) => {
      file.set(encodeMeta(page, { ...meta, root: 2, transaction: 6n }), page * PAGE);
      file.set(encodeMeta(1 - page, { ...meta, transaction: 7n }), (1 - page) * PAGE);
    });
    expect(await load(path)).toEqual(buckets);
    rewrite((file) => file.fill(9, page * PAGE + 32, page * PAGE + 72));
    expect(await load(path)).toEqual(buckets);
  });

  test("each kind of malformed tree is named", async () => {
    const firstChild = branch * PAGE + 24;
    const leaf = 2 * PAGE;
    const cases: [cause: string, offset: number, value: number][] = [
      [`page ${branch} twice`, firstChild, branch],
      ["page 3 twice", firstChild, 3],
      ["page 999, outside", firstChild, 999],
      ["page 1, outside", firstChild, 1],
      ["is empty", branch * PAGE + 10, 0],
      ["another's number", leaf, 5],
      ["neither a branch nor a leaf", leaf + 8, 16],
      ["too many elements", leaf + 10, 999],
      ["over 1025 MiB", leaf + 14, 999],
      ["one bucket holds another", leaf + 16, 1],
      ["overlap", leaf + 20, 0],
      ["out of order", leaf + 24, 0],
      ["runs past the end", leaf + 28, 9999],
      ["outside all buckets", root * PAGE + 16, 0],
      ["bucket has no header", root * PAGE + 28, 3],
    ];
    for (const [cause, offset, value] of cases) {
      rewrite((file) => file.writeUInt16LE(value, offset));
      await expectRefusal(cause);
    }
  });

  test("random damage under a matching hash is refused, or reads as sorted records", async () => {
    const random = new Random(1);
    let refusals = 0;
    for (let round = 0; round < 1000; round++) {
      rewrite((file) => {
        for (let count = random.between(1, 3); count > 0; count--) {
          const page = random.pick([root, branch, random.below(root)]);
          file[page * PAGE + random.below(130)] = random.below(random.pick([1, 16, 256]));
        }
      });
      const outcome = await load(path).catch((error: Error) => error);
      if (outcome instanceof Error) {
        expect(outcome).toBeInstanceOf(OperatorError);
        refusals++;
        continue;
      }
      for (const all of Object.values(outcome)) {
        expect(all.slice(1).every(({ key }, index) => key.compare(all[index]!.key) > 0)).toBe(true);
      }
    }
    expect(refusals).toBeGreaterThan(300);
    expect(refusals).toBeLessThan(1000);
  });
});
