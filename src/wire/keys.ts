/**
 * A key's bytes as a latin1 string, one character for each byte. Such strings are small, serve as
 * map keys, and compare with `<` exactly as the bytes do.
 */
export type Key = string;

/** From `start` up to but excluding `end`. With no `end`, the key `start` alone. */
export interface KeyRange {
  readonly start: Key;
  readonly end: Key | undefined;
}

/** Sorts after every key, because no byte has this value. */
export const AFTER_ALL_KEYS: Key = "\u0100";

export const toKey = (bytes: Buffer): Key => bytes.toString("latin1");
export const keyBytes = (key: Key): Buffer => Buffer.from(key, "latin1");
export const compareKeys = (a: Key, b: Key): number => (a < b ? -1 : a > b ? 1 : 0);

/** Reads etcd's `range_end`: empty means one key, and a zero byte means no upper bound. */
export function rangeEnd(wireEnd: Key): Key | undefined {
  if (wireEnd === "") return undefined;
  return wireEnd === "\0" ? AFTER_ALL_KEYS : wireEnd;
}

export function toRange(key: Buffer, wireEnd: Buffer): KeyRange {
  return { start: toKey(key), end: rangeEnd(toKey(wireEnd)) };
}

/** A watch may leave its key out, which stands for the least one. */
export function watchedRange(fields: { key: Buffer; rangeEnd: Buffer }): KeyRange {
  return toRange(fields.key.length > 0 ? fields.key : Buffer.of(0), fields.rangeEnd);
}

/** The `key` and `range_end` fields that name this range. */
export function rangeFields({ start, end }: KeyRange): { key: Buffer; rangeEnd: Buffer } {
  return { key: keyBytes(start), rangeEnd: keyBytes(end === AFTER_ALL_KEYS ? "\0" : (end ?? "")) };
}

/** Every key that begins with `prefix`. */
export function prefixRange(prefix: Key): KeyRange {
  let last = prefix.length - 1;
  while (last >= 0 && prefix[last] === "\xff") last--;
  if (last < 0) return { start: prefix || "\0", end: AFTER_ALL_KEYS };
  const end = prefix.slice(0, last) + String.fromCharCode(prefix.charCodeAt(last) + 1);
  return { start: prefix, end };
}

/** The keys that stand in line for a lock or an election of this name. */
export const keysUnder = (name: Buffer): KeyRange => prefixRange(`${toKey(name)}/`);

/** The first key past the range. */
export function endOf({ start, end }: KeyRange): Key {
  return end ?? `${start}\0`;
}

export function contains({ start, end }: KeyRange, key: Key): boolean {
  return end === undefined ? key === start : key >= start && key < end;
}
