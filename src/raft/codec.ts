/**
 * Raft's values as compact arrays, ready for msgpackr. Whatever is unpacked comes from a disk or a
 * peer, so every field is checked, and junk gets a plain `Error`.
 */
import type { Checkpoint, Configuration, MemberId } from "./types.ts";

export function packConfiguration({ voters, learners, context }: Configuration): unknown[] {
  return [voters, learners, context];
}

export function unpackConfiguration(fields: unknown): Configuration {
  const [voters, learners, context] = asList(fields);
  return { voters: asMembers(voters), learners: asMembers(learners), context: asBytes(context) };
}

export function packCheckpoint({ index, term, configuration }: Checkpoint): unknown[] {
  return [index, term, packConfiguration(configuration)];
}

export function unpackCheckpoint(fields: unknown): Checkpoint {
  const [index, term, configuration] = asList(fields);
  return {
    index: asCount(index),
    term: asCount(term),
    configuration: unpackConfiguration(configuration),
  };
}

export function asList(value: unknown): readonly unknown[] {
  if (!Array.isArray(value)) throw malformed("a list");
  return value as unknown[];
}

export function asCount(value: unknown): number {
  if (typeof value !== "number" || !Number.isSafeInteger(value) || value < 0) {
    throw malformed("a whole number");
  }
  return value;
}

export function asId(value: unknown): bigint {
  if (typeof value !== "bigint" || value !== BigInt.asUintN(64, value)) throw malformed("an ID");
  return value;
}

export function asFlag(value: unknown): boolean {
  if (typeof value !== "boolean") throw malformed("true or false");
  return value;
}

export function asText(value: unknown): string {
  if (typeof value !== "string") throw malformed("text");
  return value;
}

export function asBytes(value: unknown): Buffer {
  if (!Buffer.isBuffer(value)) throw malformed("bytes");
  return value;
}

export function malformed(expected: string): Error {
  return new Error(`malformed Raft data: expected ${expected}`);
}

function asMembers(value: unknown): MemberId[] {
  const members = asList(value).map(asId);
  if (new Set(members).size < members.length) throw malformed("distinct members");
  return members;
}
