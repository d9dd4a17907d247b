/**
 * A record is one write to a segment:
 *
 *     salt | number | body size | body CRC | header CRC | body | salt
 *
 * The salt is random, new for each use of a segment file and never shown to a client. So neither a
 * user's value nor the remains of a recycled file can pass for a record, and a search for the salt
 * finds the records that lie beyond damage.
 */
import { crc32 } from "node:zlib";
import { sizeOfAll } from "../base/bytes.ts";
import { packForNow, unpackCopies } from "../base/packing.ts";
import {
  asCount,
  asList,
  malformed,
  packCheckpoint,
  packConfiguration,
  unpackCheckpoint,
  unpackConfiguration,
} from "../raft/codec.ts";
import type { Entry, LogWrite } from "../raft/types.ts";

export const SALT_BYTES = 8;
const NUMBER_AT = 8;
const NUMBER_BYTES = 6;
const BODY_SIZE_AT = 14;
const BODY_CRC_AT = 18;
const HEADER_CRC_AT = 22;
const HEADER_BYTES = 26;
export const FRAME_BYTES = HEADER_BYTES + SALT_BYTES;

/** What a record holds. The ballot goes to the manifest. */
export type Change = Omit<LogWrite, "ballot">;

export function frame(body: Buffer[], salt: Buffer, number: number, offset: number): Buffer[] {
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  header.set(salt);
  header.writeUIntLE(number, NUMBER_AT, NUMBER_BYTES);
  header.writeUInt32LE(sizeOfAll(body), BODY_SIZE_AT);
  header.writeUInt32LE(checksum(body), BODY_CRC_AT);
  header.writeUInt32LE(headerChecksum(header, offset), HEADER_CRC_AT);
  return [header, ...body, salt];
}

/** The number in the header at `offset`, if that header is intact. The body may not be. */
export function numberAt(segment: Buffer, salt: Buffer, offset: number): number | undefined {
  const header = segment.subarray(offset, offset + HEADER_BYTES);
  const intact =
    header.length === HEADER_BYTES &&
    salt.equals(header.subarray(0, SALT_BYTES)) &&
    header.readUInt32LE(HEADER_CRC_AT) === headerChecksum(header, offset);
  return intact ? header.readUIntLE(NUMBER_AT, NUMBER_BYTES) : undefined;
}

/** The body that follows the intact header at `offset`, if all of it is intact too. */
export function bodyAt(segment: Buffer, salt: Buffer, offset: number): Buffer | undefined {
  const start = offset + HEADER_BYTES;
  const end = start + segment.readUInt32LE(offset + BODY_SIZE_AT);
  if (!salt.equals(segment.subarray(end, end + SALT_BYTES))) return undefined;
  const body = segment.subarray(start, end);
  return checksum([body]) === segment.readUInt32LE(offset + BODY_CRC_AT) ? body : undefined;
}

/** Seeded with the offset, so that a copy of a record is valid nowhere else. */
function headerChecksum(header: Buffer, offset: number): number {
  return crc32(header.subarray(0, HEADER_CRC_AT), offset >>> 0);
}

function checksum(chunks: readonly Buffer[]): number {
  // zlib takes an empty buffer with no memory behind it as a request to start again.
  return chunks.reduce((crc, chunk) => (chunk.length > 0 ? crc32(chunk, crc) : crc), 0);
}

/** A summary of the change, then the entries' own buffers: their data is never copied. */
export function encodeChange({ restartAt, entries, commitIndex }: Change): Buffer[] {
  const summary = packForNow([
    commitIndex,
    restartAt ? packCheckpoint(restartAt) : null,
    entries[0]?.index ?? 0,
    entries.map(({ term, data, configuration }) => [
      term,
      data.length,
      configuration ? packConfiguration(configuration) : null,
    ]),
  ]);
  const head = Buffer.allocUnsafe(4 + summary.length);
  summary.copy(head, head.writeUInt32LE(summary.length));
  return [head, ...entries.map((entry) => entry.data)];
}

export function decodeChange(body: Buffer): Change {
  let end = 4 + body.readUInt32LE(0);
  const [commitIndex, restartAt, firstIndex, rows] = asList(unpackCopies(body.subarray(4, end)));
  const entries = asList(rows).map((row, position): Entry => {
    const [term, size, configuration] = asList(row);
    const data = body.subarray(end, (end += asCount(size)));
    const entry = { index: asCount(firstIndex) + position, term: asCount(term), data };
    if (configuration === null) return entry;
    return { ...entry, configuration: unpackConfiguration(configuration) };
  });
  if (end !== body.length) throw malformed("sizes that add up to the record's");
  return {
    restartAt: restartAt === null ? undefined : unpackCheckpoint(restartAt),
    entries,
    commitIndex: asCount(commitIndex),
  };
}
