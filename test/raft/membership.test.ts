import { describe, expect, test } from "vitest";
import { InvariantError } from "../../src/base/invariant.ts";
import { ELECTION_TICKS, HEARTBEAT_TICKS, ledByA } from "./story.ts";

describe("membership", () => {
  test("a new voter counts from the moment that its entry is appended", () => {
    const story = ledByA(1);
    const { A, B } = story.cast;
    story.partition([A]);
    A.proposeMembers([A, B]);
    story.write(A, "x");
    expect(A.applied).toEqual([]);
    story.heal();
    story.tick(HEARTBEAT_TICKS);
    expect([A.applied, B.applied]).toEqual([["x"], ["x"]]);
  });

  test("a sole voter commits the addition of a second before that one has started", () => {
    const story = ledByA(1);
    const { A, B } = story.cast;
    story.partition([A]);
    A.proposeMembers([A, B]);
    story.settle();
    expect(A.raft.commitIndex).toBe(2);
    A.crash();
    A.disk = { ...A.disk, commitIndex: 0 };
    A.start();
    expect(A.raft.commitIndex).toBe(2);
  });

  test("changes go one at a time, one voter each, and leave a voter", () => {
    const story = ledByA(1);
    const { A, B, C } = story.cast;
    expect(() => A.proposeMembers([A, B, C])).toThrow(InvariantError);
    expect(() => A.proposeMembers([])).toThrow(InvariantError);
    expect(A.proposeMembers([A, B])).toBe("appended");
    expect(A.proposeMembers([A, B, C])).toBe("busy");
    story.settle();
    expect(A.proposeMembers([A, B, C])).toBe("appended");
  });

  test("the 2015 bug: a leader changes nothing before it commits in its own term", () => {
    const story = ledByA(4);
    const { A, B, C, D, E } = story.cast;
    // A's change reaches only the newcomer. A, D and E would be a majority of it.
    story.partition([A, E]);
    A.proposeMembers([A, B, C, D, E]);
    story.settle();

    // B wins with D's vote, but only C gets its entries. B and C would be a majority without A.
    story.partition([B, C, D]);
    story.delay(({ to, message }) => to === D && message.kind === "append");
    story.campaign(B);
    expect([B.raft.isLeader, B.proposeMembers([B, C, D])]).toEqual([true, "busy"]);

    // So nothing of B's was committed when A returns and overwrites it.
    story.heal();
    story.partition([A, D, E]);
    story.comeBack(A);
    story.heal();
    story.tick(HEARTBEAT_TICKS, [A]);
    expect([B.terms, B.raft.configuration.voters.length]).toEqual(["1 1 3", 5]);
  });

  test("a change that is overwritten is undone", () => {
    const story = ledByA(3);
    const { A, B, C, D } = story.cast;
    story.partition([B, C]);
    A.proposeMembers([A, B, C, D]);
    story.campaign(B);
    story.heal();
    story.tick(HEARTBEAT_TICKS, [B]);
    expect(A.raft.configuration.voters).toEqual([A.id, B.id, C.id]);
  });

  test("a learner gets the log, but neither counts nor campaigns", () => {
    const story = ledByA(2);
    const { A, B, C } = story.cast;
    A.proposeMembers([A, B], [C]);
    story.write(A, "x");
    story.partition([A, C]);
    story.write(A, "y");
    expect([A.raft.matchOf(C.id), C.applied]).toEqual([4, ["x"]]);
    story.heal();
    expect(story.tick(3 * ELECTION_TICKS, [C])).toEqual([]);
    expect(C.raft.leader).toBeUndefined();
  });

  test("a learner votes when its promotion has not reached it yet", () => {
    const story = ledByA(2);
    const { A, B, C } = story.cast;
    A.proposeMembers([A, B], [C]);
    story.settle();
    story.partition([A, B]);
    A.proposeMembers([A, B, C]);
    story.settle();
    story.partition([B, C]);
    story.tick(2 * ELECTION_TICKS);
    expect(C.raft.leader).toBe(B.id);
  });

  test("a removed follower hears that its removal is committed, and then nothing", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    A.proposeMembers([A, B]);
    story.settle();
    expect(C.state.at.configuration.voters).toEqual([A.id, B.id]);
    expect(story.tick(3 * ELECTION_TICKS).filter((line) => line.includes("C"))).toEqual([]);
  });

  test("a removed follower that never heard of it disturbs nobody", () => {
    const story = ledByA(3);
    const { A, B } = story.cast;
    story.partition([A, B]);
    A.proposeMembers([A, B]);
    story.settle();
    story.heal();
    expect(story.tick(5 * ELECTION_TICKS)).toContain("C>B preVote");
    expect([B.raft.leader, B.raft.term]).toEqual([A.id, 1]);
  });

  test("a leader that removes itself leads without counting, then hands over", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    C.slowDisk = true;
    A.proposeMembers([B, C]);
    story.settle();
    expect([A.raft.isLeader, A.raft.commitIndex]).toEqual([true, 1]);
    C.slowDisk = false;
    story.settle();
    expect([A.raft.isLeader, C.raft.leader]).toEqual([false, B.id]);
  });

  test("it campaigns while it holds the only copy of its removal, even with no commit on record", () => {
    const story = ledByA(1);
    const { A, B, C } = story.cast;
    A.proposeMembers([A, B]);
    story.settle();
    A.proposeMembers([A, B, C]);
    story.settle();
    story.campaign(C);
    C.proposeMembers([B, C]);
    story.settle();
    story.partition([C]);
    C.proposeMembers([B]);
    story.settle();
    C.crash();
    C.disk = { ...C.disk, commitIndex: 0 };
    C.start();

    // B needs C's vote, and cannot get it. Only C can finish the change.
    story.partition([B, C]);
    story.tick(4 * ELECTION_TICKS);
    expect([B.raft.isLeader, B.raft.configuration.voters]).toEqual([true, [B.id]]);
  });
});
