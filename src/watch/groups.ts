import { Interval, IntervalTree } from "@flatten-js/interval-tree";
import type { Version } from "../mvcc/version.ts";
import type { Key, KeyRange } from "../wire/keys.ts";
import type { Watcher } from "./watcher.ts";

/** The watchers of one range. They share one search for its changes, and one encoding of them. */
export class Group {
  readonly range: KeyRange;
  readonly synced = new Set<Watcher<Version>>();
  /** The number of watchers, synced or not. */
  size = 0;

  constructor(range: KeyRange) {
    this.range = range;
  }
}

/** Finds the groups that watch a key, at a cost that grows with the number found. */
export class Groups {
  readonly #byKey = new Map<Key, Group>();
  readonly #byRange = new Map<string, Group>();
  readonly #tree = new IntervalTree<Group>();

  join(range: KeyRange): Group {
    const [groups, name] = this.#placeOf(range);
    let group = groups.get(name);
    if (group === undefined) {
      groups.set(name, (group = new Group(range)));
      if (range.end !== undefined) this.#tree.insert(new Interval(range.start, range.end), group);
    }
    group.size++;
    return group;
  }

  leave(group: Group): void {
    if (--group.size > 0) return;
    const { range } = group;
    const [groups, name] = this.#placeOf(range);
    groups.delete(name);
    if (range.end !== undefined) this.#tree.remove(new Interval(range.start, range.end));
  }

  watching(key: Key): Group[] {
    // The tree takes an interval's end to be part of it.
    const found = this.#tree
      .search(new Interval(key, key))
      .filter(({ range }) => range.end !== key);
    const exact = this.#byKey.get(key);
    if (exact !== undefined) found.push(exact);
    return found;
  }

  #placeOf({ start, end }: KeyRange): [groups: Map<string, Group>, name: string] {
    if (end === undefined) return [this.#byKey, start];
    return [this.#byRange, `${start.length}:${start}${end}`];
  }
}
