import { describe, expect, test } from "vitest";
import { ENTRY_OVERHEAD_BYTES } from "../../src/raft/log.ts";
import { HEARTBEAT_TICKS, ledByA } from "./story.ts";

describe("replication", () => {
  test("proposals of one turn share an append, and a pledge is all the news of their commit", () => {
    const story = ledByA(3);
    const { A, C } = story.cast;
    expect(story.write(A, "x", "y")).toEqual([
      "A>B append [2 3] after 1, commit 1",
      "A>C append [2 3] after 1, commit 1",
      "A>B append [] after 3, commit 1, pledge 3",
      "A>C append [] after 3, commit 1, pledge 3",
      "B>A accepted 3",
      "C>A accepted 3",
    ]);
    expect(C.applied).toEqual(["x", "y"]);
  });

  test("among five, news of a commit follows the majority, and draws no reply", () => {
    const story = ledByA(5);
    expect(story.write(story.cast.A, "x").filter((line) => line.includes("B"))).toEqual([
      "A>B append [2] after 1, commit 1",
      "B>A accepted 2",
      "A>B append [] after 2, commit 2",
    ]);
  });

  test("news of a commit rides on the next append when there is one", () => {
    const story = ledByA(2);
    const { A, B } = story.cast;
    B.slowDisk = true;
    story.write(A, "x");
    B.finishWrite();
    for (const { message } of B.raft.takeMessages()) A.raft.step(B.id, message);
    A.slowDisk = true;
    expect(story.write(A, "y")).toEqual(["A>B append [3] after 2, commit 2"]);
  });

  test("a follower with a slow disk answers heartbeats, but vouches only for what is synced", () => {
    const story = ledByA(2);
    const { A, B } = story.cast;
    B.slowDisk = true;
    story.write(A, "x");
    expect(story.tick(HEARTBEAT_TICKS)).toEqual([
      "A>B append [] after 2, commit 1, pledge 2, urgent",
      "B>A accepted 1",
    ]);
  });

  test("a sole voter commits nothing that a crash could take back", () => {
    const story = ledByA(1);
    const { A } = story.cast;
    story.write(A, "synced");
    A.slowDisk = true;
    story.write(A, "unsynced");
    expect(A.applied).toEqual(["synced"]);
    A.crash();
    A.slowDisk = false;
    A.start();
    story.settle();
    expect(A.applied).toEqual(["synced"]);
  });

  test("a full window pauses appends, and a heartbeat recovers it when it is lost", () => {
    const story = ledByA(2, { appendBytes: 1, windowAppends: 2 });
    const { A, B } = story.cast;
    story.delay(() => true);
    story.write(A, "x", "y", "z");
    story.heal();
    expect(story.settle()).toEqual([]);
    expect(story.tick(HEARTBEAT_TICKS).slice(0, 3)).toEqual([
      "A>B append [] after 3, commit 1, pledge 4, urgent",
      "B>A rejected 3, hint 1",
      "A>B append [2] after 1, commit 1, pledge 4",
    ]);
    expect(B.applied).toEqual(["x", "y", "z"]);

    // The first two appends and their pledge turn up after all, and cut nothing off.
    expect(story.release()).toHaveLength(4);
    expect(B.terms).toBe("1 1 1 1");
  });

  test("a divergent tail is found in one round trip, and never applied", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    story.partition([B, C]);
    story.write(A, "lost 1", "lost 2", "lost 3", "lost 4");
    story.campaign(B);
    story.write(B, "x", "y");
    story.campaign(C);
    story.heal();
    expect(story.tick(HEARTBEAT_TICKS, [C]).filter((line) => line.includes("A"))).toEqual([
      "C>A append [] after 4, commit 5, urgent",
      "A>C rejected 4, hint 4",
      "C>A append [2 3 4 5] after 1, commit 5",
      "A>C accepted 5",
    ]);
    expect([A.terms, A.applied]).toEqual(["1 2 2 2 3", ["x", "y"]]);
  });

  test("a leader that is cut off refuses proposals past its limit, but any one entry fits", () => {
    const story = ledByA(3, { uncommittedBytes: 3 * ENTRY_OVERHEAD_BYTES });
    const { A } = story.cast;
    story.write(A, "x".repeat(10_000));
    story.partition([A]);
    expect(["x", "y", "z"].map((value) => A.propose(value))).toEqual([
      "appended",
      "appended",
      "busy",
    ]);
  });

  test("a restarted follower hears from the leader as soon as the link is up", () => {
    const story = ledByA(3);
    const { A, C } = story.cast;
    C.crash();
    A.raft.peerClosed(C.id);
    story.write(A, "x");
    C.start();
    A.raft.peerConnected(C.id);
    story.settle();
    expect([C.raft.leader, C.applied]).toEqual([A.id, ["x"]]);
  });
});

