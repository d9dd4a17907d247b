import { mkdtempSync, rmSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import type { BoltRecord } from "../../src/backup/bolt-pages.ts";
import { BoltReader, type ReadOptions } from "../../src/backup/bolt-reader.ts";
import { writeBolt } from "../../src/backup/bolt-writer.ts";

export type Buckets = Record<string, BoltRecord[]>;

/** A folder that lasts as long as the test file. */
export function scratchFolder(): string {
  const path = mkdtempSync(join(tmpdir(), "quorate-bolt-"));
  afterAll(() => rmSync(path, { recursive: true }));
  return path;
}

export async function save(path: string, buckets: Buckets) {
  const sources = Object.entries(buckets).map(([name, all]) => ({
    name,
    *records() {
      for (let start = 0; start < all.length; start += 37) yield all.slice(start, start + 37);
    },
  }));
  // Nodes of one page make deep trees of little data.
  const { chunks, sizeBytes } = await writeBolt(sources, 4096);
  await writeFile(path, chunks);
  return sizeBytes;
}

export async function load(path: string, options?: ReadOptions): Promise<Buckets> {
  const reader = await BoltReader.open(path, options);
  try {
    const buckets: Buckets = {};
    for (const name of reader.buckets) {
      buckets[name] = [];
      for await (const batch of reader.records(name)) buckets[name].push(...batch);
    }
    return buckets;
  } finally {
    await reader.close();
  }
}
