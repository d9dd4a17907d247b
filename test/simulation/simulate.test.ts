import { expect, test } from "vitest";
import { simulate } from "./simulate.ts";

const SEEDS = 100;

/** A check is worth little unless the code that it guards has run. */
const MUST_HAPPEN = [
  "a compaction passed a watch",
  "a promotion succeeded",
  "a removal succeeded",
  "a renewal came too late",
  "a stream pushed back",
  "a transfer succeeded",
  "adding a voter succeeded",
  "answered: lock",
  "could not fetch a peer's state",
  "cutting an incomplete write off the end of the Raft log",
  "exit: a disk failed",
  "exit: it was removed",
  "installed a peer's state",
  "pages were evicted",
  "the state is damaged; repairing it",
];

test("clusters keep their promises through faults, and recover after them", async () => {
  const happened = new Set<string>();
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { failure, marks } = await simulate(seed);
    expect(failure, `npm run simulate -- --seed ${seed} --trace`).toBeUndefined();
    for (const mark of marks.keys()) happened.add(mark);
  }
  expect(MUST_HAPPEN.filter((mark) => !happened.has(mark))).toEqual([]);
}, 600_000);

test("a seed replays exactly, whatever ran before it", async () => {
  const [first, other, again] = [await simulate(7), await simulate(8), await simulate(7)];
  expect(again).toEqual(first);
  expect(other.digest).not.toBe(first.digest);
});
