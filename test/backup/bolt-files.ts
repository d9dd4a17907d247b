import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import type { BoltRecord } from "../../src/backup/bolt-pages.ts";
import { BoltReader, type ReadOptions } from "../../src/backup/bolt-reader.ts";
import { type Chunk, listed, writeBolt } from "../../src/backup/bolt-writer.ts";

export type Buckets = Record<string, BoltRecord[]>;

/** A folder that lasts as long as the test file. */
export function scratchFolder(): string {
  const path = mkdtempSync(join(tmpdir(), "quorate-bolt-"));
  afterAll(() => rmSync(path, { recursive: true }));
  return path;
}

export function save(path: string, buckets: Buckets) {
  const sources = new Map(Object.entries(buckets).map(([name, all]) => [name, listed(all)]));
  // Nodes of one page make deep trees of little data.
  const chunks = [...chunksOf(writeBolt(sources, 4096))];
  writeFileSync(path, Buffer.concat(chunks.map(({ bytes }) => bytes)));
  return chunks[0]!.bytes.length + chunks[0]!.remainingBytes;
}

export function* chunksOf(steps: Iterable<Chunk | void>) {
  for (const chunk of steps) if (chunk) yield { ...chunk, bytes: Buffer.from(chunk.bytes) };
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
