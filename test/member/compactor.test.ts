import { expect, test } from "vitest";
import { Compactor } from "../../src/member/compactor.ts";
import type { CompactionPolicy } from "../../src/member/compactor.ts";

const MINUTE = 60_000;

/** With one revision a minute, as pairs of the minute and the revision to compact. */
function schedule(policy: CompactionPolicy, minutes: number) {
  const compactor = new Compactor(policy, 0);
  return Array.from({ length: minutes + 1 }, (_, minute) => [
    minute,
    compactor.observe(minute * MINUTE, 1 + minute),
  ]).filter(([, revision]) => revision !== undefined);
}

test("a short retention compacts once in each period, whatever became of the last time", () => {
  expect(schedule({ mode: "periodic", retentionMs: 30 * MINUTE }, 100)).toEqual([
    [30, 1],
    [60, 31],
    [90, 61],
  ]);
});

test("a long retention compacts every hour, once it has passed", () => {
  expect(schedule({ mode: "periodic", retentionMs: 180 * MINUTE }, 300)).toEqual([
    [180, 1],
    [240, 61],
    [300, 121],
  ]);
});

test("a number of revisions is kept, every five minutes", () => {
  expect(schedule({ mode: "revision", revisions: 8 }, 15)).toEqual([
    [10, 3],
    [15, 8],
  ]);
});
