import { partitionPoint } from "../../src/base/search.ts";
import { ALL_KEYS, type History, type Pair, Violation } from "./history.ts";
import { type Keys, withChanges } from "./model.ts";

/**
 * What the cluster says happened at each revision, as told to those who watched all keys. It is
 * only a claim: the checks hold every reply to it, and demand a cause for each of its changes.
 */
export class Ledger {
  readonly lastRevision: number;
  private readonly changes: Pair[][] = [[], []];
  private readonly keys: Keys[] = [[], []];
  /** By revision: when a client first learned of it, or of a later one. */
  private readonly knownAtMs: number[];
  private readonly compactions: { revision: number; startMs: number }[] = [];

  constructor({ operations, watches }: History) {
    for (const { key, end, deliveries } of watches) {
      if (key !== ALL_KEYS.key || end !== ALL_KEYS.end) continue;
      for (const { events } of deliveries) {
        const fresh = events.filter(({ pair }) => this.changes[pair.mod] === undefined);
        for (const { pair } of fresh) (this.changes[pair.mod] ??= []).push(pair);
      }
    }
    this.lastRevision = this.changes.length - 1;
    for (let revision = 2; revision <= this.lastRevision; revision++) {
      const changes = this.changes[revision];
      if (!changes) throw new Violation(`a watch has a gap at revision ${revision}`);
      this.keys.push(withChanges(this.keys[revision - 1]!, changes));
    }

    this.knownAtMs = this.changes.map(() => Infinity);
    for (const { request, reply, startMs, endMs } of operations) {
      if (request.kind === "compact") this.compactions.push({ ...request, startMs });
      if (reply && request.kind !== "hash") this.learn(reply.revision, endMs!);
    }
    for (const { deliveries } of watches) {
      for (const { revision, atMs } of deliveries) this.learn(revision, atMs);
    }
    for (let revision = this.lastRevision; revision > 0; revision--) {
      this.learn(revision - 1, this.knownAt(revision));
    }
  }

  changesAt(revision: number): Keys {
    return this.changes[revision]!;
  }

  keysAt(revision: number): Keys {
    return this.keys[revision]!;
  }

  knownAt(revision: number): number {
    return this.knownAtMs[revision]!;
  }

  /** The latest revision that some client knew of before this time. */
  knownBefore(timeMs: number): number {
    return partitionPoint(this.knownAtMs, (atMs) => atMs < timeMs) - 1;
  }

  /** Whether anyone had asked by then for a compaction at this revision or a later one. */
  mayBeCompacted(revision: number, timeMs: number): boolean {
    return this.compactions.some((each) => each.revision >= revision && each.startMs <= timeMs);
  }

  private learn(revision: number, atMs: number): void {
    if (revision > this.lastRevision) {
      throw new Violation(`a client saw revision ${revision}, but watches never reached it`);
    }
    this.knownAtMs[revision] = Math.min(this.knownAt(revision), atMs);
  }
}
