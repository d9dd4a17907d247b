// Keys and values, and the checked requests that several suites share.
import assert from "node:assert/strict";
import { createHash, randomBytes, randomInt } from "node:crypto";
import { MiB } from "../src/base/bytes.ts";
import { codecs } from "../src/wire/schema.ts";
import { type Line, type Message, type Request, encode, skim } from "./line.ts";
import { type Sample, inParallel, rate, times } from "./measure.ts";
import type { Site } from "./site.ts";

/** Field numbers, for `skim`. */
export const RANGE = { kvs: 2, count: 4 } as const;
export const TXN = { succeeded: 2, responses: 3 } as const;
const HEADER = 1;

export const TXN_OPS = 128;
const NOISE = randomBytes(16 * MiB);

/** It does not compress. */
export function valueOf(bytes: number): Buffer {
  const start = randomInt(NOISE.length - bytes);
  return NOISE.subarray(start, start + bytes);
}

export const keyAt = (prefix: string, position: number): Buffer =>
  Buffer.from(`${prefix}${String(position).padStart(9, "0")}`);

export const under = (prefix: string): { key: Buffer; rangeEnd: Buffer } => ({
  key: Buffer.from(prefix),
  rangeEnd: Buffer.from(`${prefix}~`),
});

export const putsOf = (prefix: string, count: number, valueBytes = 256): Request[] =>
  times(count, (at) => encode("Put", { key: keyAt(prefix, at), value: valueOf(valueBytes) }));

export const inTurn = <T>(items: readonly T[], turn: number): T => items[turn % items.length]!;

export async function write(line: Line, request: Request): Promise<void> {
  assert.equal(skim(await line.send(request))[HEADER], 1);
}

export async function read(line: Line, request: Request, kvs: number): Promise<void> {
  assert.equal(skim(await line.send(request))[RANGE.kvs], kvs);
}

export async function transact(line: Line, request: Request, operations: number): Promise<void> {
  const fields = skim(await line.send(request));
  assert.ok(fields[TXN.succeeded] === 1 && fields[TXN.responses] === operations);
}

export const revisionOf = async (line: Line): Promise<number> =>
  Number((await line.call("Range", { key: Buffer.from("none") })).header!.revision);

export const countOf = async (line: Line, prefix: string): Promise<number> =>
  Number((await line.call("Range", { ...under(prefix), countOnly: true })).count);

/** Writes the keys from 0 up to `count`. */
export async function fill(
  site: Site,
  prefix: string,
  count: number,
  { valueBytes = 256, lease = 0n } = {},
): Promise<void> {
  await inParallel(8, Math.ceil(count / TXN_OPS), (client, turn) => {
    const first = turn * TXN_OPS;
    const success = times(Math.min(TXN_OPS, count - first), (at) => ({
      requestPut: { key: keyAt(prefix, first + at), value: valueOf(valueBytes), lease },
    }));
    return transact(site.line(client), encode("Txn", { success }), success.length);
  });
}

/** Afterwards, the revision must have moved once for each put. */
export async function putRate(site: Site, clients: number, puts: Request[]): Promise<Sample> {
  let revision = await revisionOf(site.line());
  const sample = await rate(site, clients, (client, turn) => {
    revision++;
    return write(site.line(client), inTurn(puts, turn));
  });
  assert.equal(await revisionOf(site.line()), revision);
  return sample;
}

/** Each range must give `kvs` keys. */
export function readRate(
  site: Site,
  clients: number,
  kvs: number,
  ranges: readonly Message<"Range">[],
): Promise<Sample> {
  const requests = ranges.map((range) => encode("Range", range));
  return rate(site, clients, (client, turn) =>
    read(site.line(client), inTurn(requests, turn), kvs),
  );
}

/** Reads all of a prefix at one revision, and gives the number of keys. */
export async function pageThrough(line: Line, prefix: string, revision: number): Promise<number> {
  const limit = 500;
  for (let seen = 0; ; seen += limit) {
    const page = { ...under(prefix), key: keyAt(prefix, seen), limit, revision };
    const fields = skim(await line.send(encode("Range", page)));
    assert.equal(fields[RANGE.kvs], Math.min(limit, fields[RANGE.count]!));
    if (fields[RANGE.count]! <= limit) return seen + fields[RANGE.kvs]!;
  }
}

/** Streams a backup to `sink`, checks the hash that ends it, and gives its size. */
export async function backUp(line: Line, sink?: (blob: Buffer) => void): Promise<number> {
  const hash = createHash("sha256");
  let last: Buffer = Buffer.alloc(0);
  let bytes = 0;
  await line.send(encode("Snapshot", {}), (message) => {
    const { blob } = codecs.SnapshotResponse.decode(message);
    sink?.(blob);
    bytes += blob.length;
    hash.update(last);
    last = blob;
  });
  assert.deepEqual(last, hash.digest());
  return bytes;
}
