import type { Work } from "../base/work.ts";
import { SLICE } from "./store.ts";

/** One ranking has ranks of one type. */
export type Rank = number | string | Buffer;

function compareRanks(a: Rank, b: Rank): number {
  if (typeof a === "object" && typeof b === "object") return a.compare(b);
  return a < b ? -1 : a > b ? 1 : 0;
}

interface Ranked<Item> {
  readonly item: Item;
  readonly rank: Rank;
}

/** A stable merge sort in slices, which keeps only the first `wanted` items. */
export class Ranking<Item> {
  readonly #wanted: number;
  readonly #compare: (a: Ranked<Item>, b: Ranked<Item>) => number;
  #runs: Ranked<Item>[][] = [];
  #unsorted: Ranked<Item>[] = [];
  /** At least `wanted` items come no later than this one, so any after it can be turned away. */
  #cutOff: Ranked<Item> | undefined;

  constructor(wanted: number, descending: boolean) {
    const direction = descending ? -1 : 1;
    this.#wanted = wanted;
    this.#compare = (a, b) => direction * compareRanks(a.rank, b.rank);
  }

  add(item: Item, rank: Rank): void {
    const ranked = { item, rank };
    if (this.#cutOff !== undefined && this.#compare(ranked, this.#cutOff) >= 0) return;
    if (this.#unsorted.push(ranked) === SLICE) this.#endRun();
  }

  *finish(): Work<Item[]> {
    this.#endRun();
    while (this.#runs.length > 1) {
      const merged: Ranked<Item>[][] = [];
      for (let i = 0; i < this.#runs.length; i += 2) {
        merged.push(yield* this.#merge(this.#runs[i] ?? [], this.#runs[i + 1] ?? []));
        yield;
      }
      this.#runs = merged;
    }
    return (this.#runs[0] ?? []).map(({ item }) => item);
  }

  #endRun(): void {
    const run = this.#unsorted.sort(this.#compare).slice(0, this.#wanted);
    this.#runs.push(run);
    this.#cutOff = run[this.#wanted - 1];
    this.#unsorted = [];
  }

  *#merge(left: Ranked<Item>[], right: Ranked<Item>[]): Work<Ranked<Item>[]> {
    const merged: Ranked<Item>[] = [];
    const size = Math.min(this.#wanted, left.length + right.length);
    for (let l = 0, r = 0; merged.length < size;) {
      const takeLeft =
        r === right.length || (l < left.length && this.#compare(left[l]!, right[r]!) <= 0);
      if (merged.push(takeLeft ? left[l++]! : right[r++]!) % (SLICE * 8) === 0) yield;
    }
    return merged;
  }
}
