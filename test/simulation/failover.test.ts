import { expect, vi } from "vitest";
import { CommandKind } from "../../src/member/entries.ts";
import { etcdError } from "../../src/wire/errors.ts";
import { settle } from "./liveness.ts";
import { carries, ELECTION_MS, get, put, scenario } from "./scenario.ts";

const ROOMY = { marginBytes: 100_000, laggardBytes: 100_000 };

scenario("a leader that was paused serves no stale read", ROOMY, async (cluster, old, other) => {
  await put(cluster, old, "key", "old");
  const { process } = old.run!;
  process.pause();
  cluster.isolate(old);
  await put(cluster, other, "key", "new");
  const read = get(cluster, old, "key");
  await cluster.sleep(5);
  process.resume();
  await cluster.sleep(ELECTION_MS / 2);
  cluster.network.heal();
  expect(await read).toBe("new");
});

scenario(
  "late replies to old heartbeats confirm no new read",
  ROOMY,
  async (cluster, old, other) => {
    await put(cluster, old, "key", "old");
    const releaseAtMs = cluster.clock.now() + 2000;
    cluster.network.intercept = (_, to) =>
      to === old.url ? Math.max(1, releaseAtMs - cluster.clock.now()) : undefined;
    const earlier = get(cluster, old, "key");
    await cluster.sleep(ELECTION_MS / 2);
    const { process } = old.run!;
    process.pause();
    await put(cluster, other, "key", "new");

    // It wakes up just before the replies come, still thinking that it leads.
    await cluster.sleep(releaseAtMs - cluster.clock.now() - 10);
    const later = get(cluster, old, "key");
    process.resume();
    await cluster.sleep(5);
    expect(old.member.replica.raft.isLeader).toBe(true);
    expect(await later).toBe("new");
    await earlier;
  },
);

scenario("reads wait for a new leader's first commit", ROOMY, async (cluster, old, ...others) => {
  await put(cluster, old, "key", "value");
  await settle(cluster);
  cluster.network.intercept = (_from, _to, frame) =>
    carries(frame, (it) => it.kind === "append" && it.entries.length > 0) ? Infinity : undefined;
  old.kill();
  await cluster.until("a new leader", () => cluster.leader);
  const answers: unknown[] = [];
  const reads = others.map(async (each) => answers.push(await get(cluster, each, "key")));
  await cluster.sleep(3 * ELECTION_MS);
  expect(answers).toEqual([]);
  cluster.network.intercept = undefined;
  await Promise.all(reads);
  expect(answers).toEqual(["value", "value"]);
});

scenario(
  "a write is applied once, whenever its leader dies",
  { ...ROOMY, seeds: 20 },
  async (cluster, leader, follower) => {
    const write = put(cluster, follower, "key");
    await cluster.sleep(cluster.random.next() * 6);
    leader.losePower();
    await write;
    await cluster.sleep(1500);
    const { kvs } = await cluster.ask(follower, "Range", { key: Buffer.from("key") });
    expect(kvs[0]?.version).toBe(1n);
  },
);

scenario("an expiry that is dropped is proposed again", ROOMY, async (cluster, leader) => {
  const { ID } = await cluster.ask(leader, "LeaseGrant", { TTL: 1 });
  await put(cluster, leader, "key", "leased", ID);
  const propose = vi.spyOn(leader.member.replica.proposer, "propose");
  propose.mockRejectedValueOnce(etcdError("timeout"));
  await cluster.until("the first expiry", () => propose.mock.calls.length > 0);
  expect(propose.mock.calls[0]![0].kind).toBe(CommandKind.LeaseExpire);
  expect(await get(cluster, leader, "key")).toBe("leased");
  await cluster.sleep(1100);
  expect(await get(cluster, leader, "key")).toBeUndefined();
});

scenario(
  "restarts and changes of leader do not keep a lease alive",
  { ...ROOMY, seeds: 1 },
  async (cluster, first, ...others) => {
    const { ID } = await cluster.ask(first, "LeaseGrant", { TTL: 12 });
    await put(cluster, first, "key", "leased", ID);
    // Each member restarts every 9 s, and leads for the last 3 of them.
    const inTurn = [first, ...others];
    const values = [];
    for (let turn = 0; turn < 10; turn++) {
      const [leader, next] = [inTurn[turn % 3]!, inTurn[(turn + 1) % 3]!];
      await cluster.sleep(3000);
      await cluster.ask(leader, "MoveLeader", { targetID: next.id });
      leader.kill();
      leader.start();
      values.push(await get(cluster, next, "key"));
    }
    expect([values[2], values[9]]).toEqual(["leased", undefined]);
  },
);
