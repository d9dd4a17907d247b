import { expect, test } from "vitest";
import { throttled } from "../../src/member/throttle.ts";
import { HEARTBEAT_TICKS, ledByA } from "../raft/story.ts";

/** Two voters, of which B is swamped after the first writes. */
function withSwampedFollower() {
  const story = ledByA(2);
  const { A, B } = story.cast;
  story.write(A, "x", "y");
  const step = B.raft.step.bind(B.raft);
  B.raft.step = (from, message) =>
    step(from, message.kind === "append" ? throttled(message, B.raft) : message);
  return { story, A, B };
}

test("a swamped follower takes no more entries", () => {
  const { story, A, B } = withSwampedFollower();
  story.write(A, "z");
  story.tick(3 * HEARTBEAT_TICKS);
  expect([A.raft.lastIndex, B.raft.lastIndex]).toEqual([4, 3]);
});

test("a swamped follower lets a new leader commit again what that has forgotten", () => {
  const { story, A, B } = withSwampedFollower();
  story.write(A, "z");
  A.crash();
  A.disk = { ...A.disk, commitIndex: 0 };
  A.start();
  story.tick(30 * HEARTBEAT_TICKS);
  expect(A.raft.isLeader).toBe(true);
  expect(A.raft.commitIndex).toBe(5);
  expect(B.raft.commitIndex).toBe(5);
});
