import { deepStrictEqual as same } from "node:assert";
import { test } from "vitest";
import { RankedTree } from "../../src/mvcc/ranked-tree.ts";
import { Random } from "../support/random.ts";

test.each([2, 3, 4, 64])("with a fan-out of %i it agrees with a sorted list", (fanOut) => {
  const random = new Random(fanOut);
  const tree = new RankedTree<number>(fanOut);
  const model = new Map<string, { value: number; isCounted: boolean }>();
  const anyKey = () => random.below(300).toString(7);
  for (let value = 0; value < 6000; value++) {
    // It grows, shrinks to nothing, and grows again.
    const isGrowing = value % 2000 < 700;
    let key = anyKey();
    if (random.chance(isGrowing ? 0.85 : 0.3)) {
      const isCounted = random.chance(0.6);
      tree.set(key, value, isCounted);
      model.set(key, { value, isCounted });
    } else {
      if (!isGrowing && model.size > 0) key = random.pick([...model.keys()]);
      tree.delete(key);
      model.delete(key);
    }

    const [start, end] = [random.pick([key, anyKey(), ""]), random.pick([key, anyKey(), "9"])];
    const limit = random.pick([1, 5, Infinity]);
    const countedOnly = random.chance(0.5);
    const sorted = [...model].sort(([a], [b]) => (a < b ? -1 : 1));
    const counted = sorted.filter(([, { isCounted }]) => isCounted);
    const inside = (countedOnly ? counted : sorted)
      .filter(([each]) => each >= start && each < end)
      .map(([, entry]) => entry.value);
    same(tree.get(start), model.get(start)?.value);
    same(tree.count, counted.length);
    same(tree.rank(end), counted.filter(([each]) => each < end).length);
    same(tree.first(start, end, limit, countedOnly), inside.slice(0, limit));
    same(tree.last(start, end, limit, countedOnly), inside.reverse().slice(0, limit));
  }
});
