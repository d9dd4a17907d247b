import type { Work } from "../base/work.ts";
import { SLICE } from "../mvcc/store.ts";
import type { Store } from "../mvcc/store.ts";
import type { Version } from "../mvcc/version.ts";
import type { Key } from "../wire/keys.ts";
import { Batch } from "./batch.ts";
import type { ChangeReader } from "./batch.ts";
import type { Group } from "./groups.ts";

/** As in etcd, a response holds no more revisions than this. */
export const STRETCH_REVISIONS = 1000;
/** A stretch takes no further revision after this many changes and matches, to bound its memory. */
const STRETCH_EFFORT = 32 * SLICE;

/** A run of whole revisions, sorted out among the groups that watch them. */
export interface Stretch {
  readonly lastRevision: number;
  readonly batches: ReadonlyMap<Group, Batch<Version>>;
}

/** What a store can show now, kept readable through later compactions until `release`. */
export class History implements ChangeReader<Version> {
  readonly store: Store;
  readonly compactRevision: number;
  readonly release: () => void;

  constructor(store: Store) {
    this.store = store;
    this.compactRevision = store.compactRevision;
    this.release = store.pin();
  }

  /** Reads one stretch that begins at `from` and ends at `until` or sooner. */
  *read(from: number, until: number, watching: (key: Key) => readonly Group[]): Work<Stretch> {
    let lastRevision = Math.min(until, from + STRETCH_REVISIONS - 1);
    const found = new Map<Group, Version[]>();
    let effort = 0;
    let sliceEnd = SLICE;
    for (const version of this.store.timeline.from(from)) {
      if (version.modRevision > lastRevision) break;
      for (const group of watching(version.key)) {
        const changes = found.get(group);
        if (changes === undefined) found.set(group, [version]);
        else changes.push(version);
        effort++;
      }
      if (++effort < sliceEnd) continue;
      if (effort >= STRETCH_EFFORT) lastRevision = version.modRevision;
      sliceEnd = effort + SLICE;
      yield;
    }
    const batches = new Map<Group, Batch<Version>>();
    for (const [group, changes] of found) {
      if (batches.set(group, new Batch(changes, lastRevision, this)).size % SLICE === 0) yield;
    }
    return { lastRevision, batches };
  }

  previous({ key, modRevision, version }: Version): Version | undefined {
    const isCreation = version === 1;
    if (isCreation || modRevision <= this.compactRevision) return undefined;
    return this.store.index.at(key, modRevision - 1);
  }

  copy(version: Version, target: Buffer, position: number): void {
    this.store.copyEncoded(this.store.rows.of(version), target, position);
  }
}
