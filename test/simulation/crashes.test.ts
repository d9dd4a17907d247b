import { expect, test } from "vitest";
import { settle } from "./liveness.ts";
import { carries, fill, get, INSTALLED, play, put, scenario, timesOf } from "./scenario.ts";

scenario(
  "a lone member keeps a write when power fails just after the reply",
  { size: 1, flushBytes: 100_000 },
  async (cluster, only) => {
    for (let round = 0; round < 10; round++) {
      only.disk.maxLatencyMs = 30;
      await put(cluster, only, "key", `${round}`);
      only.losePower();
      only.start();
      await settle(cluster);
      expect(await get(cluster, only, "key")).toBe(`${round}`);
    }
  },
);

test("a crash at any step of a snapshot install leaves the old state or the new", async () => {
  const restartedWith = new Set<string | undefined>();
  let hasCrashed = true;
  for (let fatalStep = 0; hasCrashed; fatalStep++) {
    await play(1, {}, async (cluster, leader, follower) => {
      await fill(cluster, leader, "old", 3);
      await settle(cluster);
      await follower.member.flushed();
      cluster.isolate(follower);
      await fill(cluster, leader, "new", 3);
      await cluster.sleep(300);

      let steps = 0;
      const step = () => steps++ === fatalStep && follower.losePower();
      follower.disk.beforeStep = follower.home.onStep = step;
      cluster.network.heal();
      await cluster.until("the install", () => !follower.isUp || timesOf(cluster, INSTALLED));
      await cluster.sleep(20);
      hasCrashed = !follower.isUp;
      steps = Infinity;

      cluster.isolate(follower);
      follower.start();
      await cluster.until("the restart", () => follower.isUp);
      const first = await get(cluster, follower, "k0", true);
      expect(await get(cluster, follower, "k2", true)).toBe(first);
      restartedWith.add(hasCrashed ? first : "no crash");
      cluster.network.heal();
      await settle(cluster);
      expect(await get(cluster, follower, "k2", true)).toBe("new");
    });
  }
  expect([...restartedWith]).toEqual(["old", "new", "no crash"]);
});

scenario(
  "a second snapshot may be offered during one",
  {},
  async (cluster, first, slow, second) => {
    cluster.isolate(slow);
    await fill(cluster, first, "one");
    slow.home.maxLatencyMs = 150;
    let isCopying = false;
    slow.home.onStep = (step) => (isCopying ||= step === "write");
    await cluster.sleep(300);
    cluster.network.heal();
    await cluster.until("the first copy to begin", () => isCopying);

    await cluster.ask(first, "MoveLeader", { targetID: second.id });
    let offers = 0;
    cluster.network.intercept = (from, _, frame) => {
      if (from === second.url && carries(frame, ({ kind }) => kind === "fetchState")) offers++;
      return undefined;
    };
    await fill(cluster, second, "two");
    await cluster.until("the second offer", () => offers > 0);
    expect(timesOf(cluster, INSTALLED)).toBe(0);
    await settle(cluster);
    expect(await get(cluster, slow, "k9", true)).toBe("two");
  },
);

scenario("a full disk stops a member, and loses nothing", { size: 1 }, async (cluster, only) => {
  await put(cluster, only, "key", "kept");
  only.disk.capacityBytes = only.disk.usedBytes;
  await expect(put(cluster, only, "key", "large".repeat(500))).rejects.toThrow();
  expect(only.lastWords).toMatch(/cannot write to .*ENOSPC.*free some space/);
  only.disk.heal();
  await settle(cluster);
  expect(await get(cluster, only, "key")).toBe("kept");
});

scenario(
  "a disk too full for a snapshot is named as the cause",
  { seeds: 1 },
  async (cluster, leader, behind) => {
    behind.kill();
    await fill(cluster, leader, "value");
    await cluster.sleep(300);
    behind.home.onStep = (step) => (behind.home.isFull ||= step === "stage");
    behind.start();
    await cluster.until("it to stop", () => behind.lastWords);
    expect(behind.lastWords).toMatch(/cannot write to .*ENOSPC.*free some space/);
  },
);