describe("durability", () => {
  test("figure 8: an entry of an older term is not committed by counting its copies", () => {
    const story = ledByA(5, { appendBytes: 1 });
    const { A, B, C, D, E } = story.cast;
    story.partition([A, B]);
    story.write(A, "x");

    // E wins term 2, but its opening entry reaches nobody.
    story.partition([C, D, E]);
    story.delay(({ message }) => message.kind === "append");
    story.campaign(E);

    // A wins term 3 and copies x to a majority. Its own opening entry reaches nobody.
    story.partition([A, B, C]);
    story.delay(({ message }) => message.kind === "append" && message.entries[0]?.term === 3);
    story.comeBack(A);
    story.tick(HEARTBEAT_TICKS, [A]);
    expect([A.terms, B.terms, C.terms, E.terms]).toEqual(["1 1 3", "1 1", "1 1", "1 2"]);
    expect([A.raft.matchOf(B.id), A.raft.matchOf(C.id), A.raft.commitIndex]).toEqual([2, 2, 1]);

    // Just as well: E can still win, and replace x.
    story.heal();
    story.partition([B, C, D, E]);
    story.comeBack(E);
    expect([B.terms, B.applied]).toEqual(["1 2 4", []]);
  });

  test("ABA: a finished write does not vouch for an entry that was replaced and came back", () => {
    const story = ledByA(5);
    const { A, B, C, D, E } = story.cast;
    B.slowDisk = true;
    story.partition([A, B]);
    story.write(A, "x");
    const firstWrite = B.write;

    // E's opening entry replaces x in B's memory.
    story.partition([C, D, E], [B, E]);
    story.delay(({ message, to }) => message.kind === "append" && to !== B);
    story.campaign(E);
    expect(B.terms).toBe("1 2");

    // That write begins, and then A brings x back.
    B.finishWrite();
    story.settle();
    story.partition([A, C, D]);
    story.comeBack(A);
    B.raft.step(A.id, {
      kind: "append",
      term: A.raft.term,
      prev: { index: 1, term: 1 },
      entries: firstWrite!.entries,
      commitIndex: 1,
      pledgedIndex: 0,
      round: 0,
      urgent: true,
    });
    expect(B.terms).toBe("1 1");

    B.finishWrite();
    expect(B.disk.entries.map(({ term }) => term)).toEqual([1, 2]);
    expect(B.raft.inspect().log.durableIndex).toBe(1);
    expect(B.beginWrite()?.entries).toEqual(firstWrite!.entries);
  });

  test("a follower that lost its tail to a torn write gets it again", () => {
    const story = ledByA(3);
    const { A, C } = story.cast;
    story.write(A, "x", "y");
    C.crash();
    C.disk = { ...C.disk, entries: C.disk.entries.slice(0, 1) };
    C.start();
    expect(A.raft.matchOf(C.id)).toBe(3);
    expect(story.tick(HEARTBEAT_TICKS)).toContain("C>A rejected 3, hint 1");
    expect(C.applied).toEqual(["x", "y"]);
  });

  test("a state that is ahead of a torn log restarts the log", () => {
    const story = ledByA(3);
    const { A, C } = story.cast;
    story.write(A, "x", "y");
    C.savedState = C.state;
    C.crash();
    C.disk = { ...C.disk, entries: C.disk.entries.slice(0, 1) };
    C.start();
    story.write(A, "z");
    expect([C.disk.base.index, C.applied]).toEqual([3, ["x", "y", "z"]]);
  });

  test("a restarted member applies what it knew to be committed, with no leader", () => {
    const story = ledByA(3);
    const { A, C } = story.cast;
    story.write(A, "x");
    story.write(A, "y");
    C.crash();
    C.start();
    story.settle();
    expect([C.raft.leader, C.applied]).toEqual([undefined, ["x"]]);
  });
});
