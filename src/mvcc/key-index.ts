import { partitionPoint } from "../base/search.ts";
import { endOf } from "../wire/keys.ts";
import type { Key, KeyRange } from "../wire/keys.ts";
import { RankedTree } from "./ranked-tree.ts";
import type { Version } from "./version.ts";

/** A key's versions, oldest first. Never empty. */
type History = Version[];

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
    const previous = history?.at(-1);
    history?.push(version);
    this.#tree.set(version.key, history ?? [version], !version.isDeletion);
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
    const lastKey = histories[limit - 1]?.[0]?.key;
    if (lastKey === undefined) return { versions, rest: undefined };
    return {
      versions,
      rest: descending ? { start, end: lastKey } : { start: `${lastKey}\0`, end },
    };
  }

  /** Forgets the versions of a key that a compaction at `revision` drops. */
  prune(key: Key, revision: number): void {
    const history = this.#tree.get(key);
    if (history === undefined) return;
    const garbage = partitionPoint(history, (version) => version.garbageAt <= revision);
    if (garbage === history.length) this.#tree.delete(key);
    else history.splice(0, garbage);
  }
}

function liveAt(history: History, revision: number): Version | undefined {
  let version = history[history.length - 1];
  if (version !== undefined && version.modRevision > revision) {
    version = history[partitionPoint(history, (each) => each.modRevision <= revision) - 1];
  }
  return version?.isDeletion === false ? version : undefined;
}
