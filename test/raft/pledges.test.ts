import { expect, test } from "vitest";
import { HEARTBEAT_TICKS, ledByA } from "./story.ts";

/** A write whose acknowledgements never reach the leader. */
function unacknowledged(size: number, { slowLeader = false } = {}) {
  const story = ledByA(size);
  story.cast.A.slowDisk = slowLeader;
  story.delay(({ message }) => message.kind === "accepted");
  story.write(story.cast.A, "x");
  return story;
}

test("one of three applies a write that it and the leader have synced, before the leader does", () => {
  const { A, B } = unacknowledged(3).cast;
  expect([A.applied, B.applied]).toEqual([[], ["x"]]);
});

test("a follower that has synced a write waits for the leader's sync", () => {
  const story = unacknowledged(3, { slowLeader: true });
  const { A, B } = story.cast;
  expect(B.applied).toEqual([]);
  A.finishWrite();
  story.settle();
  expect(B.applied).toEqual(["x"]);
});

test("one of four is no majority with the leader", () => {
  expect(unacknowledged(4).cast.B.applied).toEqual([]);
});

test("a read covers a write that only a follower knows to be committed", () => {
  const story = unacknowledged(3);
  const { C } = story.cast;
  C.raft.read(1n);
  story.settle();
  expect(C.reads.size).toBe(0);
  story.heal();
  story.tick(HEARTBEAT_TICKS);
  expect(C.reads.get(1n)).toBe(2);
});
