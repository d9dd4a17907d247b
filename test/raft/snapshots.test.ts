import { describe, expect, test } from "vitest";
import { ENTRY_OVERHEAD_BYTES } from "../../src/raft/log.ts";
import { ELECTION_TICKS, HEARTBEAT_TICKS, ledByA } from "./story.ts";

/** What `count` entries of one letter weigh. */
const entries = (count: number) => count * (ENTRY_OVERHEAD_BYTES + 1);

/** C missed x and y, A has trimmed them, and A has just found that out. */
function withCBehind() {
  const story = ledByA(3);
  const { A, B, C } = story.cast;
  story.partition([A, B]);
  story.write(A, "x", "y");
  A.compact();
  expect(A.raft.takeSnapshotRequests()).toEqual([]);
  story.heal();
  story.tick(HEARTBEAT_TICKS);
  expect(A.raft.takeSnapshotRequests()).toEqual([C.id]);
  return story;
}

describe("snapshots", () => {
  test("a follower behind the log installs one, and goes on from there", () => {
    const story = withCBehind();
    const { A, C } = story.cast;
    const snapshot = A.state;
    story.write(A, "z");
    expect(C.offerSnapshot(A.id, 1, snapshot)).toBe(true);
    expect(story.settle()).toEqual([
      "C>A accepted 3",
      "A>C append [4] after 3, commit 4",
      "C>A accepted 4",
    ]);
    expect(C.applied).toEqual(["x", "y", "z"]);
  });

  test("one that is older than the leader's last append still ends the wait at once", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    story.partition([A, B]);
    story.write(A, "x");
    A.compact();
    const snapshot = A.state;
    story.write(A, "y");
    story.heal();
    story.tick(HEARTBEAT_TICKS);
    C.offerSnapshot(A.id, 1, snapshot);
    story.settle();
    expect(C.applied).toEqual(["x", "y"]);
  });

  test("one is asked for once, and again only after the send has failed", () => {
    const story = withCBehind();
    const { A, C } = story.cast;
    story.tick(3 * ELECTION_TICKS);
    expect([A.raft.takeSnapshotRequests(), C.raft.leader]).toEqual([[], A.id]);
    A.raft.snapshotSent(C.id, false);
    story.tick(HEARTBEAT_TICKS);
    expect(A.raft.takeSnapshotRequests()).toEqual([C.id]);
  });

  test("during an install there is no campaign, no second install and no trimming", () => {
    const story = withCBehind();
    const { A, C } = story.cast;
    C.offerSnapshot(A.id, 1, A.state);
    expect(C.raft.trim(1, { marginBytes: 0, laggardBytes: 0 }).index).toBe(0);
    C.slowDisk = true;
    story.write(A, "z");
    expect(C.offerSnapshot(A.id, 1, A.state)).toBe(false);
    C.raft.peerClosed(A.id);
    expect(story.settle()).toEqual([]);
  });

  test("one is refused while its term is not on disk, so the state never gets ahead of that", () => {
    const story = withCBehind();
    const { A, C } = story.cast;
    expect(C.offerSnapshot(A.id, 2, A.state)).toBe(false);
    C.beginWrite();
    C.finishWrite();
    expect(C.offerSnapshot(A.id, 2, A.state)).toBe(true);
  });

  test("a crash between the swap and the log's restart loses nothing", () => {
    const story = withCBehind();
    const { A, C } = story.cast;
    C.offerSnapshot(A.id, 1, A.state);
    C.beginWrite();
    C.crash();
    C.start();
    story.write(A, "z");
    story.tick(HEARTBEAT_TICKS);
    expect([C.disk.base.index, C.applied]).toEqual([3, ["x", "y", "z"]]);
  });

  test("one whose last entry is in the log only commits it, and later entries stay", () => {
    const story = ledByA(3);
    const { A, C } = story.cast;
    A.slowDisk = true;
    story.delay(({ to }) => to === A);
    story.write(A, "x", "y");
    const at = { index: 2, term: 1, configuration: A.raft.configuration };
    story.partition([A]);
    story.release();
    expect(C.raft.offerSnapshot(A.id, 1, at)).toBe(false);
    expect([C.raft.commitIndex, C.raft.lastIndex]).toEqual([2, 3]);
  });

  test("one from an old term, or at or below the commit index, is ignored", () => {
    const story = ledByA(3);
    const { A, B, C } = story.cast;
    const old = A.state;
    story.campaign(B);
    expect(C.offerSnapshot(A.id, 1, A.state)).toBe(false);
    expect(C.offerSnapshot(B.id, 2, old)).toBe(false);
    expect(story.settle()).toEqual(["C>A newerTerm", "C>B accepted 2"]);
  });
});

describe("trimming", () => {
  test("it keeps a margin behind the state on disk", () => {
    const story = ledByA(3);
    const { A, B } = story.cast;
    story.write(A, "v", "w", "x", "y", "z");
    expect(B.raft.trim(5, { marginBytes: entries(2), laggardBytes: 0 }).index).toBe(3);
    const kept = B.raft.inspect().log.between(3, B.raft.lastIndex);
    expect(kept.map(({ data }) => String(data))).toEqual(["x", "y", "z"]);
  });

  test("it keeps what a live follower needs up to a limit, and nothing for a dead one", () => {
    const story = ledByA(3);
    const { A, C } = story.cast;
    C.slowDisk = true;
    story.write(A, "v", "w", "x", "y", "z");
    const trim = (count: number) =>
      A.raft.trim(6, { marginBytes: 0, laggardBytes: entries(count) });
    expect(trim(100).index).toBe(1);
    expect(trim(3).index).toBe(3);
    A.raft.peerClosed(C.id);
    expect(trim(100).index).toBe(6);
  });

  test("it keeps the entries that follow a snapshot in transit", () => {
    const story = withCBehind();
    const { A, C } = story.cast;
    A.raft.peerClosed(C.id);
    story.write(A, "z");
    expect(A.raft.trim(4, { marginBytes: 0, laggardBytes: entries(100) }).index).toBe(3);
  });
});
