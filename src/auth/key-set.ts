import { partitionPoint } from "../base/search.ts";
import { endOf } from "../wire/keys.ts";
import type { Key, KeyRange } from "../wire/keys.ts";

/** The union of some ranges, kept as sorted spans that do not touch. A look-up is one search. */
export class KeySet {
  readonly #spans: { start: Key; end: Key }[] = [];

  constructor(ranges: readonly KeyRange[]) {
    for (const range of ranges.toSorted((a, b) => compareText(a.start, b.start))) {
      const [last, end] = [this.#spans.at(-1), endOf(range)];
      if (range.start >= end) continue;
      if (last === undefined || last.end < range.start)
        this.#spans.push({ start: range.start, end });
      else if (last.end < end) last.end = end;
    }
  }

  /** An empty range counts as covered only where its start is, so that it reveals nothing more. */
  covers({ start, end }: KeyRange): boolean {
    const span = this.#spans[partitionPoint(this.#spans, (each) => each.start <= start) - 1];
    return span !== undefined && start < span.end && (end === undefined || end <= span.end);
  }
}

export const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);
