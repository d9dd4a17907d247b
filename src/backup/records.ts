// What etcd keeps in the buckets of its database. bolt-pages.ts explains the container, save.ts
// fills it from a member, and snapshot-file.ts and restore.ts go the other way.
import { DELETION_MARK, REVISION_BYTES, SEPARATOR } from "../mvcc/etcd-records.ts";
import type { AlarmMember } from "../wire/messages.ts";
import { readKeyValue } from "../wire/key-value.ts";
import type { KeyValue } from "../wire/key-value.ts";
import { FieldReader, FieldWriter, NO_BYTES } from "../wire/protobuf.ts";
import { VARINT, countSize, idSize, tag } from "../wire/protobuf.ts";
import { MalformedError } from "./bolt-pages.ts";
import type { BoltRecord } from "./bolt-pages.ts";

export const Bucket = {
  history: "key",
  meta: "meta",
  leases: "lease",
  auth: "auth",
  users: "authUsers",
  roles: "authRoles",
  alarms: "alarm",
} as const;

/** A restore makes a new cluster, so these stay empty. A version in them could turn etcd away. */
export const MEMBERSHIP_BUCKETS: readonly string[] = ["cluster", "members", "members_removed"];

/** Revisions are written in 48 bits. Half of that leaves room for a lifetime of writes. */
export const MAX_REVISION: number = 2 ** 47;

export interface Change {
  readonly revision: number;
  readonly sub: number;
  /** Undefined in the placeholder that etcd's `--bump-revision` leaves. */
  readonly kv: KeyValue | undefined;
}

export function decodeChange({ key, value }: BoltRecord): Change {
  const isDeletion = key.length === REVISION_BYTES + 1 && key[REVISION_BYTES] === DELETION_MARK;
  const revision = decodeRevision(isDeletion ? key.subarray(0, REVISION_BYTES) : key);
  if (key.readUInt32BE(9) !== 0) throw new MalformedError("a revision has too many changes");
  const sub = key.readUInt32BE(13);
  if (value.length === 0 && !isDeletion) return { revision, sub, kv: undefined };
  const kv = readKeyValue(new FieldReader(value), value.length);
  if (kv.key === "" || !(isDeletion || isPutAt(revision, kv))) {
    throw new MalformedError(`the record at revision ${revision} is no put or deletion`);
  }
  if (!isDeletion) return { revision, sub, kv };
  const nothing = { createRevision: 0, version: 0, lease: 0n, value: NO_BYTES };
  return { revision, sub, kv: { key: kv.key, modRevision: revision, ...nothing } };
}

function isPutAt(revision: number, { createRevision, modRevision, version }: KeyValue): boolean {
  const isCreated = createRevision > 0 && createRevision <= revision;
  return modRevision === revision && isCreated && version > 0 && version <= MAX_REVISION;
}

export function encodeRevision(revision: number): Buffer {
  return Buffer.concat([encodeInteger(revision), Buffer.of(SEPARATOR), encodeInteger(0)]);
}

export function decodeRevision(bytes: Buffer): number {
  if (bytes.length !== REVISION_BYTES || bytes[8] !== SEPARATOR) {
    throw new MalformedError("a revision is not in etcd's form");
  }
  return decodeInteger(bytes);
}

export function encodeInteger(value: number | bigint): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigInt64BE(BigInt(value));
  return bytes;
}

export function decodeInteger(bytes: Buffer): number {
  const value = bytes.readUInt32BE(0) * 2 ** 32 + bytes.readUInt32BE(4);
  if (value > MAX_REVISION) throw new MalformedError(`a revision is above ${MAX_REVISION}`);
  return value;
}

export interface SavedLease {
  readonly id: bigint;
  readonly ttlSeconds: number;
  readonly remainingSeconds: number;
}

// Unless checkpoints are turned on, etcd never clears its field for the remaining TTL. Each renewal
// would then give only that much, and locks would lapse early. So we write a field that it skips.
const LEASE = { id: 1, ttl: 2, theirRemaining: 3, remaining: 15 };

export function encodeLease({ id, ttlSeconds, remainingSeconds }: SavedLease): BoltRecord {
  const size = idSize(id) + countSize(ttlSeconds) + countSize(remainingSeconds);
  const writer = new FieldWriter(Buffer.allocUnsafe(size));
  writer.id(LEASE.id, id).count(LEASE.ttl, ttlSeconds).count(LEASE.remaining, remainingSeconds);
  return { key: encodeInteger(id), value: writer.buffer };
}

export function decodeLease({ value }: BoltRecord): SavedLease {
  const reader = new FieldReader(value);
  let [id, ttlSeconds, remainingSeconds] = [0n, 0, 0];
  while (reader.before(value.length)) {
    const field = reader.uint32();
    if (field === tag(LEASE.id, VARINT)) id = reader.id();
    else if (field === tag(LEASE.ttl, VARINT)) ttlSeconds = reader.count();
    else if (field === tag(LEASE.remaining, VARINT)) remainingSeconds = reader.count();
    else if (field === tag(LEASE.theirRemaining, VARINT)) remainingSeconds = reader.count();
    else reader.skipType(field & 7);
  }
  if (id === 0n || ttlSeconds <= 0 || !Number.isSafeInteger(ttlSeconds * 1000)) {
    throw new MalformedError("a lease has no ID or no valid TTL");
  }
  return { id, ttlSeconds, remainingSeconds: remainingSeconds > 0 ? remainingSeconds : ttlSeconds };
}

/** etcd disarms an alarm by encoding it again, so this must be its very bytes: no zero fields. */
export function encodeAlarm({ memberID, alarm }: AlarmMember): BoltRecord {
  const writer = new FieldWriter(Buffer.allocUnsafe(idSize(memberID) + idSize(BigInt(alarm))));
  return { key: writer.id(1, memberID).id(2, BigInt(alarm)).buffer, value: NO_BYTES };
}
