/** How much history automatic compaction keeps. */
export type CompactionPolicy =
  | { readonly mode: "periodic"; readonly retentionMs: number }
  | { readonly mode: "revision"; readonly revisions: number };

const MINUTE_MS = 60_000;
const REVISION_INTERVAL_MS = 5 * MINUTE_MS;
const LONGEST_INTERVAL_MS = 60 * MINUTE_MS;
const SAMPLES_PER_INTERVAL = 10;

/**
 * Decides when to compact, and to where, on etcd's schedule. Every member keeps one, so that a new
 * leader already knows the past. It never learns the outcome: a failure costs just that one round.
 */
export class Compactor {
  readonly #policy: CompactionPolicy;
  readonly #intervalMs: number;
  readonly #samples: { readonly atMs: number; readonly revision: number }[] = [];
  #dueMs: number;

  constructor(policy: CompactionPolicy, nowMs: number) {
    this.#policy = policy;
    this.#intervalMs =
      policy.mode === "revision"
        ? REVISION_INTERVAL_MS
        : Math.min(policy.retentionMs, LONGEST_INTERVAL_MS);
    this.#dueMs = nowMs + this.#intervalMs;
  }

  /** Call it often. It gives a revision whenever a compaction is due. */
  observe(nowMs: number, revision: number): number | undefined {
    const policy = this.#policy;
    const sinceSampleMs = nowMs - (this.#samples.at(-1)?.atMs ?? -Infinity);
    if (policy.mode === "periodic" && sinceSampleMs >= this.#intervalMs / SAMPLES_PER_INTERVAL) {
      this.#samples.push({ atMs: nowMs, revision });
    }
    if (nowMs < this.#dueMs) return undefined;
    const target =
      policy.mode === "revision"
        ? revision - policy.revisions
        : this.#takeRevisionAt(nowMs - policy.retentionMs);
    if (target === undefined) return undefined;
    this.#dueMs = nowMs + this.#intervalMs;
    return target > 0 ? target : undefined;
  }

  #takeRevisionAt(timeMs: number): number | undefined {
    const older = this.#samples.findLastIndex(({ atMs }) => atMs <= timeMs) + 1;
    return this.#samples.splice(0, older).at(-1)?.revision;
  }
}
