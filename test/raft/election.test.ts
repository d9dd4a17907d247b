import { describe, expect, test } from "vitest";
import { ELECTION_TICKS, HEARTBEAT_TICKS, ledByA, Story } from "./story.ts";

describe("elections", () => {
  test("the first to time out polls, campaigns and opens its term", () => {
    const story = new Story(2);
    expect(story.tick(ELECTION_TICKS)).toEqual([
      "A>B preVote",
      "B>A preVoteGranted",
      "A>B vote",
      "B>A voteGranted",
      "A>B append [1] after 0, commit 0",
      "B>A accepted 1",
      "A>B append [] after 1, commit 1",
    ]);
  });

  test("a sole voter leads as soon as its vote is on disk", () => {
    const story = new Story(1);
    const { A } = story.cast;
    A.slowDisk = true;
    story.settle();
    expect(A.raft.isLeader).toBe(false);
    A.slowDisk = false;
    story.settle();
    expect(A.raft.committedInTerm).toBe(true);
  });

  test("a fresh cluster elects as soon as a majority is connected", () => {
    const story = new Story(3);
    const { A, B } = story.cast;
    story.partition([A, B]);
    A.raft.peerConnected(B.id);
    B.raft.peerConnected(A.id);
    story.settle();
    expect([A.raft.leader, A.raft.term]).toEqual([B.id, 1]);
  });

  test("a vote is granted only once it is on disk, and is remembered after a crash", () => {
    const story = new Story(3);
    const { A, B, C } = story.cast;
    story.partition([A, B]);
    B.slowDisk = true;
    expect(story.campaign(A)).toEqual(["A>B vote"]);
    B.slowDisk = false;
    story.delay(({ from }) => from === B);
    story.settle();

    B.crash();
    B.start();
    story.heal();
    story.partition([B, C]);
    expect(story.campaign(C)).toEqual(["C>B vote"]);
  });

  test("a member that lacks a committed entry cannot win", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    story.partition([A, B]);
    story.write(A, "x");
    story.partition([B, C]);
    expect(story.campaign(C)).toEqual(["C>B vote"]);
  });

  test("a member that was cut off rejoins without deposing the leader", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    story.partition([A, B]);
    story.tick(5 * ELECTION_TICKS);
    story.heal();
    expect(story.tick(2 * ELECTION_TICKS, [C])).toContain("C>B preVote");
    expect([C.raft.leader, C.raft.term]).toEqual([A.id, 1]);
  });

  test("while the leader is heard, a vote request changes nothing, not even the term", () => {
    const story = ledByA(3);
    const { A, B, F } = story.cast;
    const request = {
      kind: "vote",
      term: 9,
      last: { index: 9, term: 8 },
      transfer: false,
    } as const;
    A.raft.step(F.id, request);
    B.raft.step(F.id, request);
    expect(story.settle()).toEqual([]);
    expect([A.raft.term, B.raft.term]).toEqual([1, 1]);
  });

  test("a longer log in an older term is not stuck behind a shorter log in a newer one", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    story.partition([A, B]);
    story.write(A, "x");
    story.campaign(C);
    story.campaign(C);
    story.partition([B, C]);
    expect(story.tick(3 * ELECTION_TICKS, [B])).toContain("C>B newerTerm");
    expect([C.raft.leader, C.applied]).toEqual([B.id, ["x"]]);
  });
});

describe("stepping down", () => {
  test("a leader that can send but not hear makes way", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    story.delay(({ to }) => to === A);
    story.tick(ELECTION_TICKS);
    expect(A.raft.isLeader).toBe(false);
    story.tick(2 * ELECTION_TICKS);
    expect(C.raft.leader).toBe(B.id);
  });

  test("a leader whose disk stalls hands over, and stays out of elections", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    A.slowDisk = true;
    story.write(A, "x");
    expect([A.applied, B.applied]).toEqual([[], ["x"]]);
    expect(story.tick(2 * ELECTION_TICKS)).toContain("A>B campaignNow");
    expect(C.raft.leader).toBe(B.id);
    story.partition([A]);
    story.tick(2 * ELECTION_TICKS, [A]);
    expect(A.raft.inspect().role.kind).toBe("leaderless");
  });

  test("a transfer pauses proposals and catches the target up first", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    story.partition([A, B]);
    story.write(A, "x");
    expect(A.raft.bestSuccessor()).toBe(B.id);
    story.heal();
    A.raft.transferLeadership(C.id);
    expect(story.settle()).toEqual([]);
    expect(A.propose("y")).toBe("busy");
    story.tick(HEARTBEAT_TICKS);
    expect([A.raft.leader, C.applied]).toEqual([C.id, ["x"]]);
  });

  test("a transfer to a dead member ends after one timeout", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    B.crash();
    A.raft.peerClosed(B.id);
    expect(A.raft.bestSuccessor()).toBe(C.id);
    A.raft.transferLeadership(B.id);
    story.tick(ELECTION_TICKS - 1);
    expect(A.raft.transferring).toBe(true);
    story.tick(1);
    expect(A.propose("x")).toBe("appended");
  });
});

describe("failover when the leader's connections close", () => {
  test("followers that see it together do not split the vote", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    A.crash();
    B.raft.peerClosed(A.id);
    C.raft.peerClosed(A.id);
    expect(story.settle().filter((line) => /Granted| vote/.test(line))).toEqual([
      "B>C preVoteGranted",
      "B>C preVoteGranted",
      "C>B vote",
      "B>C voteGranted",
    ]);
    expect([B.raft.leader, B.raft.term]).toEqual([C.id, 2]);
  });

  test("the longer log wins the tie, whatever the IDs", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    story.partition([A, B]);
    story.write(A, "x");
    story.partition([B, C]);
    B.raft.peerClosed(A.id);
    C.raft.peerClosed(A.id);
    story.settle();
    expect([C.raft.leader, C.applied]).toEqual([B.id, ["x"]]);
  });

  test.each(["BC", "CB", "BCDE", "EDCB", "CEBD"])(
    "seen in the order %s, it takes no tick",
    (order) => {
      const story = ledByA(order.length + 1);
      const { A, B } = story.cast;
      A.crash();
      for (const name of order.split("")) {
        story.cast[name as "B"].raft.peerClosed(A.id);
        story.settle();
      }
      expect([B.raft.committedInTerm, B.raft.term]).toEqual([true, 2]);
    },
  );

  test("a false alarm is ignored, and the leader ends it at once", () => {
    const story = ledByA(3);
    const { A, C } = story.cast;
    C.raft.peerClosed(A.id);
    expect(story.settle()).toEqual([
      "C>A preVote",
      "C>B preVote",
      "A>C append [] after 1, commit 1, urgent",
      "C>A accepted 1",
    ]);
    expect([C.raft.leader, C.raft.term]).toEqual([A.id, 1]);
  });

  test("a better rival that cannot reach a majority does not block the election for good", () => {
    const story = ledByA(5);
    const { A, B, C, E } = story.cast;
    story.partition([B, C], [B, E]);
    for (const actor of [B, C, E]) actor.raft.peerClosed(A.id);
    story.tick(4 * ELECTION_TICKS);
    expect(E.raft.leader).toBe(B.id);
  });
});
