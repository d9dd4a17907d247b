import { partitionPoint } from "../base/search.ts";
import { compareKeys, endOf } from "./keys.ts";
import type { Key, KeyRange } from "./keys.ts";

/** The union of some ranges, kept as sorted spans that do not touch. A look-up is one search. */
export class KeySet {
  readonly #spans: { start: Key; end: Key }[] = [];

  constructor(ranges: readonly KeyRange[]) {
    for (const range of ranges.toSorted((a, b) => compareKeys(a.start, b.start))) {
      const [last, end] = [this.#spans.at(-1), endOf(range)];
      if (range.start >= end) continue;
      if (last === undefined || last.end < range.start)
        this.#spans.push({ start: range.start, end });
      else if (last.end < end) last.end = end;
    }
  }

  get ranges(): readonly KeyRange[] {
    return this.#spans;
  }

  with(more: readonly KeyRange[]): KeySet {
    return more.length === 0 ? this : new KeySet([...this.#spans, ...more]);
  }

  /** An empty range counts as covered only where its start is, so that it reveals nothing more. */
  covers({ start, end }: KeyRange): boolean {
    const span = this.#spans[partitionPoint(this.#spans, (each) => each.start <= start) - 1];
    return span !== undefined && start < span.end && (end === undefined || end <= span.end);
  }
}
