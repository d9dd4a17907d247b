// The plain values that the client takes and gives, and their forms on the wire.
import { AFTER_ALL_KEYS, prefixRange, rangeFields, toKey } from "../wire/keys.ts";
import type { Key, KeyRange } from "../wire/keys.ts";
import type * as wire from "../wire/messages.ts";

/** Text is stored as UTF-8. */
export type Bytes = string | Uint8Array;

/** One key, all keys with a prefix, or those from one key up to, but excluding, another. */
export type Keys =
  | { readonly key: Bytes; readonly prefix?: never; readonly from?: never; readonly to?: never }
  | { readonly prefix: Bytes; readonly key?: never; readonly from?: never; readonly to?: never }
  | { readonly from: Bytes; readonly to?: Bytes; readonly key?: never; readonly prefix?: never };

export interface Header {
  readonly clusterId: bigint;
  readonly memberId: bigint;
  /** The store's revision when it answered. After a write, that is the write's. */
  readonly revision: number;
  readonly raftTerm: number;
}

export interface KeyValue {
  readonly key: Buffer;
  readonly value: Buffer;
  readonly createRevision: number;
  readonly modRevision: number;
  /** Counts the puts since the key was created. */
  readonly version: number;
  /** `0n` for none. */
  readonly lease: bigint;
}

export function toBuffer(bytes: Bytes, what: string): Buffer {
  if (typeof bytes === "string") return Buffer.from(bytes);
  if (!(bytes instanceof Uint8Array)) throw new TypeError(`${what} must be a string or bytes`);
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

export const keyOf = (bytes: Bytes, what = "key"): Key => toKey(toBuffer(bytes, what));

export function rangeOf(keys: Bytes | Keys): KeyRange {
  if (typeof keys !== "object" || keys instanceof Uint8Array) return rangeOf({ key: keys });
  const { key, prefix, from, to } = keys;
  if ([key, prefix, from].filter((given) => given !== undefined).length !== 1) {
    throw new TypeError("give exactly one of key, prefix and from");
  }
  // Were it ignored, a delete would take more of a prefix than was meant.
  if (to !== undefined && from === undefined) throw new TypeError("to goes only with from");
  if (key !== undefined) return { start: keyOf(key), end: undefined };
  if (prefix !== undefined) return prefixRange(keyOf(prefix, "prefix"));
  const end = to === undefined ? AFTER_ALL_KEYS : keyOf(to, "to");
  // On the wire, these two would mean one key and all keys.
  if (end === "" || end === "\0") throw new RangeError("no key comes before this value of to");
  return { start: keyOf(from, "from") || "\0", end };
}

/** etcd reads an empty `range_end` that is present on the wire as "to the last key". */
export function fieldsOf(range: KeyRange): { key: Buffer; rangeEnd?: Buffer } {
  const fields = rangeFields(range);
  return range.end === undefined ? { key: fields.key } : fields;
}

/** The encoder would turn NaN or a fraction into some other number, and 0 often means "any". */
export function whole(value: number | undefined, what: string): number | undefined {
  if (value === undefined || (Number.isSafeInteger(value) && value >= 0)) return value;
  throw new RangeError(`${what} must be a whole number, 0 or more`);
}

export function headerOf(header: wire.ResponseHeader | null): Header {
  const { clusterId = 0n, memberId = 0n, revision = 0n, raftTerm = 0n } = header ?? {};
  return { clusterId, memberId, revision: Number(revision), raftTerm: Number(raftTerm) };
}

export function keyValueOf(kv: wire.KeyValue): KeyValue {
  return {
    key: kv.key,
    value: kv.value,
    createRevision: Number(kv.createRevision),
    modRevision: Number(kv.modRevision),
    version: Number(kv.version),
    lease: kv.lease,
  };
}
