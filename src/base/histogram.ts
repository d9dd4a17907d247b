/** Counts durations for a Prometheus histogram. Each bucket reaches twice as far as the last. */
export class Histogram {
  readonly boundsSeconds: readonly number[];
  /** One for each bound, and a last one for anything longer. */
  readonly counts: number[];
  sumSeconds = 0;

  /** The defaults are the buckets of etcd's disk histograms: 1 ms to 8 s. */
  constructor(firstBoundSeconds = 0.001, buckets = 14) {
    this.boundsSeconds = Array.from({ length: buckets }, (_, i) => firstBoundSeconds * 2 ** i);
    this.counts = Array.from({ length: buckets + 1 }, () => 0);
  }

  observe(durationMs: number): void {
    const seconds = durationMs / 1000;
    let bucket = 0;
    while (seconds > (this.boundsSeconds[bucket] ?? Infinity)) bucket++;
    this.counts[bucket] = (this.counts[bucket] ?? 0) + 1;
    this.sumSeconds += seconds;
  }
}
