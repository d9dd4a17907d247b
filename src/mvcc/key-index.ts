import { partitionPoint } from "../base/search.ts";
import { endOf } from "../wire/keys.ts";
import type { Key, KeyRange } from "../wire/keys.ts";
import { RankedTree } from "./ranked-tree.ts";
import type { Version } from "./version.ts";

/** A key's versions, oldest first. Most keys have just one, and are spared the list. */
type History = Version | Version[];

const latestOf = (history: History): Version =>
  Array.isArray(history) ? history[history.length - 1]! : history;

export interface Slice {
  readonly versions: Version[];
  /** The part of the range that is still to be looked at, if any. */
  readonly rest: KeyRange | undefined;
}

/** Versions by key: what a read needs. */
export class KeyIndex {
  readonly #tree = new RankedTree<History>();
  #lastRevision = 0;

  get liveKeys(): number {
    return this.#tree.count;
  }

  /** Adds a key's newest version, and returns the one that it supersedes. */
  add(version: Version): Version | undefined {
    const history = this.#tree.get(version.key);
    const previous = history && latestOf(history);
    this.#tree.set(version.key, extended(history, version), !version.isDeletion);
    this.#lastRevision = version.modRevision;
    return previous;
  }

  /** The put that a read at `revision` finds. */
  at(key: Key, revision: number): Version | undefined {
    const history = this.#tree.get(key);
    return history === undefined ? undefined : liveAt(history, revision);
  }

  /** The number of keys in the range after the latest change. */
  countNow(range: KeyRange): number {
    return Math.max(0, this.#tree.rank(endOf(range)) - this.#tree.rank(range.start));
  }

  /** Looks at up to `limit` keys from one end of the range, for the puts live at `revision`. */
  slice(range: KeyRange, revision: number, limit: number, descending: boolean): Slice {
    const { start } = range;
    const end = endOf(range);
    const skipDeleted = revision >= this.#lastRevision;
    const histories = descending
      ? this.#tree.last(start, end, limit, skipDeleted)
      : this.#tree.first(start, end, limit, skipDeleted);
    const versions: Version[] = [];
    for (const history of histories) {
      const version = liveAt(history, revision);
      if (version !== undefined) versions.push(version);
    }
    if (histories.length < limit) return { versions, rest: undefined };
    const lastKey = latestOf(histories[limit - 1]!).key;
    return {
      versions,
      rest: descending ? { start, end: lastKey } : { start: `${lastKey}\0`, end },
    };
  }

  /** Forgets the versions of a key that a compaction at `revision` drops. */
  prune(key: Key, revision: number): void {
    const history = this.#tree.get(key);
    if (history === undefined) return;
    const latest = latestOf(history);
    if (latest.garbageAt <= revision) return this.#tree.delete(key);
    if (!Array.isArray(history)) return;
    history.splice(
      0,
      partitionPoint(history, (version) => version.garbageAt <= revision),
    );
    if (history.length === 1) this.#tree.set(key, latest, !latest.isDeletion);
  }
}

function extended(history: History | undefined, version: Version): History {
  if (history === undefined) return version;
  if (!Array.isArray(history)) return [history, version];
  history.push(version);
  return history;
}

function liveAt(history: History, revision: number): Version | undefined {
  let version: Version | undefined = latestOf(history);
  if (version.modRevision > revision) {
    if (!Array.isArray(history)) return undefined;
    version = history[partitionPoint(history, (each) => each.modRevision <= revision) - 1];
  }
  return version?.isDeletion === false ? version : undefined;
}
