// `mvccpb.KeyValue`, byte for byte as etcd encodes it: HashKV and backups depend on that.
import type { Key } from "./keys.ts";
import { BYTES, NO_BYTES, VARINT, countSize, idSize, nestedSize, tag } from "./protobuf.ts";
import type { FieldReader, FieldWriter } from "./protobuf.ts";

/** All of a `KeyValue` but its value. */
export interface KeyFacts {
  readonly key: Key;
  readonly createRevision: number;
  readonly modRevision: number;
  /** Counts the puts since the key was created. It is 0 in a deletion. */
  readonly version: number;
  readonly lease: bigint;
}

export interface KeyValue extends KeyFacts {
  readonly value: Buffer;
}

export function keyValueSize(facts: KeyFacts, valueLength: number): number {
  return (
    nestedSize(facts.key.length) +
    countSize(facts.createRevision) +
    countSize(facts.modRevision) +
    countSize(facts.version) +
    (valueLength === 0 ? 0 : nestedSize(valueLength)) +
    idSize(facts.lease)
  );
}

export function writeKeyValue(writer: FieldWriter, facts: KeyFacts, value: Buffer): void {
  writer.key(1, facts.key);
  writer.count(2, facts.createRevision).count(3, facts.modRevision).count(4, facts.version);
  if (value.length > 0) writer.bytes(5, value);
  writer.id(6, facts.lease);
}

/** The value is a view of the reader's buffer. */
export function readKeyValue(reader: FieldReader, end: number): KeyValue {
  return read(reader, end, true);
}

export function readKeyFacts(reader: FieldReader, end: number): KeyFacts {
  return read(reader, end, false);
}

function read(reader: FieldReader, end: number, withValue: boolean): KeyValue {
  const kv = { key: "", createRevision: 0, modRevision: 0, version: 0, lease: 0n, value: NO_BYTES };
  while (reader.before(end)) {
    const field = reader.uint32();
    if (field === tag(1, BYTES)) kv.key = reader.key();
    else if (field === tag(2, VARINT)) kv.createRevision = reader.count();
    else if (field === tag(3, VARINT)) kv.modRevision = reader.count();
    else if (field === tag(4, VARINT)) kv.version = reader.count();
    else if (field === tag(5, BYTES) && withValue) kv.value = reader.bytes();
    else if (field === tag(6, VARINT)) kv.lease = reader.id();
    else reader.skipType(field & 7);
  }
  return kv;
}
