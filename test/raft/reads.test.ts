import { describe, expect, test } from "vitest";
import { HEARTBEAT_TICKS, ledByA, Story } from "./story.ts";

describe("the cost of a read", () => {
  test("a leader asks only as many voters as a majority needs, once for all reads", () => {
    const story = ledByA(3);
    const { A } = story.cast;
    A.raft.read(1n);
    A.raft.read(2n);
    expect(story.settle()).toEqual(["A>B append [] after 1, commit 1, urgent", "B>A accepted 1"]);
    expect([...A.reads.keys()]).toEqual([1n, 2n]);
  });

  test("if the voter asked is silent, the rest are asked, and are preferred from then on", () => {
    const story = ledByA(3);
    const { A, B } = story.cast;
    B.crash();
    A.raft.read(1n);
    story.settle();
    expect(A.reads.size).toBe(0);
    story.tick(2);
    expect(A.reads.get(1n)).toBe(1);
    A.raft.read(2n);
    story.settle();
    expect(A.reads.get(2n)).toBe(1);
  });

  test("with three voters, a follower's request is all the confirmation needed", () => {
    const story = ledByA(3);
    story.cast.C.raft.read(1n);
    expect(story.settle()).toEqual(["C>A read", "A>C readIndex 1"]);
  });

  test("with five, one more voter is asked", () => {
    const story = ledByA(5);
    story.cast.B.raft.read(1n);
    expect(story.settle()).toEqual([
      "B>A read",
      "A>C append [] after 1, commit 1, urgent",
      "C>A accepted 1",
      "A>B readIndex 1",
    ]);
  });

  test("where nothing is pledged, a read does not wait for the followers' disks", () => {
    const story = ledByA(4);
    const { A, B, C } = story.cast;
    B.slowDisk = C.slowDisk = true;
    story.write(A, "x");
    A.raft.read(1n);
    story.settle();
    expect(A.reads.get(1n)).toBe(1);
  });

  test("reads past the limit are dropped", () => {
    const story = ledByA(3, { pendingReads: 2 });
    const { A } = story.cast;
    for (const id of [1n, 2n, 3n]) A.raft.read(id);
    story.settle();
    expect([...A.reads.keys()]).toEqual([1n, 2n]);
  });
});

describe("no read is stale", () => {
  test("a paused leader that was replaced answers nothing when it wakes", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    story.partition([B, C]);
    story.campaign(B);
    story.write(B, "new");
    story.heal();
    A.raft.read(1n);
    expect(story.settle()).toContain("B>A newerTerm");
    story.tick(HEARTBEAT_TICKS);
    A.raft.read(2n);
    story.settle();
    expect([...A.reads]).toEqual([[2n, 3]]);
  });

  test("a delayed reply to an old round does not confirm a newer read", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    story.delay(({ to }) => to === A);
    A.raft.read(1n);
    story.tick(HEARTBEAT_TICKS, [A]);
    story.partition([B, C]);
    story.campaign(B);
    story.write(B, "new");
    A.raft.read(2n);
    expect(story.release()).toContain("B>A accepted 1");
    expect([...A.reads.keys()]).toEqual([1n]);
  });

  test("a learner's request confirms nothing", () => {
    const story = ledByA(3);
    const { A, B, C, D } = story.cast;
    A.proposeMembers([A, B, C], [D]);
    story.settle();
    story.partition([A, D], [B, C]);
    story.campaign(B);
    story.write(B, "new");
    D.raft.read(1n);
    expect(story.settle()).toEqual(["D>A read"]);
  });

  test("a new leader answers only after a commit in its term, and then waiting reads finish", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    // B holds x, but does not hear that it is committed.
    story.delay(({ message }) => message.kind === "append" && message.entries.length === 0);
    story.write(A, "x");
    expect([A.applied, B.applied]).toEqual([["x"], []]);

    story.partition([B, C]);
    story.delay(({ message }) => message.kind === "accepted");
    story.campaign(B);
    B.raft.read(1n);
    C.raft.read(2n);
    expect(story.settle()).toContain("C>B read");
    expect([B.reads.size, C.reads.size]).toEqual([0, 0]);
    story.release();
    expect([B.reads.get(1n), C.reads.get(2n)]).toEqual([3, 3]);
  });

  test("a sole voter waits for that commit too", () => {
    const story = new Story(1);
    const { A } = story.cast;
    A.beginWrite();
    A.finishWrite();
    A.raft.read(1n);
    expect([A.raft.isLeader, A.raft.takeReads()]).toEqual([true, []]);
    story.settle();
    expect(A.reads.get(1n)).toBe(1);
  });
});
