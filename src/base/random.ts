/** In [0, 1). Passed in, so that a simulation can seed it. */
export type Random = () => number;

/** Positive and below 2^62, so that it can be counted up from and still fit an int64. */
export function randomId(random: Random): bigint {
  const half = (): bigint => BigInt(Math.floor(random() * 2 ** 31));
  return (half() << 31n) + half() || 1n;
}
